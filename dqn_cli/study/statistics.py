"""Means with their intervals."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

RESAMPLES = 2000


def mean_interval(values: list[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean; one value has none."""
    if len(values) < 2:
        return None
    half = half_width(np.std(values, ddof=1), len(values))
    return float(np.mean(values) - half), float(np.mean(values) + half)


def half_width(deviation: Any, count: Any) -> Any:
    """Of that interval, for numbers or arrays."""
    return stdtrit(count - 1, 0.975) * deviation / np.sqrt(count)


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis: the mean of what is left when a quarter, rounded down, is cut from each end."""
    count = values.shape[-1]
    return np.sort(values)[..., count // 4 : count - count // 4].mean(-1)


def stratified_interval(games: list[list[float]]) -> tuple[float, float] | None:
    """A 95% percentile bootstrap interval for the interquartile mean, in which each game's runs are drawn again
    on their own (Agarwal et al., 2021). A game with one run would hide its spread, so then there is none."""
    if min(map(len, games)) < 2:
        return None
    rng = np.random.default_rng(0)
    drawn = np.hstack([rng.choice(scores, (RESAMPLES, len(scores))) for scores in games])
    low, high = np.percentile(interquartile_mean(drawn), [2.5, 97.5])
    return float(low), float(high)
