"""dqn train. What needs torch is imported late, so that a sweep whose jobs run elsewhere does not wait for it."""

import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

from dqn_cli.commands import sweep
from dqn_cli.config.hydra_app import key_of, parse_values, quoted, run_hydra
from dqn_cli.config.legacy import FLAGS
from dqn_cli.config.plugins import chosen_plugins
from dqn_cli.config.suites import expand_suite
from dqn_cli.config.user_file import read_settings_file
from dqn_cli.core.errors import UserError, suggest
from dqn_cli.core.settings import Flat
from dqn_cli.store.folders import RunFolders

_HYDRA_FLAGS_WITH_VALUE = ("--info", "-i", "--package", "-p")
_HYDRA_FLAGS = (*_HYDRA_FLAGS_WITH_VALUE, "--hydra-help", "--resolve", "--run", "-r", "--shell-completion", "-sc")


def run(args: Namespace) -> None:
    flags, overrides = _split(args.rest)
    if args.config_name:
        args.config = (args.config_dir or Path()) / f"{args.config_name.removesuffix('.yaml')}.yaml"
    if args.resume is not None:
        if flags or args.config or args.multirun or args.cfg:
            raise UserError("--resume uses the run's saved config, and takes only --dry-run and key=value settings.")
        from dqn_cli.commands import one_run

        one_run.resume(args, parse_values(overrides))
        return
    overrides, plugins = expand_suite(overrides, args.multirun), chosen_plugins(overrides, args.multirun)
    from_file: Flat = {}
    if args.config:
        chosen, from_file = read_settings_file(args.config)
        typed = set(map(key_of, overrides))
        if "network" in typed:
            from_file.pop("network.layers", None)  # they belong to the network that the file chose
        if RunFolders.named(str(from_file.get("name"))).config.resolve() == args.config.resolve():
            del from_file["name"]  # repeating a run must not collide with it
        overrides = [f"{group}={choice}" for group, choice in chosen.items()] + overrides
    if args.cfg and args.cfg != "job":
        flags += ["--cfg", args.cfg]
    elif args.cfg:
        flags = []  # what the job prints is already resolved
    if args.multirun and not (args.cfg or args.dry_run):
        sweep.run(overrides, flags, from_file, plugins, args.config_dir)
        return
    from dqn_cli.commands import one_run

    if args.cfg == "job" or args.dry_run:  # nothing is launched elsewhere
        overrides = [text for text in overrides if not key_of(text).startswith(("hydra/launcher", "hydra.launcher"))]
    with tempfile.TemporaryDirectory(prefix="dqn-") as folder:  # for the note that Hydra makes of a sweep
        overrides = [f"hydra.sweep.dir={quoted(folder)}", *overrides] if args.multirun else overrides
        run_hydra(partial(one_run.start, args, from_file), overrides, flags, args.multirun, args.config_dir)


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Hydra's flags, which it wants first, and the overrides."""
    flags: list[str] = []
    overrides: list[str] = []
    for previous, text in zip(["", *arguments], arguments, strict=False):
        if text.startswith("-") and (flag := text.partition("=")[0]) not in _HYDRA_FLAGS:
            near = suggest(
                flag, ["--resume", "--dry-run", "--config", "--multirun", *_HYDRA_FLAGS, *(f"--{old}" for old in FLAGS)]
            )
            raise UserError(f"{flag} is not an option of dqn train.{near} Settings are key=value, with no dashes.")
        is_flag = text.startswith("-") or (previous in _HYDRA_FLAGS_WITH_VALUE and "=" not in text)
        (flags if is_flag else overrides).append(text)
    if flags and flags[-1] in ("--info", "-i"):
        flags.append("all")  # or it would take the first override for its topic
    return flags, overrides
