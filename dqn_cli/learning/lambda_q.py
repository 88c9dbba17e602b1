"""Q values fitted to lambda returns, with no replay and no target network: what PQN and SARSA share."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dqn_cli.core.records import EnvSpec
from dqn_cli.data.batch import RolloutBatch
from dqn_cli.device.backend import read_back
from dqn_cli.device.compute import Compute
from dqn_cli.learning.algorithm import Advice, Loss, ObservationsHeld, agent_settings
from dqn_cli.learning.exploration import EpsilonSettings, epsilon_greedy
from dqn_cli.learning.from_rollouts import RolloutAlgorithm
from dqn_cli.learning.losses import pick
from dqn_cli.learning.td_settings import TD_KEYS, TdSettings
from dqn_cli.networks.heads.scalar import td_loss
from dqn_cli.networks.q_network import QNetwork, describe_output, unused_output_settings
from dqn_cli.settings.schema import Settings as RunSettings
from dqn_cli.settings.schema import UnusedSettings, setting, times

# For a large batch of envs: the steps in a rollout, the fewest of each env, and the passes over it
ROLLOUT_SIZE, SHORTEST_ROLLOUT, MOST_EPOCHS = 4096, 8, 2


class LambdaQ(RolloutAlgorithm):
    reads_output, scalar_loss_settings = True, TD_KEYS
    network: QNetwork

    @dataclass
    class Settings(TdSettings, RolloutAlgorithm.Settings):
        batch_size: int = setting(64, "Transitions per update", 1, 65_536)
        epochs: int = setting(2, "Passes over a rollout", 1, 1000, search=times(0.5, 2))
        epsilon: EpsilonSettings = field(default_factory=EpsilonSettings)

    settings: Settings

    def __init__(self, settings: Settings, network: QNetwork, envs: int, rng: np.random.Generator) -> None:
        super().__init__(settings, network, envs, rng)
        self._q_values = read_back(network.q_values, network.compute)

    @classmethod
    def build_network(cls, settings: RunSettings, spec: EnvSpec, compute: Compute) -> QNetwork:
        return QNetwork(settings.network, settings.output, spec, compute)

    def bootstrap_action(self, q: np.ndarray, mask: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The action whose value the previous step bootstraps from."""
        raise NotImplementedError

    def act_and_value(self, obs: np.ndarray, mask: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        q = self._q_values(obs)
        action = epsilon_greedy(lambda: q, mask, self.epsilon(step), self.rng, self.spec.groups)
        return action, np.take_along_axis(q, self.bootstrap_action(q, mask, action).reshape(len(q), -1), 1).mean(1)

    def loss(self, batch: RolloutBatch) -> Loss:
        with self.network.fitting():
            q = pick(self.network(batch.obs), batch.action)[:, 0]
        return Loss(td_loss(q, batch.returns, self.settings.loss, self.settings.huber_delta), value=q)

    def minibatches(self, transitions: int) -> Iterator[np.ndarray]:
        """Batches keep one shape, so an epoch leaves out a random remainder that would not fill one."""
        size = self.settings.batch_size
        for _ in range(self.settings.epochs):
            yield from self.rng.permutation(transitions)[: transitions - transitions % size].reshape(-1, size)

    def updates_per_rollout(self, transitions: int) -> int:
        return self.settings.epochs * (transitions // self.settings.batch_size)

    def epsilon(self, step: int) -> float:
        return self.settings.epsilon.at(step)

    @classmethod
    def preset_overrides(cls, settings: RunSettings) -> dict[str, Any]:
        """A large batch of envs gets shorter rollouts, so that its policy changes as often, and reuses them less."""
        agent = agent_settings(settings, cls.Settings)
        rollout = max(SHORTEST_ROLLOUT, math.ceil(max(ROLLOUT_SIZE, agent.batch_size) / settings.env.count))
        overrides = super().preset_overrides(settings)
        if not settings.env.batched or rollout >= agent.rollout:
            return overrides
        return overrides | {"agent.rollout": rollout, "agent.epochs": min(agent.epochs, MOST_EPOCHS)}

    @classmethod
    def unused_settings(cls, settings: RunSettings) -> UnusedSettings:
        yield from super().unused_settings(settings)
        yield from unused_output_settings(settings, agent_settings(settings, cls.Settings).loss)

    @classmethod
    def conflicts(cls, settings: RunSettings, action_kind: str) -> Iterator[str]:
        agent, count = agent_settings(settings, cls.Settings), settings.env.count
        if settings.output.distribution != "scalar":
            yield f"output.distribution={settings.output.distribution} needs a replay agent: lambda returns are scalar."
        if agent.batch_size > agent.rollout * count:
            yield (
                f"agent.batch_size={agent.batch_size} exceeds a rollout of agent.rollout={agent.rollout} times "
                f"env.count={count} steps. Lower the first, or raise one of the others."
            )

    @classmethod
    def describe(cls, settings: RunSettings) -> list[object]:
        agent = agent_settings(settings, cls.Settings)
        return [
            f"lambda {agent.trace_lambda:g}",
            f"{agent.epochs} epochs per rollout of {agent.rollout}",
            f"batch {agent.batch_size}",
            *super().describe(settings),
        ]

    @classmethod
    def describe_network(cls, settings: RunSettings) -> list[object]:
        return describe_output(settings)

    @classmethod
    def too_short(cls, settings: RunSettings, steps: int) -> Iterator[tuple[str, str]]:
        yield from super().too_short(settings, steps)
        yield from agent_settings(settings, cls.Settings).epsilon.too_short(steps)

    @classmethod
    def advice(cls, settings: RunSettings) -> Advice:
        return agent_settings(settings, cls.Settings).epsilon.advice(super().advice(settings))

    @classmethod
    def smoke_test_settings(cls, settings: RunSettings, updates: int) -> int:
        agent_settings(settings, cls.Settings).epsilon.turn_off()
        return super().smoke_test_settings(settings, updates)

    @classmethod
    def observations_held(cls, settings: RunSettings) -> ObservationsHeld:
        size = agent_settings(settings, cls.Settings).batch_size
        return ObservationsHeld(size, "agent.batch_size", super().observations_held(settings).rollout)
