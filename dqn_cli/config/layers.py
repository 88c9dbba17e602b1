"""Resolving a run's settings.

From weakest to strongest: the schema's defaults, the basics for the env's family, the agent's preset, its
tuning for the family, its tuning for the id, the network of a checkpoint that it starts from, and what the user gave.
Hydra composes the last of these, and brings the preset along; the rest wait until the env has been made, because
that decides its family.
"""

from contextlib import closing
from dataclasses import asdict, replace
from typing import Any

from dqn_cli.config.hydra_app import run_hydra
from dqn_cli.config.keys import to_settings
from dqn_cli.config.rules import check_combination
from dqn_cli.core.errors import UserError
from dqn_cli.core.settings import EnvSettings, Flat, Settings, TransferSettings, flatten
from dqn_cli.envs.make import make_envs
from dqn_cli.envs.registry import atari_arguments, registration
from dqn_cli.store.policy_file import find_policy

# What a saved run may change: nothing here alters what is learned, beyond the rounding of another device.
RESUMABLE = ("steps", "minutes", "device", "display", "log.", "eval.", "checkpoint.", "compute.")


def resolve(composed: dict[str, Any], from_file: Flat) -> Settings:
    """`composed` is Hydra's config, in which every value that nobody gave is missing."""
    basics, preset = composed["families"], composed["preset"]
    given = from_file | flatten({key: value for key, value in composed.items() if key not in ("families", "preset")})
    asked = to_settings(given)
    family, actions = _kinds(asked.env)
    sections = [
        "base",
        *(["image"] if family == "atari" else []),
        family,
        registration(asked.env.id).id.removeprefix("ALE/"),
    ]
    tuned: Flat = {}
    for table in (basics, preset):
        for section in sections:
            tuned |= flatten(table.get(section) or {})
    tuned |= _inherited(asked.transfer, family)
    tuned |= _given_way(to_settings(tuned | given))
    settings = to_settings(tuned | given)
    if settings.network.layers is None:
        settings.network.layers = tuned["network.layers"]
    untouched = to_settings(tuned)
    horizon = settings.steps or untouched.steps
    assert horizon is not None
    if settings.minutes and "steps" not in given:
        settings.steps = None
    check_combination(settings, family, actions, untouched, given)
    # Fixed now, so that extending the run later does not stretch them.
    if settings.agent.epsilon.steps is None:
        settings.agent.epsilon.steps = horizon // 10
    if settings.agent.lr_end_scale != 1:
        settings.agent.lr_steps = settings.agent.lr_steps or horizon
    if settings.replay.prioritized:
        settings.replay.beta_steps = settings.replay.beta_steps or horizon
    return settings


def settings_from(overrides: list[str]) -> Settings:
    """Those of a new run with these overrides."""
    found: list[Settings] = []
    run_hydra(lambda job: found.append(resolve(job.composed, {})), overrides, [], False, None)
    return found[0]


def fixed_settings(settings: Settings, also: tuple[str, ...] = ()) -> Flat:
    """The ones that a saved run cannot change, and any keys in `also`."""
    flat = flatten(asdict(settings))
    return {key: value for key, value in flat.items() if key in also or not key.startswith(RESUMABLE)}


def override_saved(saved: Settings, given: Flat, step: int) -> Settings:
    """The settings with which a run that has reached `step` resumes."""
    before = flatten(asdict(saved))
    settings = to_settings(before | given)
    for key, value in fixed_settings(settings).items():
        if value != before.get(key):
            raise UserError(
                f"{key} cannot change in a saved run, where it is {before.get(key)}. Start a new run, or change only "
                f"{', '.join(name.replace('.', '.*') for name in RESUMABLE)}."
            )
    if "steps" in given and settings.steps is not None and settings.steps < step and settings.steps != saved.steps:
        raise UserError(f"steps={settings.steps} is behind this run, which has reached {step}. Give the new total.")
    if "steps" in given and "minutes" not in given:
        settings.minutes = None
    elif settings.minutes and "minutes" in given and "steps" not in given and (saved.steps or 0) <= step:
        settings.steps = None
    if settings.steps is None and settings.minutes is None:
        raise UserError("steps=null would never end. Set steps or minutes.")
    return settings


def _given_way(settings: Settings) -> Flat:
    """A preset's switches that are turned off, because they do not combine with what the run has."""
    off: Flat = {}
    if settings.network.memory:
        off["replay.prioritized"] = False
    if settings.agent.munchausen or settings.output.distribution == "c51":
        off["agent.advantage_learning"] = 0.0
    return off


def _kinds(env: EnvSettings) -> tuple[str, str]:
    """Of the env's observations and of its actions."""
    if atari_arguments(env.id):
        return "atari", "discrete"
    with closing(make_envs(replace(env, count=1), seed=0)) as envs:
        return envs.spec.family, envs.spec.action_kind


def _inherited(transfer: TransferSettings, family: str) -> Flat:
    """The settings without which another run's weights would not fit, or would mean something else."""
    if transfer.checkpoint is None:
        return {}
    keys = ["network.layers", "network.width", "network.layer_norm", "env.history"]
    keys += ["env.rescale"] if family == "vector" else ["env.size"]
    keys += ["network.memory", "output.", "agent.critics"] if transfer.part == "all" else []
    source = flatten(asdict(find_policy(transfer.checkpoint)[0].settings))
    return {key: value for key, value in source.items() if key.startswith(tuple(keys))}
