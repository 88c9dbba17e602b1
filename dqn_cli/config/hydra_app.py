"""Running Hydra on a command line as people type it."""

import os
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

from dqn_cli.config.keys import FIELDS, GROUPS, check_key
from dqn_cli.core.errors import DqnError, UserError, suggest
from dqn_cli.core.settings import KWARGS, Flat, Settings, flatten
from dqn_cli.envs.registry import registration

_FREE_TEXT = ("name", "network.layers", "transfer.checkpoint")  # may hold anything that Hydra's grammar would choke on


class Job(NamedTuple):
    composed: dict[str, Any]  # every value that nobody gave is missing
    number: int
    overrides: list[str]


def choices(group: str, extra_folder: Path | None = None) -> list[str]:
    found = [entry.name for entry in resources.files("dqn_cli.configs").joinpath(group).iterdir()]
    if extra_folder:
        found += [path.name for path in (extra_folder / group).glob("*.yaml")]
    return sorted(name.removesuffix(".yaml") for name in found if name.endswith(".yaml"))


def check_choice(group: str, choice: str, extra_folder: Path | None) -> None:
    if choice not in (known := choices(group, extra_folder)):
        raise UserError(f"{group}={choice} is not a choice.{suggest(choice, known)} Choose from {', '.join(known)}.")


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def run_hydra(
    job: Callable[[Job], float | None],
    overrides: list[str],
    flags: list[str],
    multirun: bool,
    extra_folder: Path | None,
) -> None:
    """Call `job` with each composed config. In a sweep every job runs, and then the first failure is raised."""
    last_of_each = {key_of(text): text for text in overrides}
    prepared = [_prepare(text, multirun, extra_folder) for text in last_of_each.values()]
    arguments = [*flags, *(["--multirun"] if multirun else []), *prepared]
    if extra_folder:
        arguments = [f"--config-dir={extra_folder}", *arguments]
    _register_schema()
    failures: list[Exception] = []

    @hydra.main(config_path="pkg://dqn_cli.configs", config_name="config", version_base="1.3")
    def task(config: DictConfig) -> float | None:
        composed: Any = OmegaConf.to_container(config, resolve=True)
        if multirun:
            about = HydraConfig.get()
            return job(Job(composed, about.job.num, [text.lstrip("+") for text in about.overrides.task]))
        try:
            return job(Job(composed, 0, []))
        except (DqnError, OSError) as error:  # kept from Hydra, which would wrap it in a report of its own
            failures.append(error)
            return None

    # Hydra reads only sys.argv, and would print its own traceback for our errors unless told to pass them on.
    with mock.patch.object(sys, "argv", [sys.argv[0], *arguments]), mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"):
        try:
            task()
        except (HydraException, OmegaConfBaseException, YAMLError) as error:
            raise UserError(f"The config could not be composed: {str(error).strip().splitlines()[0]}") from None
    if failures:
        raise failures[0]


def parse_values(overrides: list[str]) -> Flat:
    """Overrides as plain values, for a saved run, which composes nothing."""
    values: Flat = {}
    for text in overrides:
        key = key_of(text)
        value = parse_override(text, multirun=False).value()
        if key == "output":
            value = {"normal": False, "dueling": True}.get(str(value), value)
        values |= flatten({GROUPS.get(key, key): value})
    return values


@cache
def _register_schema() -> None:
    """Every key exists, so that it can be overridden, but has no value, so that a preset's can show through."""
    schema = OmegaConf.create(OmegaConf.to_container(OmegaConf.structured(Settings)))
    for key in FIELDS.keys() - {KWARGS.rstrip(".")}:
        OmegaConf.update(schema, key, MISSING)
    ConfigStore.instance().store(name="schema", node=schema)


def parse_override(text: str, multirun: bool) -> Override:
    key, equals, value = key_of(text), *text.partition("=")[1:]
    if not equals:
        raise UserError(f"'{text}' is not of the form key=value. Quote a value that has spaces.")
    if key not in GROUPS and not key.startswith("hydra"):
        check_key(key)
    if key == "network.layers" and multirun and "(" in value and not re.match(r"""['"]|choice\(""", value):
        value = ",".join(map(quoted, value.split(",")))  # Hydra would take drop(0.5) for a function
    free_text = key in _FREE_TEXT and value != "null" and not value.startswith(("'", '"')) and not multirun
    for attempt in (quoted(value),) if free_text else (value, quoted(value)):
        try:
            override = OverridesParser.create().parse_override(f"{key}={attempt}")
        except HydraException:
            continue
        if override.is_sweep_override() and not multirun:
            raise UserError(
                f'{text} gives several values. Add -m to sweep them, or quote the text: {key}="{quoted(value)}"'
            )
        return override
    raise UserError(f"{text} cannot be read as key=value.")


def _prepare(text: str, multirun: bool, extra_folder: Path | None) -> str:
    key = key_of(text)
    if key.startswith("hydra"):
        return text
    override = parse_override(text, multirun)
    if key in GROUPS:
        for choice in override.sweep_string_iterator() if override.is_sweep_override() else [str(override.value())]:
            if key != "env":
                check_choice(key, choice, extra_folder)
            elif not override.is_sweep_override():  # otherwise its job fails, and the others run
                registration(choice)
    elif key in GROUPS.values() and key != "output.dueling":
        raise UserError(f"{key} cannot be set directly. Use {key.partition('.')[0]}={override.value()}.")
    return ("++" if f"{key}.".startswith(KWARGS) else "") + str(override.input_line)
