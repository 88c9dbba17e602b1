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
