"""Choosing actions: epsilon-greedy among the legal ones, or at random from a continuous range."""

from collections.abc import Callable

import numpy as np

from dqn_cli.core.records import EnvSpec


def best_legal(scores: np.ndarray, mask: np.ndarray, groups: tuple[int, ...] = ()) -> np.ndarray:
    """The best output along the last axis, or the best of each group."""
    scores = np.where(mask, scores, -np.inf)
    if not groups:
        return scores.argmax(-1)
    starts = np.cumsum([0, *groups[:-1]])
    return np.stack([part.argmax(-1) for part in np.split(scores, starts[1:], -1)], -1) + starts


def epsilon_greedy(
    q_values: Callable[[], np.ndarray],
    mask: np.ndarray,
    epsilon: float,
    rng: np.random.Generator,
    groups: tuple[int, ...] = (),
) -> np.ndarray:
    """An action for each of N envs. The network is not asked when every env explores."""
    explores = rng.random((len(mask), 1)) < epsilon
    if not explores.any():
        return best_legal(q_values(), mask, groups)
    scores = rng.random(mask.shape)
    return best_legal(scores if explores.all() else np.where(explores, scores, q_values()), mask, groups)


def random_continuous(spec: EnvSpec, count: int, rng: np.random.Generator) -> np.ndarray:
    """Uniform between two bounds; otherwise normal, around the value nearest to 0."""
    low, high, bounded = (np.array(spec.action_space[key]) for key in ("low", "high", "bounded"))
    shape = (count, spec.actions)
    normal = np.clip(np.clip(0, low, high) + rng.normal(size=shape), low, high)
    return np.where(bounded, rng.uniform(low, high, shape), normal).astype(np.float32)
