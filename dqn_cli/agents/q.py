"""Q-learning from a replay. DQN, Double, C51, QR-DQN, IQN, Munchausen and Rainbow are settings of this class."""

import copy
import math

import numpy as np
import torch
from torch import Tensor

from dqn_cli.agents import losses
from dqn_cli.agents.augment import random_shift
from dqn_cli.agents.base import STATISTICS, Agent
from dqn_cli.agents.exploration import epsilon_greedy
from dqn_cli.core.compute import Compute
from dqn_cli.core.graphs import on_device
from dqn_cli.core.records import Batch, EnvSpec, State, Step
from dqn_cli.core.schedules import linear, periods_between
from dqn_cli.core.settings import Settings
from dqn_cli.networks.q_network import midpoints
from dqn_cli.replay.buffer import Replay

# Transitions, and their inputs, that are prepared at once. More would no longer stay in the processor's cache.
MOST_TOGETHER = 1024
MOST_INPUTS_TOGETHER = 1_000_000


class QAgent(Agent):
    replay: Replay

    def __init__(self, settings: Settings, spec: EnvSpec, compute: Compute) -> None:
        super().__init__(settings, spec, compute)
        agent = settings.agent
        self._replay_settings, self._atoms = settings.replay, settings.output.atoms
        self.replay = Replay(settings.replay, spec, settings.env.count, agent.n_step, agent.gamma, settings.seed)
        self.target = copy.deepcopy(self.network).requires_grad_(False) if agent.target_every else self.network
        self._learned_to = 0  # the step up to which updates and syncs have been made
        self._awaiting_priorities: list[np.ndarray] = []
        self._update = on_device(self.update, compute)
        # Where an update changes neither what the next one draws nor its targets, a CPU does better to prepare
        # several at once. A noisy target would then give them all the same noise.
        independent = agent.target_every and not (agent.double or settings.replay.prioritized or settings.output.noisy)
        fit = min(
            MOST_TOGETHER // agent.batch_size, MOST_INPUTS_TOGETHER // agent.batch_size // math.prod(spec.input_shape)
        )
        self._together = max(1, fit) if independent and compute.device.type == "cpu" else 1

    def begin(self, first: Step) -> None:
        self.replay.begin(first)

    def act(self, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        epsilon = 1.0 if self.steps < self.settings.learn_start else self.epsilon
        return epsilon_greedy(lambda: self._host_q_values(obs), mask, epsilon, self._rng)

    def learn(self) -> None:
        settings, before = self.settings, self._learned_to
        self._learned_to = self.steps
        # Counting what the replay took in, not steps, makes a run that lost its replay refill it first.
        if self.replay.rows * self.replay.envs < max(settings.learn_start, 1):
            return
        if due := settings.updates * periods_between(settings.train_every, before, self.steps):
            self.optimizer.lr.fill_(self.lr)
            for done in range(0, due, self._together):
                if (count := min(self._together, due - done)) > 1:
                    self._update_together(count)
                else:
                    self._update_once()
        if syncs := periods_between(settings.target_every, before, self.steps):
            self.sync_target(1 - (1 - settings.tau) ** syncs)

    @torch.no_grad()
    def sync_target(self, share: float) -> None:
        for target, online in zip(self.target.parameters(), self.network.parameters(), strict=True):
            if share == 1:
                target.copy_(online)
            else:
                target.lerp_(online, share)

    def update(self, *batch: Tensor) -> Tensor:
        """One gradient step on the fields of a `Batch`."""
        obs, _, action, *_, weight = batch
        return self._fit(obs, action, weight, self._target(*batch[:-1]))

    def _fit(self, obs: Tensor, action: Tensor, weight: Tensor, target: Tensor) -> Tensor:
        """Returns the STATISTICS and then, if the replay is prioritised, each transition's error."""
        network, fractions = self.network, self._draw_fractions(obs)
        taken = _pick(network(obs, fractions), action)
        if network.distribution == "scalar":
            loss = losses.td_loss(taken, target, self._huber_delta)
        elif network.distribution == "c51":
            loss = -(target * taken.log_softmax(1)).sum(1)
        else:
            fractions = midpoints(self._atoms, obs.device) if fractions is None else fractions
            loss = losses.quantile_loss(taken, fractions, target, self.settings.huber_delta)
        q = network.expectation(taken.detach())
        if not self.replay.priorities:
            return self._minimize(loss.mean(), q)
        if network.distribution == "scalar":
            error = target[:, 0] - q
        elif network.distribution == "c51":
            error = loss.detach() + torch.xlogy(target, target).sum(1)  # the KL divergence, as in Rainbow
        else:
            error = loss.detach()
        return torch.cat([self._minimize((loss.view(-1) * weight).mean(), q), error])

    def state_dict(self) -> State:
        target = self.target.state_dict() if self.target is not self.network else None
        return {**super().state_dict(), "target": target, "learned_to": self._learned_to}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._learned_to = state["learned_to"]
        if state["target"] is not None:
            self.target.load_state_dict(state["target"])

    @torch.no_grad()
    def _target(
        self,
        obs: Tensor,
        mask: Tensor,
        action: Tensor,
        reward: Tensor,
        discount: Tensor,
        next_obs: Tensor,
        next_mask: Tensor,
    ) -> Tensor:
        """[B, K]: a value, quantiles, or probabilities on the support."""
        settings, categorical = self.settings, self.network.distribution == "c51"
        legal, next_legal = (mask, next_mask) if self.spec.mask_source else (None, None)
        outputs = self.target(next_obs, self._draw_fractions(next_obs))
        next_q = self.network.q_values(next_obs) if settings.double else self.target.expectation(outputs)
        if categorical:
            outputs = outputs.softmax(-1)
        if settings.munchausen:  # Vieillard et al., 2020
            _, log_policy = losses.soft_policy(self.target.q_values(obs), legal, settings.munchausen_tau)
            bonus = settings.munchausen_alpha * _pick(log_policy[:, :, None], action)[:, 0].clamp(min=-1)
            next_policy, next_log_policy = losses.soft_policy(next_q, next_legal, settings.munchausen_tau)
            reward = reward + bonus - discount * (next_policy * next_log_policy).sum(1)
            following = (next_policy[:, :, None] * outputs).sum(1)
        else:
            following = _pick(outputs, losses.greedy_action(next_q, next_legal))
        if categorical:
            return losses.project(following, self.network.support, reward, discount)
        return torch.addcmul(reward[:, None], discount[:, None], following)

    def _draw_fractions(self, obs: Tensor) -> Tensor | None:
        return torch.rand(len(obs), self._atoms, device=obs.device) if self.network.distribution == "iqn" else None

    def _sample(self, size: int) -> tuple[Batch, np.ndarray]:
        beta = linear(self._replay_settings.beta, 1, self._replay_settings.beta_steps or 1, self.steps)
        batch, slots = self.replay.sample(size, beta)
        if shift := self.settings.shift:
            batch = batch._replace(
                obs=random_shift(batch.obs, shift, self._rng), next_obs=random_shift(batch.next_obs, shift, self._rng)
            )
        return batch, slots

    def _update_together(self, count: int) -> None:
        """Updates whose batches are drawn, and whose targets are computed, in one go."""
        size = self.settings.batch_size
        batch = [torch.from_numpy(field) for field in self._sample(count * size)[0]]
        obs, _, action, *_, weight = batch
        for piece in zip(
            *(field.split(size) for field in (obs, action, weight, self._target(*batch[:-1]))), strict=True
        ):
            self._record(self._fit(*piece))

    def _update_once(self) -> None:
        batch, slots = self._sample(self.settings.batch_size)
        result = self._update(*batch)
        self._record(result)
        if not self.replay.priorities:
            return
        if self.compute.device.type != "cpu":  # reading the errors now would stall the GPU
            self._awaiting_priorities.append(slots)
        elif result.isfinite().all():
            self.replay.priorities.update(slots, result[len(STATISTICS) :].numpy())

    def _remember(self, action: np.ndarray, step: Step, errors: np.ndarray) -> None:
        if self.replay.priorities and self._awaiting_priorities:
            self.replay.priorities.update(np.concatenate(self._awaiting_priorities), errors.ravel())
            self._awaiting_priorities.clear()
        self.replay.add(action, *self.learner_view(step), step)


def _pick(outputs: Tensor, action: Tensor) -> Tensor:
    """[B, K] from [B, A, K]."""
    return outputs.gather(1, action[:, None, None].expand(-1, 1, outputs.shape[2])).squeeze(1)
