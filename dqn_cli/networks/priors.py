"""Layers with no weights that make what matters in a game's picture easier to learn."""

import math

import torch
from torch import Tensor, nn


class FrameDifference(nn.Module):
    """Each frame of a stack but the newest becomes its difference from the next, which leaves only what moves."""

    def __init__(self, frame_channels: int) -> None:
        super().__init__()
        self._channels = frame_channels

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x[:, : -self._channels] - x[:, self._channels :], x[:, -self._channels :]], 1)


class Standardize(nn.Module):
    """Each input, pixel by pixel, in standard deviations from its own running mean.

    That removes a game's background, and makes a small ball as plain as a wall of bricks.
    """

    SAMPLES = 4  # of each batch; the averages are long, so these are enough
    LEAST_MOMENTUM = 1e-3
    LEAST_DEVIATION = 0.03  # or the first change in a still pixel would be magnified without limit
    LIMIT = 5.0
    mean: Tensor
    variance: Tensor
    batches: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        if self.training:
            self._see(x[: self.SAMPLES].detach().float())
        scale = (self.variance + self.LEAST_DEVIATION**2).rsqrt()
        return (x - self.mean).mul_(scale).clamp_(-self.LIMIT, self.LIMIT)

    def _see(self, x: Tensor) -> None:
        share = self.batches.add_(1).reciprocal().clamp(min=self.LEAST_MOMENTUM)
        before = x - self.mean
        self.mean += share * before.mean(0)
        self.variance.lerp_((before * (x - self.mean)).mean(0), share)


class SmoothPool(nn.Module):
    """Each channel's lowest spatial frequencies, as a vector, with the higher of them weakened.

    What a dense layer then learns about one position also holds for those nearby. After a flattened image it
    would have to learn each on its own.
    """

    waves: Tensor

    def __init__(self, height: int, width: int, count: int) -> None:
        super().__init__()
        frequency = torch.arange(count)[:, None]
        down, across = (torch.cos(math.pi * frequency * (torch.arange(side) + 0.5) / side) for side in (height, width))
        gain = 3 / (height * width * (1 + frequency**2 + frequency.T**2)).sqrt()
        self.register_buffer("waves", torch.kron(down, across) * gain.view(-1, 1), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return (self.waves @ x.movedim(1, -1).flatten(1, 2)).flatten(1)
