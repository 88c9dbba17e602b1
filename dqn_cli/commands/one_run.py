"""dqn train, for one run: a new one, or one that resumes."""

from argparse import Namespace

from dqn_cli.config.hydra_app import Job
from dqn_cli.config.keys import GROUPS, to_settings
from dqn_cli.config.layers import override_saved, resolve
from dqn_cli.config.user_file import read_settings_file
from dqn_cli.core.console import warn
from dqn_cli.core.errors import UserError
from dqn_cli.core.settings import Flat, Settings
from dqn_cli.run import launch
from dqn_cli.run.record import config_text
from dqn_cli.store.checkpoints import Checkpoints
from dqn_cli.store.folders import RunFolders, find_run


def start(args: Namespace, from_file: Flat, job: Job) -> float | None:
    settings = resolve(job.composed, from_file)
    if args.cfg:
        print(config_text(settings), end="")
        return None
    if args.multirun:  # only rehearsed, so the name may be one that the sweep would resume
        return launch.start(settings, args.launched, True, iter([f"{settings.name or 'sweep'}/{job.number}"]))
    return launch.start(settings, args.launched, args.dry_run)


def resume(args: Namespace, given: Flat) -> None:
    if not args.resume:
        raise UserError("--resume needs a run's name or folder.")
    folders, named = find_run(args.resume)
    if not folders.step_folders() and not folders.config.exists():
        raise UserError(f"{args.resume} is not part of a run's folder. A lone policy can be played but not resumed.")
    with folders.locked():
        checkpoint = Checkpoints(folders).resume_point()
        if checkpoint:
            if named and checkpoint.folder.name not in named.parts:
                warn(f"A run continues from its newest good checkpoint, {checkpoint.folder}, not from {named}.")
            settings = override_saved(checkpoint.policy.settings, given, checkpoint.policy.step)
        else:
            settings = override_saved(_unsaved_settings(folders), given, 0)
        launch.resume(settings, folders, checkpoint, args.launched, args.dry_run)


def _unsaved_settings(folders: RunFolders) -> Settings:
    """The settings of a run that was killed before its first save."""
    chosen, values = read_settings_file(folders.config)
    return to_settings(values | {GROUPS[group]: choice for group, choice in chosen.items()})
