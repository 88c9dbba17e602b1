"""DDPG (Lillicrap et al., 2016). TD3's twin critics, smoothing and delay (Fujimoto et al., 2018) are settings."""

import numpy as np
import torch
from torch import Tensor

from dqn_cli.agents import losses
from dqn_cli.agents.exploration import random_continuous
from dqn_cli.agents.off_policy import OffPolicyAgent
from dqn_cli.agents.optimizer import Optimizer
from dqn_cli.core.compute import Compute
from dqn_cli.core.graphs import on_device, read_back
from dqn_cli.core.records import Batch, EnvSpec, State, Step
from dqn_cli.core.settings import Settings
from dqn_cli.networks.actor_critic import ActorCritic
from dqn_cli.networks.layers import BatchNorm


class DdpgAgent(OffPolicyAgent):
    network: ActorCritic
    target: ActorCritic

    def __init__(self, settings: Settings, spec: EnvSpec, compute: Compute) -> None:
        super().__init__(settings, spec, compute)
        network = self.network
        self._actor_optimizer = Optimizer(network.actor_parameters(), settings.agent)
        self._update_actor = on_device(self.update_actor, compute)
        self._noisy_action = read_back(lambda obs, noise: network.range.to_env(network.act(obs) + noise), compute)
        self._noise = np.zeros((settings.env.count, spec.actions), np.float32)
        self._normalizes_batches = any(isinstance(layer, BatchNorm) for layer in network.modules())

    def begin(self, first: Step) -> None:
        super().begin(first)
        self._noise[:] = 0

    def act(self, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        if self.steps < self.settings.learn_start:
            return random_continuous(self.spec, len(obs), self._rng)
        noise = self.settings.noise
        self._noise *= 1 - noise.theta if noise.kind == "ou" else 0
        self._noise += self._rng.normal(0, noise.scale, self._noise.shape)
        return self._noisy_action(obs, self._noise)

    def update(self, *fields: Tensor) -> Tensor:
        """The critics' step."""
        batch, network = Batch(*fields), self.network
        action, next_action = network.range.to_units(batch.action), self._next_action(batch.next_obs)
        with network.fitting():
            if self._normalizes_batches:
                # One batch of both (Bhatt et al., 2024), so that the statistics also fit what the target is asked.
                both = network.values(torch.cat([batch.obs, batch.next_obs]), torch.cat([action, next_action]))
                values = both[: len(action)]
            else:
                values = network.values(batch.obs, action)
        with torch.no_grad():
            following = self.target.values(batch.next_obs, next_action).amin(1)
            target = torch.addcmul(batch.reward, batch.discount, following)
        loss = losses.td_loss(values, target[:, None].expand_as(values), self._huber_delta)
        loss, q = loss.sum(1) if loss.shape[1] > 1 else loss, values.detach()[:, 0]
        return self._minimize_weighted(loss, q, batch.weight, lambda: target - q)

    def update_actor(self, obs: Tensor) -> Tensor:
        with self.network.fitting():
            action = self.network.act(obs)
        # The critic rests: normalised by this batch, it could not see a change that all the actions share.
        loss = -self.network.values(obs, action, critics=1).mean()
        self._actor_optimizer.minimize(loss, measure=False)
        return loss.detach()

    def state_dict(self) -> State:
        return {**super().state_dict(), "actor_optimizer": self._actor_optimizer.state_dict(), "noise": self._noise}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._actor_optimizer.load_state_dict(state["actor_optimizer"])
        self._noise[:] = np.asarray(state["noise"])

    @torch.no_grad()
    def _next_action(self, next_obs: Tensor) -> Tensor:
        action, noise, limits = self.target.act(next_obs), self.settings.noise, self.target.range
        if noise.target:
            action += (noise.target * torch.randn_like(action)).clamp(-noise.target_clip, noise.target_clip)
        elif limits.tanh_spans_all:
            return action
        return limits.to_units(limits.to_env(action))

    def _make_updates(self, count: int) -> None:
        self._actor_optimizer.lr.fill_(self.lr * self.settings.actor_lr_scale)
        for _ in range(count):
            batch = self._update_once()
            if self.updates % self.settings.actor_every == 0:
                self._update_actor(batch.obs)

    def _remember(self, action: np.ndarray, reward: np.ndarray, continues: np.ndarray, step: Step) -> None:
        super()._remember(action, reward, continues, step)
        self._noise[step.ended] = 0
