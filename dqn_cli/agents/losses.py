"""Targets and losses as pure functions. Losses are left unreduced, [B], so that replay can weight them.

`discount` is gamma ** n, or 0 where the bootstrap ended.
"""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


def td_loss(value: Tensor, target: Tensor, huber_delta: float | None) -> Tensor:
    """Huber loss (Mnih et al., 2015), or the squared error if there is no delta."""
    if huber_delta is None:
        return F.mse_loss(value, target, reduction="none")
    return F.huber_loss(value, target, reduction="none", delta=huber_delta)


def project(probabilities: Tensor, support: Tensor, reward: Tensor, discount: Tensor) -> Tensor:
    """C51's target (Bellemare et al., 2017): probabilities [B, K] moved by the Bellman step, back on `support` [K]."""
    moved = (reward[:, None] + discount[:, None] * support).clamp(support[0], support[-1])
    distance = (moved[:, :, None] - support).abs_()
    share = distance.div_(support[0] - support[1]).add_(1).clamp_(min=0)
    return torch.bmm(probabilities[:, None], share).squeeze(1)


def quantile_loss(quantiles: Tensor, fractions: Tensor, targets: Tensor, delta: float) -> Tensor:
    """Quantile Huber loss (Dabney et al., 2018), summed over `quantiles` [B, K] and averaged over `targets` [B, J].

    The K x J pairs are never formed. Once the targets are sorted, those in each of the loss's four pieces
    (linear and quadratic, below and above a quantile) are a contiguous run, and prefix sums give their totals.
    """
    with torch.no_grad():
        # Sums of squares cancel badly in fp32 when delta is small; Apple's GPUs have nothing wider.
        wide = torch.float32 if targets.device.type == "mps" else torch.float64
        centre = targets.mean(1, keepdim=True)
        q = (quantiles - centre).to(wide)
        ordered = F.pad((targets - centre).to(wide).sort(1).values, (1, 0))
        edges = torch.searchsorted(ordered[:, 1:].contiguous(), torch.cat([q - delta, q, q + delta], 1))
        edges = torch.cat([edges, torch.full_like(edges[:, : q.shape[1]], targets.shape[1])], 1)
        # Count, sum and sum of squares of the targets in each piece: [B, 4, K].
        count, total, squares = (
            F.pad(prefix.view(len(q), 4, -1), (0, 0, 1, 0)).diff(dim=1)
            for prefix in (edges, ordered.cumsum(1).gather(1, edges), ordered.square().cumsum(1).gather(1, edges))
        )
        q = q[:, None]
        errors = total - count * q
        quadratic = (squares - q * (total + errors)) / (2 * delta)
        linear = errors.abs() - count * (delta / 2)
        below, above = (1 - fractions) / targets.shape[1], fractions / targets.shape[1]
        loss = below * (linear[:, 0] + quadratic[:, 1]) + above * (quadratic[:, 2] + linear[:, 3])
        slope = below * (count[:, 0] - errors[:, 1] / delta) - above * (count[:, 3] + errors[:, 2] / delta)
    return (loss.float() + slope.float() * (quantiles - quantiles.detach())).sum(1)


def greedy_action(q: Tensor, mask: Tensor | None, groups: tuple[int, ...] = ()) -> Tensor:
    """The best legal output [B], or the best of each group [B, G]."""
    q = q if mask is None else q.masked_fill(~mask, -torch.inf)
    if not groups:
        return q.argmax(1)
    return torch.stack([q[:, end - size : end].argmax(1) + (end - size) for size, end in _spans(groups)], 1)


def pick(outputs: Tensor, action: Tensor) -> Tensor:
    """[B, K] from [B, A, K]. A grouped action is worth the mean of its choices (Seyde et al., 2023)."""
    chosen = outputs.gather(1, action.view(len(action), -1, 1).expand(-1, -1, outputs.shape[2]))
    return chosen.squeeze(1) if action.ndim == 1 else chosen.mean(1)


def _spans(groups: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    return zip(groups, itertools.accumulate(groups), strict=True)


def soft_policy(q: Tensor, mask: Tensor | None, temperature: float) -> tuple[Tensor, Tensor]:
    """The softmax policy over legal actions, and `temperature` times its log (0 where illegal). Both are [B, A]."""
    log_policy = ((q if mask is None else q.masked_fill(~mask, -torch.inf)) / temperature).log_softmax(1)
    return log_policy.exp(), temperature * (log_policy if mask is None else log_policy.masked_fill(~mask, 0))


def lambda_returns(
    reward: np.ndarray, discount: np.ndarray, next_value: np.ndarray, ended: np.ndarray, trace_lambda: float
) -> np.ndarray:
    """Peng's Q(lambda) targets, as in PQN (Gallici et al., 2025). All are [T, N]; no trace crosses an episode's end."""
    returns = np.empty_like(reward)
    following = next_value[-1]
    for t in reversed(range(len(reward))):
        mixed = next_value[t] + trace_lambda * ~ended[t] * (following - next_value[t])
        following = returns[t] = reward[t] + discount[t] * mixed
    return returns
