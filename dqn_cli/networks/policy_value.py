"""A3C's network: a policy, softmax or Gaussian as the action space asks, and the state's value."""

import math

import torch
from torch import Tensor, nn

from dqn_cli.core.compute import Compute
from dqn_cli.core.records import EnvSpec
from dqn_cli.core.settings import NetworkSettings
from dqn_cli.networks.action_range import ActionRange
from dqn_cli.networks.base import Network
from dqn_cli.networks.build import build_layers, split_layers
from dqn_cli.networks.layers import Chain
from dqn_cli.networks.torso import Torso

FIRST_POLICY_SCALE = 0.01  # so that every action starts about as likely
FIRST_SPREAD = 0.5  # of a Gaussian, in half-widths of the range; with more, most draws would be clipped


class PolicyValue(Network):
    """As in Mnih et al. (2016), the two share their hidden layers on images and have their own on vectors."""

    def __init__(self, spec: EnvSpec, settings: NetworkSettings, compute: Compute) -> None:
        super().__init__(spec, compute)
        torso, hidden = split_layers(settings, spec.input_shape)
        self.torso = Torso(torso, spec, settings, compute)
        modules, units = build_layers(hidden, (self.torso.features,), settings)
        self.hidden, self.head, self.value_head = Chain(*modules), nn.Linear(units, spec.actions), nn.Linear(units, 1)
        self.value_layers = Torso(torso + hidden, spec, settings, compute) if spec.family == "vector" else None
        if spec.continuous:
            self.range, self.log_std = (
                ActionRange(spec),
                nn.Parameter(torch.full((spec.actions,), math.log(FIRST_SPREAD))),
            )
        self._finish()
        with torch.no_grad():
            for parameter in self.head.parameters():
                parameter.mul_(FIRST_POLICY_SCALE)

    def forward(self, obs: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, or means in the units of `ActionRange` [B, A]; and values [B]."""
        with self._hidden_precision():
            hidden = self.hidden.forward(self.torso.forward(obs))
            for_value = hidden if self.value_layers is None else self.value_layers.forward(obs)
        policy = self.head.forward(hidden.float())
        if self._spec.continuous:  # past a bound every draw would be clipped alike, and nothing would bring it back
            policy = self.range.squash(policy)
        return policy, self.value_head.forward(for_value.float())[:, 0]

    def scores(self, obs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        policy, _ = self.forward(obs)
        return self.range.to_env(policy) if self._spec.continuous else policy, memory
