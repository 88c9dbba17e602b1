"""The one Q network: a torso, then one stream, or two if dueling. K is the number of atoms or quantiles, or 1."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial

import torch
from torch import Tensor, nn

from dqn_cli.core.compute import Compute
from dqn_cli.core.records import EnvSpec
from dqn_cli.core.settings import NetworkSettings, OutputSettings
from dqn_cli.networks.build import MakeLinear, build_layers, split_layers
from dqn_cli.networks.layers import NoisyLinear, QuantileEmbedding
from dqn_cli.networks.sparse import convolve_changes

IQN_ACTING_QUANTILES = 32


def duel(value: Tensor, advantage: Tensor) -> Tensor:
    """Wang et al. (2016): value is [B, 1, ...] and advantage [B, A, ...]."""
    return value + advantage - advantage.mean(1, keepdim=True)


def midpoints(count: int, device: torch.device) -> Tensor:
    """The fractions at the middle of `count` equal shares of probability."""
    return (torch.arange(count, device=device) + 0.5) / count


class QNetwork(nn.Module):
    support: Tensor

    def __init__(self, spec: EnvSpec, settings: NetworkSettings, output: OutputSettings, compute: Compute) -> None:
        super().__init__()
        self.distribution, self._spec, self._compute = output.distribution, spec, compute
        torso, hidden = split_layers(settings, spec.input_shape)
        modules, features = build_layers(torso, spec.input_shape, settings)
        self.torso = nn.Sequential(*modules)
        self.embedding = QuantileEmbedding(features) if output.distribution == "iqn" else None
        self._per_action = output.atoms if output.distribution in ("c51", "qr") else 1
        linear: MakeLinear = partial(NoisyLinear, noise=output.noise) if output.noisy else nn.Linear
        self.hidden, self.heads = nn.ModuleList(), nn.ModuleList()
        for rows in (spec.actions, 1) if output.dueling else (spec.actions,):
            modules, units = build_layers(hidden, (features,), settings, linear)
            self.hidden.append(nn.Sequential(*modules))
            self.heads.append(linear(units, rows * self._per_action))
        self.register_buffer("support", torch.linspace(output.v_min, output.v_max, output.atoms), persistent=False)
        if spec.large_images:
            self.apply(_glorot)
        # Plain lists, whose layers `_through` runs: for a small network, torch's containers cost more than its sums.
        self._torso = list(self.torso)
        self._streams = [(list(stream.children()), head) for stream, head in zip(self.hidden, self.heads, strict=True)]

    def placed(self) -> "QNetwork":
        """Move to the device and the memory format."""
        return self.to(self._compute.device, memory_format=self._compute.memory_format)  # type: ignore[call-overload]

    def forward(self, obs: Tensor, fractions: Tensor | None = None) -> Tensor:
        """[B, A, K] values, quantiles or logits for stacks [B, H, *frame]. IQN takes `fractions` [B, K]."""
        with self._hidden_precision():
            features = self._features(obs.flatten(1, 2))
            if self.embedding is not None:
                if fractions is None:
                    fractions = midpoints(IQN_ACTING_QUANTILES, obs.device)[None]
                features = (features[:, None] * self.embedding(fractions)).flatten(0, 1)
            hidden = [_through(layers, features) for layers, _ in self._streams]
        # The last layer stays in fp32: bf16 cannot tell nearby action values apart.
        batch = obs.shape[0]
        streams = [
            self._by_action(head.forward(x.float()), batch) for (_, head), x in zip(self._streams, hidden, strict=True)
        ]
        return duel(streams[1], streams[0]) if len(streams) == 2 else streams[0]

    def expectation(self, outputs: Tensor) -> Tensor:
        """Q values [..., A] of outputs [..., A, K]."""
        if self.distribution == "scalar":
            return outputs.squeeze(-1)
        return outputs.softmax(-1) @ self.support if self.distribution == "c51" else outputs.mean(-1)

    @torch.no_grad()
    def q_values(self, obs: Tensor) -> Tensor:
        return self.expectation(self(obs))

    def _hidden_precision(self) -> AbstractContextManager[object]:
        if self._compute.precision == "fp32":
            return nullcontext()
        return torch.autocast(self._compute.device.type, torch.bfloat16, cache_enabled=False)

    def _features(self, x: Tensor) -> Tensor:
        applied = 0
        if self._compute.sparse:
            x, applied = convolve_changes(self._torso, x, self._spec.scale)
        if not applied:
            if x.ndim == 4 and self._compute.layout == "nhwc":
                x = torch.stack(x.unbind(1), -1).permute(0, 3, 1, 2)  # quicker than a change of memory format
            x = x.float() if self._spec.scale == 1 else x.to(torch.float32, copy=True).mul_(self._spec.scale)
        return _through(self._torso[applied:], x)

    def _by_action(self, flat: Tensor, batch: int) -> Tensor:
        if self.distribution != "iqn":
            return flat.view(batch, -1, self._per_action)
        return flat.view(batch, -1, flat.shape[1]).transpose(1, 2)


def _through(layers: list[nn.Module], x: Tensor) -> Tensor:
    for layer in layers:
        x = layer.forward(x)
    return x


def _glorot(module: nn.Module) -> None:
    """torch's own scale is smaller, and gives gradients that the large Adam epsilon of most presets would swamp."""
    if type(module) in (nn.Conv2d, nn.Linear):
        assert isinstance(module, nn.Conv2d | nn.Linear) and module.bias is not None
        nn.init.xavier_uniform_(module.weight)
        nn.init.zeros_(module.bias)
