"""Making a vector env, with the first adapter that accepts the settings."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from dqn_cli.core.records import EnvSpec, State
from dqn_cli.envs.adapters.atari import AtariEnvs
from dqn_cli.envs.adapters.batched import BatchedEnvs
from dqn_cli.envs.adapters.gym import GymEnvs
from dqn_cli.envs.base import EnvRequest, VectorEnv
from dqn_cli.envs.batched.probe import probe_batch
from dqn_cli.envs.building.factory import OtherKindOfEnv
from dqn_cli.envs.building.registry import atari_arguments
from dqn_cli.envs.single.probe import probe
from dqn_cli.envs.workers.pool import Placement
from dqn_cli.settings.schema import EnvSettings, Flat

HERE = Placement()


class Adapter(NamedTuple):
    accepts: Callable[[EnvSettings], bool]
    make: Callable[[EnvRequest], VectorEnv]


# Another kind of env is one more entry, before Gymnasium's, which accepts any.
ADAPTERS = [
    Adapter(lambda settings: settings.batched, BatchedEnvs),
    Adapter(lambda settings: bool(atari_arguments(settings.id)), AtariEnvs),
    Adapter(lambda settings: True, GymEnvs),
]


def make_envs(
    settings: EnvSettings,
    seed: int,
    *,
    threads: int = 1,
    render: bool = False,
    placement: Placement = HERE,
    learned: State | None = None,
    spec: EnvSpec | None = None,
    trains: bool = False,
    long_journals: bool = False,
) -> VectorEnv:
    """Envs that have been reset and are ready for a first action. `EnvRequest` explains the arguments."""
    request = EnvRequest(settings, seed, threads, render, placement, learned, spec, trains, long_journals)
    try:
        return _make(request)
    except OtherKindOfEnv:
        if learned is None:
            raise
    # A policy may be scored on either kind, whichever it was trained on.
    return _make(replace(request, settings=replace(settings, batched=not settings.batched)))


def probe_either_kind(settings: EnvSettings) -> tuple[EnvSpec, Flat]:
    """Try a Gymnasium env as a single one, unless it is batched or is asked to be."""
    with suppress(OtherKindOfEnv):
        if not settings.batched:
            return probe(settings)
    return probe_batch(settings)


def _make(request: EnvRequest) -> VectorEnv:
    return next(each for each in ADAPTERS if each.accepts(request.settings)).make(request)
