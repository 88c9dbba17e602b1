"""Q-learning from a replay. DQN, Double, C51, QR-DQN, IQN, Munchausen and Rainbow are settings of this class."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from dqn_cli.agents import losses
from dqn_cli.agents.exploration import epsilon_greedy
from dqn_cli.agents.off_policy import OffPolicyAgent
from dqn_cli.core.compute import Compute
from dqn_cli.core.graphs import read_back
from dqn_cli.core.records import Batch, EnvSpec
from dqn_cli.core.settings import Settings
from dqn_cli.networks.q_network import QNetwork, midpoints

# Transitions, and their inputs, that are prepared at once. More would no longer stay in the processor's cache.
MOST_TOGETHER = 1024
MOST_INPUTS_TOGETHER = 1_000_000

View = Callable[[QNetwork], Tensor]  # the features that a network gives some states


class QAgent(OffPolicyAgent):
    network: QNetwork
    target: QNetwork
    acting: QNetwork

    def __init__(self, settings: Settings, spec: EnvSpec, compute: Compute) -> None:
        super().__init__(settings, spec, compute)
        agent, self._atoms = settings.agent, settings.output.atoms
        self._q_values = read_back(self.acting.q_values, compute)
        # Where an update changes neither what the next one draws nor its targets, a CPU does better to prepare
        # several at once. A noisy target would then give them all the same noise.
        independent = agent.target_every and not (agent.double or settings.replay.prioritized or settings.output.noisy)
        fit = min(
            MOST_TOGETHER // agent.batch_size, MOST_INPUTS_TOGETHER // agent.batch_size // math.prod(spec.input_shape)
        )
        self._together = max(1, fit) if independent and compute.device.type == "cpu" else 1

    def act(self, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return self._explore(lambda: self._q_values(obs), mask)

    def update(self, *fields: Tensor) -> Tensor:
        batch = Batch(*fields)
        now = _view_of(batch.obs)
        target = self._target(batch, now, _view_of(batch.next_obs))
        return self._fit(now, batch.action, batch.mask, batch.weight, target)

    def _explore(self, q_values: Callable[[], np.ndarray], mask: np.ndarray) -> np.ndarray:
        epsilon = 1.0 if self.steps < self.settings.learn_start else self.epsilon
        return epsilon_greedy(q_values, mask, epsilon, self._rng, self.spec.groups)

    def _fit(self, now: View, action: Tensor, mask: Tensor, weight: Tensor, target: Tensor) -> Tensor:
        network, fractions = self.network, self._draw_fractions(action)
        with network.fitting():
            outputs = network.outputs(now(network), fractions)
        taken = losses.pick(outputs, action)
        q = network.expectation(taken.detach())
        # Bellemare et al. (2016). The gap is this network's, since the target's would cost another pass.
        if share := self.settings.advantage_learning:
            every_q = network.expectation(outputs.detach())
            best = losses.greedy_action(every_q, mask if self.spec.mask_source else None, self.spec.groups)
            target = target - share * (losses.pick(every_q[:, :, None], best) - q[:, None])
        if network.distribution == "scalar":
            loss = losses.td_loss(taken, target, self._huber_delta)
            return self._minimize_weighted(loss, q, weight, lambda: target[:, 0] - q)
        if network.distribution == "c51":  # its error is the KL divergence, as in Rainbow
            loss = -(target * taken.log_softmax(1)).sum(1)
            return self._minimize_weighted(loss, q, weight, lambda: loss.detach() + torch.xlogy(target, target).sum(1))
        fractions = midpoints(self._atoms, q.device) if fractions is None else fractions
        loss = losses.quantile_loss(taken, fractions, target, self.settings.huber_delta)
        return self._minimize_weighted(loss, q, weight, loss.detach)

    @torch.no_grad()
    def _target(self, batch: Batch[Tensor], now: View, then: View) -> Tensor:
        """[B, K]: a value, quantiles, or probabilities on the support."""
        settings, online, target = self.settings, self.network, self.target
        legal, next_legal = (batch.mask, batch.next_mask) if self.spec.mask_source else (None, None)
        reward, discount = batch.reward, batch.discount
        outputs = target.outputs(then(target), self._draw_fractions(reward))
        next_q = target.expectation(online.outputs(then(online)) if settings.double else outputs)
        if online.distribution == "c51":
            outputs = outputs.softmax(-1)
        if settings.munchausen:  # Vieillard et al., 2020
            q = target.expectation(target.outputs(now(target)))
            _, log_policy = losses.soft_policy(q, legal, settings.munchausen_tau)
            bonus = settings.munchausen_alpha * losses.pick(log_policy[:, :, None], batch.action)[:, 0].clamp(min=-1)
            next_policy, next_log_policy = losses.soft_policy(next_q, next_legal, settings.munchausen_tau)
            reward = reward + bonus - discount * (next_policy * next_log_policy).sum(1)
            following = (next_policy[:, :, None] * outputs).sum(1)
        else:
            following = losses.pick(outputs, losses.greedy_action(next_q, next_legal, self.spec.groups))
        if online.distribution == "c51":
            return losses.project(following, online.support, reward, discount)
        return torch.addcmul(reward[:, None], discount[:, None], following)

    def _draw_fractions(self, like: Tensor) -> Tensor | None:
        return torch.rand(len(like), self._atoms, device=like.device) if self.network.distribution == "iqn" else None

    def _make_updates(self, count: int) -> None:
        for done in range(0, count, self._together):
            if (together := min(self._together, count - done)) > 1:
                self._update_together(together)
            else:
                self._update_once()

    def _update_together(self, count: int) -> None:
        """Updates whose batches are drawn, and whose targets are computed, in one go."""
        size = self.settings.batch_size
        batch = Batch(*map(torch.from_numpy, self._sample(count * size)[0]))
        target = self._target(batch, _view_of(batch.obs), _view_of(batch.next_obs))
        fields = (field.split(size) for field in (batch.obs, batch.action, batch.mask, batch.weight, target))
        for obs, *rest in zip(*fields, strict=True):
            self._record(self._fit(_view_of(obs), *rest))


def _view_of(obs: Tensor) -> View:
    return lambda network: network.features(obs)
