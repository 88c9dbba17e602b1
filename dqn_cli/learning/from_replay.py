"""The base of algorithms that learn from a replay, with a target network."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dqn_cli.core.tables import counted
from dqn_cli.learning.algorithm import Advice, Algorithm, ObservationsHeld, agent_settings, algorithm_of
from dqn_cli.networks.base import Network
from dqn_cli.settings.schema import MOST_STEPS, AgentSettings, UnusedSettings, has_env, setting, times
from dqn_cli.settings.schema import Settings as RunSettings


class ReplayAlgorithm(Algorithm):
    """`loss` gets a `Batch`. The runner keeps `target_network` following `network`."""

    fixed_if_zero = (*Algorithm.fixed_if_zero, "agent.target_every")

    @dataclass
    class Settings(AgentSettings):
        n_step: int = setting(1, "Rewards summed before the bootstrap", 1, 1000, search=(1, 2, 3, 5, 10))
        batch_size: int = setting(
            64, "Transitions per update; with `network.memory`, sequences", 1, 65_536, search=times(0.5, 2)
        )
        learn_start: int = setting(1000, "Steps of random play before the first update", 0, MOST_STEPS)
        train_every: int = setting(4, "Steps between rounds of updates", 1, 10**6, search=times(0.25, 0.5, unless=1))
        updates: int = setting(1, "Updates per round", 1, 10_000)
        target_every: int = setting(
            500,
            "Steps between target syncs; 0 uses no target network",
            0,
            MOST_STEPS,
            search=times(0.125, 0.25, 0.5, 2, 4, unless=1),
        )
        tau: float = setting(
            1.0,
            "Share of the online weights that a sync mixes in; 1 is a hard copy",
            1e-9,
            1,
            search=times(0.25, 0.5, 2, 4, unless=1),
        )

    settings: Settings

    def __init__(self, settings: Settings, network: Network, envs: int, rng: np.random.Generator) -> None:
        super().__init__(settings, network, envs, rng)
        self.target_network = copy.deepcopy(network).requires_grad_(False) if settings.target_every else network

    def main_networks(self) -> list[Network]:
        return list(dict.fromkeys([self.network, self.target_network, self.saved_network]))

    @classmethod
    def sequence_steps(cls, settings: RunSettings) -> int:
        """The length of the sequences that it replays; 0 replays single transitions."""
        return 0

    @classmethod
    def unused_settings(cls, settings: RunSettings) -> UnusedSettings:
        yield from super().unused_settings(settings)
        agent = agent_settings(settings, cls.Settings)
        if not settings.replay.prioritized:
            yield ("replay.alpha", "replay.beta"), "replay.prioritized is false"
        if not agent.target_every:
            yield ("agent.tau",), "agent.target_every=0 means no target network"

    @classmethod
    def conflicts(cls, settings: RunSettings, action_kind: str) -> Iterator[str]:
        agent = agent_settings(settings, cls.Settings)
        depth = cls.sequence_steps(settings) or agent.n_step
        if settings.replay.capacity < (least := max(agent.batch_size, depth * settings.env.count)):
            yield (
                f"replay.capacity={settings.replay.capacity} cannot hold one batch, or {depth} step(s) of every env. "
                f"Use {least} or more."
            )

    @classmethod
    def describe(cls, settings: RunSettings) -> list[object]:
        agent = agent_settings(settings, cls.Settings)
        every = "every step" if agent.train_every == 1 else f"every {agent.train_every:,} steps"
        updates = f"{counted(agent.updates, 'update')} {every} from step {agent.learn_start:,}"
        return [
            f"{agent.n_step}-step",
            has_env(settings) and updates,
            f"batch {agent.batch_size}",
            *super().describe(settings),
        ]

    @classmethod
    def too_short(cls, settings: RunSettings, steps: int) -> Iterator[tuple[str, str]]:
        agent = agent_settings(settings, cls.Settings)
        if steps <= (first := max(agent.learn_start, agent.train_every)):
            yield f"the first update follows step {first:,}", "agent.learn_start"
        if steps <= agent.target_every:
            yield "the target network never syncs", "agent.target_every"

    @classmethod
    def warm_up_steps(cls, settings: RunSettings) -> int:
        return agent_settings(settings, cls.Settings).learn_start

    @classmethod
    def advice(cls, settings: RunSettings) -> Advice:
        advice = super().advice(settings)
        return advice._replace(divergence=("a higher agent.target_every", *advice.divergence))

    @classmethod
    def observations_held(cls, settings: RunSettings) -> ObservationsHeld:
        size = agent_settings(settings, cls.Settings).batch_size
        return ObservationsHeld(size * (cls.sequence_steps(settings) or 1), "agent.batch_size")

    @classmethod
    def smoke_test_settings(cls, settings: RunSettings, updates: int) -> int:
        agent, envs = agent_settings(settings, cls.Settings), settings.env.count
        warm_up = cls.sequence_steps(settings) or 1
        agent.learn_start, agent.train_every, agent.updates = warm_up * envs, envs, 1
        agent.target_every = min(agent.target_every, envs)
        settings.replay.capacity = (warm_up + updates) * envs
        return warm_up + updates


def obstacle_to_hindsight(settings: RunSettings) -> str:
    """What in a run's settings rules it out, if anything does."""
    algorithm = algorithm_of(settings)
    if not issubclass(algorithm, ReplayAlgorithm):
        return f"agent={settings.agent.name} has no replay"
    obstacles = {
        "network.memory replays sequences, which are not relabelled": algorithm.sequence_steps(settings),
        "env.repeat sums rewards over states that are not kept": settings.env.repeat > 1,
        "the env is batched": settings.env.batched,
    }
    return next((reason for reason, holds in obstacles.items() if holds), "")
