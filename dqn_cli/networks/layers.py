"""Layers that torch does not have."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Chain(nn.Sequential):
    """Skips torch's dispatch and hooks, which cost a small network more than its sums."""

    def __init__(self, *layers: nn.Module) -> None:
        super().__init__(*layers)
        self.layers = list(layers)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer.forward(x)
        return x


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over the channels at each position of an image, as PQN has it."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


class BatchNorm(nn.Module):
    """Over the channels of vectors or images. A batch of one vector has no variance, so it takes the running one."""

    MOMENTUM = 0.1
    # Larger than torch's, or a unit that is rarely active would be magnified 300 times when it is.
    EPSILON = 1e-3
    running_mean: Tensor
    running_var: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(channels)), nn.Parameter(torch.zeros(channels))
        self.register_buffer("running_mean", torch.zeros(channels))
        self.register_buffer("running_var", torch.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        by_batch = self.training and x.numel() > x.shape[1]
        return F.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, by_batch, self.MOMENTUM, self.EPSILON
        )


class ScaledTanh(nn.Module):
    """LeCun's (1998), which maps 1 to 1."""

    def forward(self, x: Tensor) -> Tensor:
        return 1.7159 * torch.tanh(x * (2 / 3))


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


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class NoisyLinear(nn.Linear):
    """Factorised Gaussian noise on the weights (Fortunato et al., 2018), drawn afresh at each call in training mode."""

    def __init__(self, inputs: int, outputs: int, noise: float) -> None:
        super().__init__(inputs, outputs)
        sigma = noise / math.sqrt(inputs)
        self.weight_sigma = nn.Parameter(torch.full_like(self.weight, sigma))
        self.bias_sigma = nn.Parameter(torch.full_like(self.bias, sigma))

    def forward(self, x: Tensor) -> Tensor:
        mean = super().forward(x)
        if not self.training:
            return mean
        normal = torch.randn(self.in_features + self.out_features, device=x.device)
        noise_in, noise_out = normal.abs().sqrt().copysign(normal).split([self.in_features, self.out_features])
        # Scaling the inputs and outputs equals perturbing the weights, without building a second weight matrix.
        return torch.addcmul(mean, F.linear(x * noise_in, self.weight_sigma, self.bias_sigma), noise_out)


class QuantileEmbedding(nn.Module):
    """IQN's cosine features of quantile fractions (Dabney et al., 2018): [B, K] to [B, K, features]."""

    COSINES = 64
    frequencies: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.linear = nn.Linear(self.COSINES, features)
        self.register_buffer("frequencies", math.pi * torch.arange(self.COSINES), persistent=False)

    def forward(self, fractions: Tensor) -> Tensor:
        return self.linear(torch.cos(fractions[..., None] * self.frequencies)).relu()
