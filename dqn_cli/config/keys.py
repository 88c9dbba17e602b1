"""Settings as a flat mapping of dotted keys, which is how layers are merged and checked."""

import math
from collections.abc import Iterator
from dataclasses import Field, fields, is_dataclass
from functools import cache, reduce
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dqn_cli.core.errors import UserError, suggest
from dqn_cli.core.settings import KWARGS, Flat, Settings


def _leaves(section: Any, prefix: str = "") -> Iterator[tuple[str, Field[Any]]]:
    for field in fields(section):
        if is_dataclass(field.type):
            yield from _leaves(field.type, f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, field


FIELDS = dict(_leaves(Settings))


def check_key(key: str) -> None:
    if key in FIELDS or key.startswith(KWARGS):
        return
    related = [known for known in FIELDS if known.startswith(f"{key}.") or known.endswith(f".{key.rpartition('.')[2]}")]
    hint = f" Did you mean {' or '.join(related[:4])}?" if related else suggest(key, [*FIELDS, *GROUPS])
    raise UserError(f"'{key}' is not a setting.{hint} `dqn train --cfg job` lists them all.")


GROUPS = {"env": "env.id", "network": "network.name", "output": "output.dueling", "agent": "agent.name"}


def to_settings(flat: Flat) -> Settings:
    """Lay values over the defaults, checking each one's name, type and limits."""
    settings, typed, kwargs = Settings(), _converter(), OmegaConf.create()
    for key, value in flat.items():
        check_key(key)
        if key.startswith(KWARGS):
            OmegaConf.update(kwargs, key.removeprefix(KWARGS), value)
            continue
        try:
            OmegaConf.update(typed, key, _whole_if_possible(key, value), merge=False)
            converted = OmegaConf.select(typed, key)
        except (OmegaConfBaseException, ValueError, OverflowError):
            raise UserError(f"{key}={_shown(value)} is not valid: it must be {describe(key)}.") from None
        if not _within_limits(FIELDS[key], value, converted):
            near = suggest(str(value), FIELDS[key].metadata.get("choices", ()))
            raise UserError(f"{key}={_shown(value)} is not valid: it must be {describe(key)}.{near}")
        *sections, name = key.split(".")
        plain = OmegaConf.to_object(converted) if OmegaConf.is_config(converted) else converted
        setattr(reduce(getattr, sections, settings), name, plain)
    settings.env.kwargs |= OmegaConf.to_object(kwargs)  # type: ignore[arg-type]
    return settings


@cache
def _converter() -> DictConfig:
    """A scratch config that converts what is written to it. Building one takes a tenth of a second."""
    return OmegaConf.structured(Settings)


def describe(key: str) -> str:
    """What values a key takes."""
    field = FIELDS[key]
    limits = field.metadata
    if limits.get("choices"):
        return f"one of {', '.join(limits['choices'])}"
    kinds = {
        "list": "a list",
        "dict": "a mapping",
        "bool": "true or false",
        "int": "a whole number",
        "float": "a number",
    }
    text = next((words for kind, words in kinds.items() if kind in str(field.type)), "text")
    if limits.get("low") is not None:
        low, high = (
            f"{bound:,}" if isinstance(bound, int) else f"{bound or 0:g}" for bound in (limits["low"], limits["high"])
        )
        text += f" from {low} up" if limits["high"] is None else f" from {low} to {high}"
    return text + (", or null" if "None" in str(field.type) else "")


def _whole_if_possible(key: str, value: Any) -> Any:
    """YAML and Hydra both read 1e6 as a float."""
    whole = FIELDS[key].type in (int, int | None) and isinstance(value, float) and value.is_integer()
    return int(value) if whole else value


def _within_limits(field: Field[Any], given: Any, value: Any) -> bool:
    limits = field.metadata
    if isinstance(value, bool):  # OmegaConf would take any number for a truth value
        return not isinstance(given, int) or given in (0, 1)
    if isinstance(value, int | float):
        low, high = limits["low"], limits["high"]
        finite = isinstance(value, int) or math.isfinite(value)
        return finite and (low is None or value >= low) and (high is None or value <= high)
    return not limits.get("choices") or value in limits["choices"]


def _shown(value: Any) -> str:
    return "null" if value is None else str(value)
