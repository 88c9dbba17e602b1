"""Implicit Q-learning (Kostrikov et al., 2022). It never asks the value of an action that the log did not take.

V(s) is an upper expectile of the logged actions' Q values, Q is drawn to r + gamma * V(s'), and the policy imitates
the log with more weight on its better actions. B is batch.

A small departure from the logged rule, repeated at every step, can carry a policy out of the log's states for good. So
a continuous policy is tethered to a clone of the rule, as in BCQ (Fujimoto et al., 2019).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from dqn_cli.core.records import EnvSpec
from dqn_cli.data.batch import Batch
from dqn_cli.data.logged.variety import Variety
from dqn_cli.device.compute import Compute
from dqn_cli.learning.algorithm import Loss, agent_settings, register_agent
from dqn_cli.learning.imitation import Imitation
from dqn_cli.learning.losses import pick
from dqn_cli.networks.critic import Critic
from dqn_cli.networks.policy_network import PolicyNetwork
from dqn_cli.settings.schema import NetworkSettings, setting, times
from dqn_cli.settings.schema import Settings as RunSettings

MOST_WEIGHT = 100.0
CLIMB_BY_VARIETY, MOST_CLIMB = 16, 2.0  # wider noise in the log shows Q's slope further out
REACH = 2.0


def expectile_loss(error: Tensor, expectile: float) -> Tensor:
    """The squared error, weighted by `expectile` where it is positive and by the rest of 1 elsewhere."""
    return torch.where(error > 0, expectile, 1 - expectile) * error.square()


class Tether(nn.Module):
    """Holds actions, in the units of `ActionRange`, to within `reach` times the log's noise of its rule."""

    held: Tensor

    def __init__(self, like: PolicyNetwork, reach: float) -> None:
        super().__init__()
        self.rule, self._reach = Critic(like, 0, like.spec.actions), reach
        self.noise = nn.Parameter(torch.zeros(like.spec.actions))  # the logged actions' mean distance from the rule
        self.register_buffer("held", torch.tensor(True))

    def forward(self, obs: Tensor, action: Tensor) -> Tensor:
        rule, reach = self.rule(obs), self._reach * self.noise.abs()
        return torch.where(self.held, action.minimum(rule + reach).maximum(rule - reach), action)

    def loss(self, obs: Tensor, taken: Tensor) -> Tensor:
        miss = self.rule(obs) - taken
        return (miss.square() + (self.noise - miss.detach().abs()).square()).mean(1)


class IqlNetwork(PolicyNetwork):
    """The policy, two critics, the value and the tether share nothing."""

    def __init__(self, settings: NetworkSettings, reach: float | None, spec: EnvSpec, compute: Compute) -> None:
        super().__init__(settings, spec, compute)
        sizes = (spec.actions, 1) if spec.continuous else (0, spec.actions)
        self.critics = nn.ModuleList(Critic(self, *sizes) for _ in range(2))
        self.value = Critic(self, 0)
        self.tether = Tether(self, reach) if spec.continuous and reach is not None else None

    def untethered(self, obs: Tensor) -> Tensor:
        return super().forward(obs)

    def forward(self, obs: Tensor) -> Tensor:
        return self.untethered(obs) if self.tether is None else self.tether(obs, self.untethered(obs))

    def action_values(self, obs: Tensor, action: Tensor) -> Tensor:
        """[B, critics]"""
        if self.range is None:
            return pick(torch.stack([critic(obs) for critic in self.critics], 2), action)
        return torch.cat([critic(obs, self.range.to_units(action)) for critic in self.critics], 1)

    def value_outputs(self) -> list[Tensor]:
        return [each for part in (*self.critics, self.value) for each in part.get_submodule("head").parameters()]


@register_agent("iql")
class ImplicitQLearning(Imitation):
    preset = "iql"
    transferred_settings = (*Imitation.transferred_settings, "agent.reach")
    network: IqlNetwork
    target_network: IqlNetwork

    @dataclass
    class Settings(Imitation.Settings):
        expectile: float = setting(
            0.7,
            "0.5 values the logged behaviour, and nearer 1 its best actions",
            0.5,
            0.999,
            search=(0.6, 0.7, 0.8, 0.9),
        )
        greed: float = setting(
            3.0, "How much more the better actions are imitated; 0 clones the log", 0, 100, search=times(0.3, 3)
        )
        climb: float = setting(0.0, "Continuous actions: how hard the policy also follows Q's slope", 0, 100)
        reach: float | None = setting(
            None,
            "Continuous actions: how far it may go from the logged rule, in the log's noise; null is any distance",
            0,
            1000,
            fixed=True,
        )

    settings: Settings

    @classmethod
    def build_network(cls, settings: RunSettings, spec: EnvSpec, compute: Compute) -> IqlNetwork:
        return IqlNetwork(settings.network, agent_settings(settings, cls.Settings).reach, spec, compute)

    def tether_switch(self) -> Tensor | None:
        return None if self.network.tether is None else self.network.tether.held

    def loss(self, batch: Batch) -> Loss:
        """The losses reach separate weights, so one step on their sum serves."""
        network, settings = self.network, self.settings
        with torch.no_grad():
            y = batch.reward + batch.discount * network.value(batch.next_obs)[:, 0]
            target_q = self.target_network.action_values(batch.obs, batch.action).amin(1)
        with network.fitting():
            q, advantage = network.action_values(batch.obs, batch.action), target_q - network.value(batch.obs)[:, 0]
            outputs = network.untethered(batch.obs)
        centred = advantage.detach() - advantage.detach().mean()
        spread = (centred.square().mean() + 1e-12).sqrt()  # as the unit of advantages, it makes no reward scale matter
        weights = (settings.greed * centred / spread).exp().clamp(max=MOST_WEIGHT)
        actor_loss = weights / weights.mean() * self.imitation_loss(outputs, batch)
        if network.range is not None and settings.climb:  # as in TD3+BC (Fujimoto and Gu, 2021)
            own_value = self.target_network.action_values(batch.obs, network.range.to_env(outputs)).amin(1)
            taken = network.range.to_units(batch.action)
            scale = (taken - taken.mean(0)).square().mean() / taken.shape[1]
            actor_loss = actor_loss - settings.climb * scale * (own_value - target_q) / spread
        loss = (
            Loss((q - y[:, None]).square().sum(1), value=target_q, error=y - q[:, 0])
            .plus("value_loss", expectile_loss(advantage, settings.expectile))
            .plus("actor_loss", actor_loss)
        )
        if network.range is None or network.tether is None:
            return loss
        with network.fitting():
            return loss.plus("behaviour_loss", network.tether.loss(batch.obs, network.range.to_units(batch.action)))

    @classmethod
    def settings_for_log(cls, variety: Variety) -> dict[str, Any]:
        """Where a state has one logged action, its advantage is only the networks' error."""
        return (
            {"agent.greed": 0.0, "agent.expectile": 0.5}
            if variety.is_narrow
            else {"agent.climb": round(min(MOST_CLIMB, CLIMB_BY_VARIETY * variety.share), 2), "agent.reach": REACH}
        )

    @classmethod
    def conflicts(cls, settings: RunSettings, action_kind: str) -> Iterator[str]:
        for key in ("agent.climb", "agent.reach"):
            if action_kind != "continuous" and key in settings.provenance.overrides:
                yield f"{key} would have no effect: it is for continuous actions. Leave it out."
        yield from super().conflicts(settings, action_kind)

    @classmethod
    def describe(cls, settings: RunSettings) -> list[object]:
        agent = agent_settings(settings, cls.Settings)
        return [*super().describe(settings), f"expectile {agent.expectile:g}", f"greed {agent.greed:g}"]
