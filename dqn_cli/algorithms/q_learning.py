"""DQN (Mnih et al., 2015). Double, C51, QR-DQN, IQN, Munchausen, Rainbow and DRQN are settings of it.

Read `target` and `loss` for the update. B is batch, A actions, and K the head's numbers for each action: 1 in DQN.
"""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dqn_cli.core.records import EnvSpec
from dqn_cli.data.batch import Batch
from dqn_cli.device.backend import read_back
from dqn_cli.device.compute import Compute
from dqn_cli.learning.algorithm import Advice, Loss, agent_settings, register_agent
from dqn_cli.learning.exploration import VariedEpsilonSettings, best_legal, epsilon_greedy, persistent_greedy
from dqn_cli.learning.from_replay import ReplayAlgorithm
from dqn_cli.learning.losses import cross_entropy, greedy_action, pick, soft_policy
from dqn_cli.learning.sequences import features, learned_part, next_features
from dqn_cli.learning.td_settings import TD_KEYS, TdSettings
from dqn_cli.networks.heads import Head, make_head
from dqn_cli.networks.heads.histogram import LEAST_BINS, Histogram
from dqn_cli.networks.q_network import QNetwork, describe_output, unused_output_settings
from dqn_cli.settings.schema import Settings as RunSettings
from dqn_cli.settings.schema import UnusedSettings, setting

MARGIN = 0.1  # a hundredth of the range of normalised values


@register_agent("q")
class QLearning(ReplayAlgorithm):
    preset, reads_output, has_memory = "dqn", True, True
    scalar_loss_settings = TD_KEYS
    defining_settings = ("agent.double", "agent.munchausen")
    fixed_if_zero = (*ReplayAlgorithm.fixed_if_zero, "agent.policy_average")
    network: QNetwork
    target_network: QNetwork

    @dataclass
    class Settings(TdSettings, ReplayAlgorithm.Settings):
        double: bool = setting(False, "The online network picks the next action and the target network values it")
        munchausen: bool = setting(False, "Munchausen targets")
        munchausen_alpha: float = setting(0.9, "Weight of the log-policy bonus", 0, 1)
        munchausen_tau: float = setting(0.03, "Temperature of the soft policy", 1e-6, 100)
        advantage_learning: float = setting(
            0.0, "Lower a target by this share of its action's gap to the best", 0, 0.99
        )
        act_with_target: bool = setting(
            False, "The target network plays, and is the policy unless `policy_average` is set", fixed=True
        )
        policy_average: float = setting(
            0.0, "The saved policy is an average of the weights over about this last share of the updates", 0, 1
        )
        sequence: int = setting(16, "With `network.memory`: steps learned from in each replayed sequence", 1, 10_000)
        burn_in: int = setting(8, "With `network.memory`: steps before them that only fill the memory", 0, 10_000)
        epsilon: VariedEpsilonSettings = field(default_factory=VariedEpsilonSettings)

    settings: Settings

    def __init__(self, settings: Settings, network: QNetwork, envs: int, rng: np.random.Generator) -> None:
        super().__init__(settings, network, envs, rng)
        acting = self.playing_network()
        # An average does not play in training: the changes of quicker weights explore, and some games need that.
        self.saved_network = copy.deepcopy(network).requires_grad_(False) if settings.policy_average else acting
        self._q_values = read_back(acting.q_values, network.compute)
        if settings.epsilon.repeat > 1:
            self.held, self.held_for = np.zeros((envs, self.spec.actions)), np.zeros((envs, 1), np.int64)
        if network.memory_size:
            self.memory = np.zeros((envs, network.memory_size), np.float32)
            self._next_memory = self.memory.copy()
            self._q_and_memory = read_back(lambda *inputs: torch.cat(acting.scores(*inputs), 1), network.compute)

    @classmethod
    def build_network(cls, settings: RunSettings, spec: EnvSpec, compute: Compute) -> QNetwork:
        return QNetwork(settings.network, settings.output, spec, compute)

    # Learning

    @torch.no_grad()
    def target(self, batch: Batch) -> Tensor:
        """y = r + gamma * Q_target(s', a'), where a' is the best legal action in s'. [B, K]"""
        settings, online, target, head = self.settings, self.network, self.target_network, self.network.head
        seen = next_features(target, batch)
        next_outputs = target.outputs(seen, head.fractions(batch.reward))
        if settings.double:  # van Hasselt et al., 2016: the online network chooses a'
            next_q = head.mean(online.outputs(next_features(online, batch)))
        elif (fractions := head.choosing_fractions(batch.reward)) is not None:
            next_q = head.mean(target.outputs(seen, fractions))
        else:
            next_q = head.mean(next_outputs)
        if settings.munchausen:
            return self._munchausen_target(batch, next_q, head.distribution(next_outputs))
        next_action = greedy_action(next_q, self._legal(batch.next_mask), self.spec.groups)
        return head.target(pick(head.distribution(next_outputs), next_action), batch.reward, batch.discount)

    def loss(self, batch: Batch) -> "QLoss":
        """How far Q(s, a) is from y."""
        settings, network, head = self.settings, self.network, self.network.head
        y = batch.extras["target"] if "target" in batch.extras else self.target(batch)
        fractions = head.fractions(batch.reward)
        with network.fitting():
            outputs = network.outputs(features(network, batch), fractions)
        taken = pick(outputs, batch.action)
        if settings.advantage_learning:
            gap = self._action_gap(outputs.detach(), taken.detach(), batch.mask)
            if "imitation" in batch.extras:  # an action that is being imitated is not lowered
                gap = gap * (1 - batch.extras["imitation"][:, None]).relu()
            y = y - settings.advantage_learning * gap
        loss = QLoss(head.loss(taken, y, fractions, settings.loss, settings.huber_delta), head, outputs, taken, y)
        if "imitation" not in batch.extras:
            return loss
        # A smooth form of DQfD's margin (Hester et al., 2018): a logged action is to be worth more than the others.
        short = MARGIN * cross_entropy(loss.q_values / MARGIN, batch.action, self._legal(batch.mask), self.spec.groups)
        return loss.plus("imitation", batch.extras["imitation"] * short)

    def _munchausen_target(self, batch: Batch, next_q: Tensor, next_distribution: Tensor) -> Tensor:
        """Vieillard et al., 2020: the reward gains the scaled log-policy, and s' is worth its soft value."""
        settings, target, head = self.settings, self.target_network, self.network.head
        q = head.mean(target.outputs(features(target, batch)))
        _, log_policy = soft_policy(q, self._legal(batch.mask), settings.munchausen_tau)
        bonus = settings.munchausen_alpha * pick(log_policy[:, :, None], batch.action)[:, 0].clamp(min=-1)
        next_policy, next_log_policy = soft_policy(next_q, self._legal(batch.next_mask), settings.munchausen_tau)
        reward = batch.reward + bonus - batch.discount * (next_policy * next_log_policy).sum(1)
        return head.target((next_policy[:, :, None] * next_distribution).sum(1), reward, batch.discount)

    def _action_gap(self, outputs: Tensor, taken: Tensor, mask: Tensor) -> Tensor:
        """max Q(s, .) - Q(s, a), [B, 1] (Bellemare et al., 2016). Using the target network would cost a pass."""
        head = self.network.head
        q = head.mean(outputs)
        return pick(q[:, :, None], greedy_action(q, self._legal(mask), self.spec.groups)) - head.mean(taken)[:, None]

    def _legal(self, mask: Tensor) -> Tensor | None:
        return mask if self.spec.mask_source else None

    def can_prepare_targets(self) -> bool:
        # One pass would change which random numbers each batch gets. A subclass's target may use the online network.
        settings, own_target = self.settings, type(self).target is not QLearning.target
        is_random = self.network.head.settings.noisy or self.network.embedding is not None
        return bool(settings.target_every) and not (settings.double or is_random or own_target)

    def prepare_targets(self, batch: Batch) -> Tensor:
        return self.target(batch)

    def from_sequences(self, batch: Batch) -> Batch:
        return learned_part(batch, self.settings.burn_in, self.settings.sequence)

    # Acting

    def act(self, obs: np.ndarray, mask: np.ndarray, step: int) -> np.ndarray:
        """Epsilon-greedy, and uniformly random during the warm-up."""
        epsilon = 1.0 if step < self.settings.learn_start else self.epsilon(step)
        if not self.network.memory_size:
            return self._explore(lambda: self._q_values(obs), mask, epsilon)
        q, self._next_memory[:] = np.split(self._q_and_memory(obs, self.memory), [self.spec.actions], 1)
        return self._explore(lambda: q, mask, epsilon)

    def _explore(self, q_values: Callable[[], np.ndarray], mask: np.ndarray, epsilon: float) -> np.ndarray:
        settings, groups = self.settings.epsilon, self.spec.groups
        chances = settings.of_each_env(epsilon, len(mask))
        if settings.repeat == 1:
            return epsilon_greedy(q_values, mask, chances, self.rng, groups)
        scores = persistent_greedy(q_values, self.held, self.held_for, chances, settings.repeat, self.rng)
        return best_legal(scores, mask, groups)

    def playing_network(self) -> QNetwork:
        return self.target_network if self.settings.act_with_target else self.network

    def averaged_share(self) -> float:
        return self.settings.policy_average

    def observe(self, ended: np.ndarray) -> None:
        if self.network.memory_size:
            self.memory[:] = np.where(ended[:, None], 0, self._next_memory)
        if self.settings.epsilon.repeat > 1:
            self.held_for[ended] = 0

    def epsilon(self, step: int) -> float:
        return self.settings.epsilon.at(step)

    # Settings

    @classmethod
    def sequence_steps(cls, settings: RunSettings) -> int:
        agent = agent_settings(settings, cls.Settings)
        return agent.burn_in + agent.sequence + agent.n_step - 1 if settings.network.memory else 0

    @classmethod
    def unused_settings(cls, settings: RunSettings) -> UnusedSettings:
        yield from super().unused_settings(settings)
        agent = agent_settings(settings, cls.Settings)
        yield from unused_output_settings(settings, agent.loss)
        if not agent.munchausen:
            yield ("agent.munchausen_",), "agent.munchausen is false"
        if not settings.network.memory:
            yield ("agent.sequence", "agent.burn_in"), "network.memory is 0"
        if not agent.target_every:
            yield ("agent.double", "agent.act_with_target"), "agent.target_every=0 means no target network"
        if settings.env.count == 1:
            yield ("agent.epsilon.spread",), "there is one env"
        if agent.double:
            yield ("output.action_samples",), "with agent.double the online network chooses the next action"

    @classmethod
    def conflicts(cls, settings: RunSettings, action_kind: str) -> Iterator[str]:
        agent, head = agent_settings(settings, cls.Settings), make_head(settings.output)
        if action_kind == "grouped" and (agent.munchausen or not head.is_returns):
            yield (
                f"{settings.env.id} has grouped actions, whose values are averaged; C51's probabilities, a histogram "
                "and Munchausen's policy cannot be. Use agent=dqn, agent=qrdqn or agent=iqn."
            )
        if agent.double and agent.munchausen:
            yield (
                "agent.double and agent.munchausen do not combine: a Munchausen target averages over actions, so there "
                "is no greedy choice for the online network to make. Set one of them to false."
            )
        if agent.advantage_learning and (agent.munchausen or not head.target_is_returns):
            yield (
                "agent.advantage_learning does not combine with Munchausen, which widens the gaps itself, or with C51, "
                "whose target is probabilities. Leave it out."
            )
        if head.bounds and head.bounds[0] >= head.bounds[1]:
            yield f"output.v_min={head.bounds[0]:g} must be below output.v_max={head.bounds[1]:g}."
        if isinstance(head, Histogram) and head.size < LEAST_BINS:
            yield f"output.atoms={head.size} is too few bins for a histogram. Use {LEAST_BINS} or more."
        if settings.network.memory and settings.replay.prioritized:
            yield "network.memory and replay.prioritized do not combine: priorities are of single steps. Turn one off."
        yield from super().conflicts(settings, action_kind)

    @classmethod
    def preset_overrides(cls, settings: RunSettings) -> dict[str, Any]:
        agent = agent_settings(settings, cls.Settings)
        off = super().preset_overrides(settings) | ({"replay.prioritized": False} if settings.network.memory else {})
        if agent.munchausen or not make_head(settings.output).target_is_returns:
            off["agent.advantage_learning"] = 0.0
        return off | ({"agent.loss": "huber"} if agent.huber_delta != 1 else {})

    @classmethod
    def describe(cls, settings: RunSettings) -> list[object]:
        agent = agent_settings(settings, cls.Settings)
        return [
            *super().describe(settings),
            settings.network.memory and f"sequences of {agent.sequence} after a burn-in of {agent.burn_in}",
            agent.double and "double",
            agent.munchausen and "Munchausen",
            agent.advantage_learning and "advantage learning",
            agent.act_with_target and "acting by the target",
            agent.policy_average and "an averaged policy",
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
        agent = agent_settings(settings, cls.Settings)
        advice = agent.epsilon.advice(super().advice(settings))
        if agent.double or agent.munchausen or not agent.target_every:
            return advice
        return advice._replace(divergence=("agent.double=true", *advice.divergence))

    @classmethod
    def smoke_test_settings(cls, settings: RunSettings, updates: int) -> int:
        agent_settings(settings, cls.Settings).epsilon.turn_off()
        return super().smoke_test_settings(settings, updates)

    @classmethod
    def return_bounds(cls, settings: RunSettings) -> tuple[float, float] | None:
        return None if settings.agent.normalize_values else make_head(settings.output).bounds


class QLoss(Loss):
    """Q-learning's loss, with the values behind it, through which a gradient can flow."""

    def __init__(self, per_sample: Tensor, head: Head, outputs: Tensor, taken: Tensor, target: Tensor) -> None:
        super().__init__(per_sample, value=head.mean(taken.detach()))
        self.target = target
        self._head, self._outputs, self._taken, self._td_loss = head, outputs, taken, per_sample

    @property
    def q_values(self) -> Tensor:
        """Q(s, .), [B, A], illegal actions included."""
        return self._head.mean(self._outputs)

    @property
    def q_taken(self) -> Tensor:
        """Q(s, a), [B]."""
        return self._head.mean(self._taken)

    @property
    def error(self) -> Tensor:
        return self._head.priority(self._taken.detach(), self.target, self._td_loss.detach())
