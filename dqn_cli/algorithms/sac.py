"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018), for discrete actions too (Christodoulou, 2019).

The policy maximises the return plus alpha times its entropy, and alpha is tuned to hold that entropy at a target.
"""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dqn_cli.core.records import EnvSpec
from dqn_cli.core.schedules import linear
from dqn_cli.data.batch import Batch
from dqn_cli.device.backend import read_back
from dqn_cli.device.compute import Compute
from dqn_cli.learning.algorithm import Loss, Objective, agent_settings, register_agent
from dqn_cli.learning.exploration import best_legal, random_continuous
from dqn_cli.learning.from_replay import ReplayAlgorithm
from dqn_cli.learning.losses import IMITATION_OVER_VALUE, cross_entropy
from dqn_cli.learning.td_settings import TdSettings
from dqn_cli.networks.action_range import ActionRange
from dqn_cli.networks.base import Network, hidden_precision, trainable
from dqn_cli.networks.critic import Critic
from dqn_cli.networks.heads.scalar import td_loss
from dqn_cli.settings.schema import MOST_STEPS, NetworkSettings, UnusedSettings, setting
from dqn_cli.settings.schema import Settings as RunSettings

CRITICS = 2
LOG_STD_RANGE = (-20, 2)
ILLEGAL = -1e9  # a logit; minus infinity would make the entropy NaN


class SoftActorCritic(Network):
    """Continuous actions are in the units of `ActionRange`, except in `scores`."""

    action_entropy: Tensor  # the present target, in a tensor so that a recorded update sees it change

    def __init__(self, settings: NetworkSettings, temperature: float, spec: EnvSpec, compute: Compute) -> None:
        super().__init__(settings, spec, compute)
        self.hidden, units = self.last_layers(self.torso.features)
        self.head = nn.Linear(units, spec.actions * (2 if spec.continuous else 1))
        self.log_alpha = nn.Parameter(torch.full((), math.log(temperature)))
        if spec.continuous:
            self.range = ActionRange(spec)
            self.register_buffer("action_entropy", torch.zeros(()), persistent=False)
            self.critics = Critic(self, spec.actions, members=CRITICS)
        else:
            self.critics = Critic(self, 0, outputs=spec.actions, members=CRITICS)

    def forward(self, obs: Tensor) -> Tensor:
        """Logits [B, A], or a Gaussian's means and log standard deviations [B, 2 * A]."""
        with hidden_precision(self.compute):
            hidden = self.hidden(self.torso(obs))
        return self.head(hidden.float())

    def sample(self, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The squashed action that standard normal `noise` gives, and its log density [B]."""
        mean, log_std = self(obs).chunk(2, 1)
        log_std = log_std.clamp(*LOG_STD_RANGE)
        drawn = torch.addcmul(mean, log_std.exp(), noise)
        log_slope = 2 * (math.log(2) - drawn - F.softplus(-2 * drawn))  # log(1 - tanh^2), without its rounding
        action, limits = self.range.squash(drawn), self.range
        if not limits.tanh_spans_all:
            action, log_slope = limits.to_units(limits.to_env(action)), log_slope * limits.bounded
        return action, -((noise.square() + math.log(math.tau)) / 2 + log_std + log_slope).sum(1)

    def value_outputs(self) -> list[Tensor]:
        return list(self.critics.head.parameters())

    def scores(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        if not self.spec.continuous:
            return self(obs), memory
        return self.range.to_env(self.range.squash(self(obs)[:, : self.spec.actions])), memory


@register_agent("sac")
class Sac(ReplayAlgorithm):
    preset, action_kinds, values_are_returns = "sac", ("continuous", "discrete"), False
    network: SoftActorCritic
    target_network: SoftActorCritic

    @dataclass
    class Settings(TdSettings, ReplayAlgorithm.Settings):
        temperature: float | None = setting(
            None,
            "The entropy's first weight; null is 0.01 with `agent.normalize_values`, else 1",
            1e-9,
            1e9,
            fixed=True,
        )
        target_entropy: float | None = setting(
            None, "The entropy that it is tuned to hold; null follows `agent.action_entropy`, or is half of the most"
        )
        action_entropy: float = setting(
            -1.0, "Continuous actions: the target entropy for each entry", -20, 0.6, search=(-2.0, -1.0, -0.5)
        )
        action_entropy_start: float | None = setting(
            None, "Its value at step 0, from which it moves linearly; null holds it constant", -20, 0.6
        )
        action_entropy_steps: int | None = setting(
            None, "Step at which it reaches `agent.action_entropy`; null is `steps`", 1, MOST_STEPS, run_share=1
        )
        actor_every: int = setting(1, "Updates of the critics per update of the actor", 1, 1000)

    settings: Settings

    def __init__(self, settings: Settings, network: SoftActorCritic, envs: int, rng: np.random.Generator) -> None:
        super().__init__(settings, network, envs, rng)
        self._logits = read_back(network, network.compute)
        self._drawn_action = read_back(
            lambda *inputs: network.range.to_env(network.sample(*inputs)[0]), network.compute
        )
        self.follow_schedules(0)

    @classmethod
    def build_network(cls, settings: RunSettings, spec: EnvSpec, compute: Compute) -> SoftActorCritic:
        agent = agent_settings(settings, cls.Settings)
        # A normalised reward is about a hundredth of the returns' range, and the entropy must not drown it.
        temperature = agent.temperature or (0.01 if agent.normalize_values else 1.0)
        return SoftActorCritic(settings.network, temperature, spec, compute)

    def objectives(self) -> list[Objective]:
        network = self.network
        # Adam treats each parameter apart, so the temperature can share the actor's step.
        actor = [*trainable(network.torso, network.hidden, network.head), network.log_alpha]
        critics = trainable(network.critics) + self.extra_parameters()
        return [Objective(self.loss, critics), Objective(self.actor_loss, actor, "actor", self.settings.actor_every)]

    def follow_schedules(self, step: int) -> None:
        """Wide noise finds a good gait, and narrow noise then perfects it."""
        start, end = self.settings.action_entropy_start, self.settings.action_entropy
        if self.spec.continuous:
            steps = self.settings.action_entropy_steps or 1
            self.network.action_entropy.fill_(end if start is None else linear(start, end, steps, step))

    def loss(self, batch: Batch) -> Loss:
        """The critics': each is drawn to y = r + gamma * E[min Q_target(s', a') - alpha * log pi(a' | s')]."""
        network = self.network
        with torch.no_grad():
            next_q, entropy = self._value_and_entropy(self.target_network, batch.next_obs, batch.next_mask)
            y = torch.addcmul(batch.reward, batch.discount, torch.addcmul(next_q, network.log_alpha.exp(), entropy))
        with network.fitting():
            if self.spec.continuous:
                q = network.critics(batch.obs, network.range.to_units(batch.action)).squeeze(2)
            else:
                q = network.critics(batch.obs).gather(2, batch.action[None, :, None].expand(CRITICS, -1, -1)).squeeze(2)
        each = td_loss(q, y.expand_as(q), self.settings.loss, self.settings.huber_delta)
        return Loss(each.mean(0), value=q, error=y - q.detach()[0])

    def actor_loss(self, batch: Batch) -> Loss:
        """Minus the soft value of the policy; and, for alpha alone, how far its entropy exceeds the target."""
        log_alpha = self.network.log_alpha
        q, entropy = self._value_and_entropy(self.network, batch.obs, batch.mask, fitting=True)
        alpha, excess = log_alpha.detach().exp(), entropy.detach() - self._target_entropy(batch.mask)
        soft_value = torch.addcmul(q, alpha, entropy)
        loss = Loss((log_alpha - log_alpha.detach()) * excess - soft_value)  # the first term is 0, with a gradient
        if "imitation" in batch.extras:
            loss = loss.plus("imitation", IMITATION_OVER_VALUE * batch.extras["imitation"] * self._distance(batch))
        return loss.with_metric("temperature", alpha).with_metric("entropy", entropy)

    def _distance(self, batch: Batch) -> Tensor:
        """Of the policy from the batch's actions. [B]"""
        network = self.network
        if not self.spec.continuous:
            return cross_entropy(network(batch.obs), batch.action, batch.mask)
        drawn, _ = network.sample(batch.obs, torch.randn(batch.mask.shape, device=batch.obs.device))
        return (drawn - network.range.to_units(batch.action)).square().sum(1)

    def _value_and_entropy(
        self, judge: SoftActorCritic, obs: Tensor, mask: Tensor, fitting: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The policy's lower Q by the critics of `judge`, and its entropy: of one draw, or exact if discrete. [B]"""
        network = self.network
        with network.fitting() if fitting else nullcontext():
            if self.spec.continuous:
                action, log_density = network.sample(obs, torch.randn(mask.shape, device=obs.device))
            else:
                log_policy = network(obs).masked_fill(~mask, ILLEGAL).log_softmax(1)
        if self.spec.continuous:
            return judge.critics(obs, action).squeeze(2).amin(0), -log_density
        with torch.no_grad():
            q = judge.critics(obs).amin(0)
        policy = log_policy.exp()
        return (policy * q).sum(1), -(policy * log_policy).sum(1)

    def _target_entropy(self, mask: Tensor) -> Tensor | float:
        if self.settings.target_entropy is not None:
            return self.settings.target_entropy
        return self.network.action_entropy * self.spec.actions if self.spec.continuous else mask.sum(1).log() / 2

    def act(self, obs: np.ndarray, mask: np.ndarray, step: int) -> np.ndarray:
        """A draw from the policy; uniformly random during the warm-up."""
        warming_up = step < self.settings.learn_start
        if not self.spec.continuous:  # the best of the logits plus Gumbel noise is a draw from their softmax
            return best_legal(self.rng.gumbel(size=mask.shape) + (0 if warming_up else self._logits(obs)), mask)
        if warming_up:
            return random_continuous(self.spec, len(obs), self.rng)
        return self._drawn_action(obs, self.rng.standard_normal(mask.shape, np.float32))

    @classmethod
    def unused_settings(cls, settings: RunSettings) -> UnusedSettings:
        yield from super().unused_settings(settings)
        agent = agent_settings(settings, cls.Settings)
        yield from agent.unused_td_settings()
        if agent.target_entropy is not None:
            yield ("agent.action_entropy",), "agent.target_entropy is set"
        elif agent.action_entropy_start is None:
            yield ("agent.action_entropy_steps",), "agent.action_entropy_start is null"

    @classmethod
    def conflicts(cls, settings: RunSettings, action_kind: str) -> Iterator[str]:
        yield from super().conflicts(settings, action_kind)
        for key in settings.provenance.overrides:
            if action_kind != "continuous" and key.startswith("agent.action_entropy"):
                yield f"{key} is for continuous actions. Use agent.target_entropy."

    @classmethod
    def describe(cls, settings: RunSettings) -> list[object]:
        return [*super().describe(settings), f"{CRITICS} critics", "learned temperature"]
