"""DDPG's networks. The actor and each critic are built from the same layer string, and share nothing."""

import torch
from torch import Tensor, nn

from dqn_cli.core.compute import Compute
from dqn_cli.core.records import EnvSpec
from dqn_cli.core.settings import NetworkSettings
from dqn_cli.networks.action_range import ActionRange
from dqn_cli.networks.base import Network, trainable
from dqn_cli.networks.build import build_layers, split_layers
from dqn_cli.networks.layer_string import Piece
from dqn_cli.networks.layers import Chain
from dqn_cli.networks.torso import Torso

FIRST_OUTPUTS = 3e-3  # last layers start this small, as in the paper, so that tanh is far from saturated


class Critic(nn.Module):
    """The action joins a vector at the input, and an image at the first dense layer."""

    def __init__(self, pieces: list[Piece], spec: EnvSpec, settings: NetworkSettings, compute: Compute) -> None:
        super().__init__()
        first_dense = next((at for at, piece in enumerate(pieces) if piece.kind == "dense"), len(pieces))
        join = 0 if spec.family == "vector" else first_dense
        self.torso = Torso(pieces[:join], spec, settings, compute)
        modules, units = build_layers(pieces[join:], (self.torso.features + spec.actions,), settings)
        self.hidden, self.head = Chain(*modules), nn.Linear(units, 1)


class ActorCritic(Network):
    """Actions are in the units of `ActionRange`, except in `scores`."""

    def __init__(self, spec: EnvSpec, settings: NetworkSettings, critics: int, compute: Compute) -> None:
        super().__init__(spec, compute)
        torso, hidden = split_layers(settings, spec.input_shape)
        self.range = ActionRange(spec)
        self.torso = Torso(torso, spec, settings, compute)
        modules, units = build_layers(hidden, (self.torso.features,), settings)
        self.hidden, self.head = Chain(*modules), nn.Linear(units, spec.actions)
        made = [Critic(torso + hidden, spec, settings, compute) for _ in range(critics)]
        self.critics = nn.ModuleList(made)
        self._critics = [(critic.torso, critic.hidden, critic.head) for critic in made]  # quicker to look up
        self._finish()
        for parameter in trainable(self.head):
            nn.init.uniform_(parameter, -FIRST_OUTPUTS, FIRST_OUTPUTS)

    def act(self, obs: Tensor) -> Tensor:
        with self._hidden_precision():
            hidden = self.hidden.forward(self.torso.forward(obs))
        return self.range.squash(self.head.forward(hidden.float()))

    def values(self, obs: Tensor, action: Tensor, critics: int | None = None) -> Tensor:
        """[B, critics], by all of them or the first few."""
        values = []
        for torso, layers, head in self._critics[:critics]:
            with self._hidden_precision():
                hidden = layers.forward(torch.cat([torso.forward(obs), action], 1))
            values.append(head.forward(hidden.float()))
        return torch.cat(values, 1) if len(values) > 1 else values[0]

    def scores(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        return self.range.to_env(self.act(obs)), memory

    def trained_parameters(self) -> list[Tensor]:
        return trainable(self.critics)

    def actor_parameters(self) -> list[Tensor]:
        return trainable(self.torso, self.hidden, self.head)
