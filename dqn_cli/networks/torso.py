"""From stacks of frames, as the replay holds them, to a vector of features."""

from itertools import takewhile

import torch
from torch import Tensor

from dqn_cli.core.compute import Compute
from dqn_cli.core.records import EnvSpec
from dqn_cli.core.settings import NetworkSettings
from dqn_cli.networks.build import build_layers
from dqn_cli.networks.layer_string import Piece
from dqn_cli.networks.layers import Chain
from dqn_cli.networks.priors import FrameDifference, Standardize
from dqn_cli.networks.sparse import convolve_changes


class Torso(Chain):
    def __init__(self, pieces: list[Piece], spec: EnvSpec, settings: NetworkSettings, compute: Compute) -> None:
        modules, features = build_layers(pieces, spec.input_shape, settings, history=spec.history)
        super().__init__(*modules)
        self.features, self._scale, self._compute = features, spec.scale, compute
        self._interleaves = compute.layout == "nhwc" and spec.family != "vector"
        # These are quicker on whole planes, so the channels are interleaved after them.
        self._planar = len(list(takewhile(lambda layer: isinstance(layer, FrameDifference | Standardize), modules)))

    def forward(self, obs: Tensor) -> Tensor:
        x, applied = obs.flatten(1, 2), 0
        if self._compute.sparse:
            x, applied = convolve_changes(self.layers, x, self._scale)
        if not applied:
            if self._interleaves and not self._planar:
                x = _interleaved(x)
            x = x.float() if self._scale == 1 else x.to(torch.float32, copy=True).mul_(self._scale)
            for layer in self.layers[: self._planar]:
                x = layer.forward(x)
            if self._interleaves and self._planar:
                x = _interleaved(x)
        for layer in self.layers[applied or self._planar :]:
            x = layer.forward(x)
        return x


def _interleaved(x: Tensor) -> Tensor:
    return torch.stack(x.unbind(1), -1).permute(0, 3, 1, 2)  # quicker than a change of memory format
