"""A3C (Mnih et al., 2016): the advantage actor-critic, in worker processes that share its weights."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from dqn_cli.core.machine import usable_cores
from dqn_cli.core.records import EnvSpec
from dqn_cli.data.batch import RolloutBatch
from dqn_cli.device.compute import Compute
from dqn_cli.learning.algorithm import Loss, agent_settings, register_agent
from dqn_cli.learning.exploration import best_legal
from dqn_cli.learning.from_rollouts import RolloutAlgorithm
from dqn_cli.networks.action_range import ActionRange
from dqn_cli.networks.base import Network, hidden_precision
from dqn_cli.networks.build import split_layers
from dqn_cli.networks.torso import Torso
from dqn_cli.settings.schema import NetworkSettings, setting, times
from dqn_cli.settings.schema import Settings as RunSettings

ILLEGAL = -1e9  # a logit; minus infinity would make the entropy NaN
HALF_LOG_TAU = math.log(math.tau) / 2
FIRST_POLICY_SCALE = 0.01  # so that every action starts about as likely
FIRST_SPREAD = 0.5  # of a Gaussian, in half-widths of the range; with more, most draws would be clipped


class PolicyValue(Network):
    """As in the paper, the policy and the value share their hidden layers on images and have their own on vectors."""

    def __init__(self, settings: NetworkSettings, spec: EnvSpec, compute: Compute) -> None:
        super().__init__(settings, spec, compute)
        self.hidden, units = self.last_layers(self.torso.features)
        self.head, self.value_head = nn.Linear(units, spec.actions), nn.Linear(units, 1)
        torso, last = split_layers(settings, spec.input_shape)
        self.value_layers = Torso(torso + last, spec, settings, compute) if spec.family == "vector" else None
        if spec.continuous:
            self.range = ActionRange(spec)
            self.log_std = nn.Parameter(torch.full((spec.actions,), math.log(FIRST_SPREAD)))

    @torch.no_grad()
    def initialize(self) -> None:
        super().initialize()
        for parameter in self.head.parameters():
            parameter.mul_(FIRST_POLICY_SCALE)

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, or means in the units of `ActionRange` [B, A]; and values [B]."""
        with hidden_precision(self.compute):
            hidden = self.hidden(self.torso(obs))
            for_value = hidden if self.value_layers is None else self.value_layers(obs)
        policy = self.head(hidden.float())
        if self.spec.continuous:  # past a bound every draw would be clipped alike, and nothing would bring it back
            policy = self.range.squash(policy)
        return policy, self.value_head(for_value.float())[:, 0]

    def value_outputs(self) -> list[Tensor]:
        return list(self.value_head.parameters())

    def scores(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        policy, _ = self(obs)
        return self.range.to_env(policy) if self.spec.continuous else policy, memory


@register_agent("a3c")
class A3c(RolloutAlgorithm):
    preset, action_kinds = "a3c", ("discrete", "grouped", "continuous")
    network: PolicyValue

    @dataclass
    class Settings(RolloutAlgorithm.Settings):
        workers: int | None = setting(None, "Processes, each with `env.count` envs; null is one per core", 1, 256)
        entropy: float = setting(0.01, "Weight of the entropy bonus", 0, 100, search=times(0.1, 0.3, 3, 10))
        value_weight: float = setting(0.5, "Weight of the value's squared error", 0, 100)

    settings: Settings

    @classmethod
    def build_network(cls, settings: RunSettings, spec: EnvSpec, compute: Compute) -> PolicyValue:
        return PolicyValue(settings.network, spec, compute)

    def loss(self, batch: RolloutBatch) -> Loss:
        with self.network.fitting():
            policy, value = self.network(batch.obs)
        if self.spec.continuous:
            log_likelihood, entropy = self._gaussian(policy, batch.action)
        else:
            log_likelihood, entropy = self._softmax(policy, batch.mask, batch.action)
        advantage, settings = batch.returns - value, self.settings
        critic_loss, actor_gain = settings.value_weight * advantage.square(), log_likelihood * advantage.detach()
        return Loss(critic_loss - actor_gain - settings.entropy * entropy, value=value)

    def _gaussian(self, mean: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        log_std = self.network.log_std
        surprise = ((action - mean) / log_std.exp()).square() / 2
        return -(surprise + log_std + HALF_LOG_TAU).sum(1), (0.5 + log_std + HALF_LOG_TAU).sum()

    def _softmax(self, logits: Tensor, mask: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        groups = logits.masked_fill(~mask, ILLEGAL).split(list(self.spec.groups) or [self.spec.actions], 1)
        log_policy = torch.cat([group.log_softmax(1) for group in groups], 1)
        return log_policy.gather(1, action.view(len(action), -1)).sum(1), -(log_policy.exp() * log_policy).sum(1)

    @torch.no_grad()
    def act_and_value(self, obs: np.ndarray, mask: np.ndarray, step: int) -> tuple[np.ndarray, np.ndarray]:
        policy, value = (output.numpy() for output in self.network(torch.from_numpy(obs)))
        if self.spec.continuous:
            spread = self.network.log_std.exp().numpy()
            return policy + spread * self.rng.standard_normal(policy.shape, np.float32), value
        # The best of the logits plus Gumbel noise is a draw from their softmax.
        return best_legal(policy + self.rng.gumbel(size=policy.shape), mask, self.spec.groups), value

    def env_action(self, action: np.ndarray) -> np.ndarray:
        return self.network.range.to_env(torch.from_numpy(action)).numpy() if self.spec.continuous else action

    @classmethod
    def workers(cls, settings: RunSettings) -> int:
        return agent_settings(settings, cls.Settings).workers or max(2, usable_cores())

    @classmethod
    def describe(cls, settings: RunSettings) -> list[object]:
        workers, rollout = cls.workers(settings), cls.steps_per_round(settings)
        return [f"{workers} workers, each with those envs and rollouts of {rollout}", *super().describe(settings)]
