"""Epsilon-greedy choice among legal actions."""

from collections.abc import Callable

import numpy as np


def best_legal(scores: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return np.where(mask, scores, -np.inf).argmax(-1)


def epsilon_greedy(
    q_values: Callable[[], np.ndarray], mask: np.ndarray, epsilon: float, rng: np.random.Generator
) -> np.ndarray:
    """Actions [N]. The network is not asked when every env explores."""
    explores = rng.random((len(mask), 1)) < epsilon
    if not explores.any():
        return best_legal(q_values(), mask)
    scores = rng.random(mask.shape)
    return best_legal(scores if explores.all() else np.where(explores, scores, q_values()), mask)
