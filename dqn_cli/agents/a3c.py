"""The advantage actor-critic that each A3C worker runs (Mnih et al., 2016). run/workers.py shares its weights."""

import math

import numpy as np
import torch
from torch import Tensor

from dqn_cli.agents.augment import random_shift
from dqn_cli.agents.exploration import best_legal
from dqn_cli.agents.rollout import RolloutAgent, Rows
from dqn_cli.core.compute import Compute
from dqn_cli.core.records import EnvSpec
from dqn_cli.core.settings import Settings
from dqn_cli.networks.policy_value import PolicyValue

ILLEGAL = -1e9  # a logit; minus infinity would make the entropy NaN
HALF_LOG_TAU = math.log(math.tau) / 2


class A3cAgent(RolloutAgent):
    network: PolicyValue

    def __init__(self, settings: Settings, spec: EnvSpec, compute: Compute) -> None:
        super().__init__(settings, spec, compute)
        self._rollout["mask"] = np.ones((*self._shape, spec.actions), bool)

    def act(self, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """The rollout keeps a continuous action as it was drawn; the env gets it scaled and clipped."""
        drawn = super().act(obs, mask)
        return self.network.range.to_env(torch.from_numpy(drawn)).numpy() if self.spec.continuous else drawn

    def update(self, obs: Tensor, mask: Tensor, action: Tensor, returns: Tensor) -> Tensor:
        with self.network.fitting():
            policy, value = self.network(obs)
        log_likelihood, entropy = (
            self._gaussian(policy, action) if self.spec.continuous else self._softmax(policy, mask, action)
        )
        advantage, settings = returns - value, self.settings
        loss = (
            settings.value_weight * advantage.square()
            - log_likelihood * advantage.detach()
            - settings.entropy * entropy
        )
        return self._minimize(loss.mean(), value.detach())

    def shared_tensors(self) -> list[Tensor]:
        """All that an update changes, moved into memory that other processes can `adopt`."""
        return [tensor.detach().share_memory_() for tensor in self._learned_tensors()]

    def adopt(self, shared: list[Tensor]) -> None:
        """From now on, act by those weights and update them in place. Gradients stay private."""
        for own, common in zip(self._learned_tensors(), shared, strict=True):
            own.data = common

    def _learned_tensors(self) -> list[Tensor]:
        averages = [tensor for tensors in self.optimizer.state_dict().values() for tensor in tensors]
        return [*self.network.parameters(), *self.network.buffers(), *averages]

    def _gaussian(self, mean: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        log_std = self.network.log_std
        surprise = ((action - mean) / log_std.exp()).square() / 2
        return -(surprise + log_std + HALF_LOG_TAU).sum(1), (0.5 + log_std + HALF_LOG_TAU).sum()

    def _softmax(self, logits: Tensor, mask: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
        groups = logits.masked_fill(~mask, ILLEGAL).split(list(self.spec.groups) or [self.spec.actions], 1)
        log_policy = torch.cat([group.log_softmax(1) for group in groups], 1)
        return log_policy.gather(1, action.view(len(action), -1)).sum(1), -(log_policy.exp() * log_policy).sum(1)

    @torch.no_grad()
    def _choose(self, obs: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        policy, value = (output.numpy() for output in self.network.forward(torch.from_numpy(obs)))
        if self.spec.continuous:
            return policy + self.network.log_std.exp().numpy() * self._rng.standard_normal(
                policy.shape, np.float32
            ), value
        # The best of the logits plus Gumbel noise is a draw from their softmax.
        return best_legal(policy + self._rng.gumbel(size=policy.shape), mask, self.spec.groups), value

    def _learn_from(self, rows: Rows, returns: np.ndarray) -> None:
        obs = random_shift(rows["obs"], self.settings.shift, self._rng)
        self._record(self.update(*map(torch.from_numpy, (obs, rows["mask"], rows["action"], returns))))
