"""From the id that a user types to Gymnasium's registration."""

import importlib
import os
import sys
from typing import Any

import ale_py
import gymnasium

import dqn_cli.games  # noqa: F401 (registers them)
from dqn_cli.core.errors import EnvCrash, UserError, suggest
from dqn_cli.core.settings import EnvSettings

_ATARI = "ale_py.env:AtariEnv"

gymnasium.register_envs(ale_py)
ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def registration(env_id: str) -> gymnasium.envs.registration.EnvSpec:
    module, _, name = env_id.rpartition(":")
    if module:
        _import_user_module(module)
    for candidate in (name, f"ALE/{name}"):
        if candidate in gymnasium.registry:
            return gymnasium.registry[candidate]
    near = suggest(name.removeprefix("ALE/"), (known.removeprefix("ALE/") for known in gymnasium.registry))
    raise UserError(f"env={env_id} is not a registered env.{near or ' For your own, use env=my_module:MyEnv-v0.'}")


def is_atari(env_id: str) -> bool:
    """It imports nothing, so it can be asked of any run's id."""
    name = env_id.rpartition(":")[2]
    found = gymnasium.registry.get(name) or gymnasium.registry.get(f"ALE/{name}")
    return found is not None and found.entry_point == _ATARI


def atari_arguments(env_id: str) -> dict[str, Any]:
    """The emulator's settings that an Atari id stands for; empty for any other env."""
    found = registration(env_id)
    return found.kwargs if found.entry_point == _ATARI else {}


def sticky_chance(settings: EnvSettings) -> float:
    """Of an Atari game."""
    return atari_arguments(settings.id)["repeat_action_probability"] if settings.sticky is None else settings.sticky


def _import_user_module(module: str) -> None:
    if not all(part.isidentifier() for part in module.split(".")):
        raise UserError(f"'{module}' is not a module name. For my_module.py, use env=my_module:MyEnv-v0.")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that a file here cannot stand in for an installed package
    try:
        importlib.import_module(module)
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise UserError(
                f"The env's module '{module}' was not found. Put {module}.py in the working folder, or install it."
            ) from None
        raise EnvCrash(f"Importing {module} raised the error above.") from error
