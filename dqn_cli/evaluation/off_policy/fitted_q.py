"""Fitted-Q evaluation (Le et al., 2019) with Q linear in fixed features, so that each backup is solved exactly.

It sums undiscounted rewards over a finite horizon. N is rows, D features, K quantities summed, and H the horizon.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dqn_cli.evaluation.off_policy.evidence import LEAST_EFFECTIVE_ROWS, Evidence, Finding, half_width
from dqn_cli.evaluation.off_policy.features import Features, Seen, shown_to
from dqn_cli.policy import Policy

RIDGES = (0.1, 1.0, 10.0)
MOST_TIMES = 100  # steps of the horizon at which the rows' influence is measured


class Rows(NamedTuple):
    """Logged decisions, in float64."""

    features: Tensor  # [N, D], of the state and the logged action
    next_features: Tensor  # [N, D], of the next state and the policy's action there; 0 after an ending
    continues_known: Tensor  # [N], False where the log does not say what followed
    rewards: Tensor  # [N, K]


class Fit(NamedTuple):
    values: Tensor  # [K], each quantity's sum over an episode
    influence: Tensor  # [N], how far the first of them would fall without each row
    start_values: Tensor  # the first of them, from each start
    effective_rows: float  # how many rows of equal weight would give as precise a mean (Kish, 1965)


def fitted_q(rows: Rows, starts: Tensor, running: Tensor, ridge: Tensor) -> Fit:
    """`starts` [S, D] are the features of first states and the policy's actions there. `running` [H] is the chance
    that an episode is not yet cut off at each step. `ridge` [D] is the penalty on each feature's weight."""
    features, known = rows.features, rows.continues_known
    before, after = features[known], rows.next_features[known]
    gram = features.T @ features + ridge.diag()
    to_reward = features @ gram.inverse()
    to_next = before @ (gram - features[~known].T @ features[~known]).inverse()
    reward_weights, backup = to_reward.T @ rows.rewards, to_next.T @ after

    weights = [torch.zeros_like(reward_weights[:, 0])]
    for chance in running.flip(0):  # Q_t = r + Q_{t+1}(s', pi(s')), from the last step to the first
        weights.append(chance * reward_weights[:, 0] + backup @ weights[-1])
    visits = [starts.mean(0)]  # the features that the policy meets at each step, on average
    for _ in running[1:]:
        visits.append(visits[-1] @ backup)
    visited, later = torch.stack(visits), torch.stack(weights[:-1]).flip(0)

    # A row's influence is its residual in each regression, left out of it, times its weight in the result.
    residual = (rows.rewards[:, 0] - features @ reward_weights[:, 0]) / _unleveraged(to_reward, features)
    shares = to_reward @ (running @ visited)
    influence = shares * residual
    stride = -(-len(running) // MOST_TIMES)
    visited_then, later = visited[::stride].T, later[::stride].T
    residuals = (after @ later - before @ (backup @ later)) / _unleveraged(to_next, before)[:, None]
    influence[known] += stride * (to_next @ visited_then * residuals).sum(1)
    effective_rows = float(shares.sum().square() / shares.square().sum())
    return Fit(running @ visited @ reward_weights, influence, starts @ weights[-1], effective_rows)


def _unleveraged(solved: Tensor, features: Tensor) -> Tensor:
    return (1 - (solved * features).sum(1)).clamp(min=0.1)


def by_fitted_q(
    evidence: Evidence, policy: Policy, features: Features, here: Seen, tried: Tensor, progress: Callable[[], None]
) -> Finding:
    """With the smallest ridge whose result does not hang on a few rows."""
    log, rows, goes_on = evidence.log, evidence.rows, evidence.goes_on
    logged = features(here, torch.from_numpy(log.action[rows]))
    following = torch.zeros_like(logged)
    if goes_on.any():
        after = shown_to(policy, log, rows[goes_on], progress, following=True)
        following[goes_on] = features(after, after.action)
    reward, first = torch.from_numpy(log.reward[rows]).double(), shown_to(policy, log, evidence.starts, progress)
    summed = torch.stack([reward, tried, torch.ones_like(reward)], 1)
    known = Rows(logged, following, torch.from_numpy(evidence.ended | goes_on), summed)
    starts, running = features(first, first.action), torch.from_numpy(evidence.running)
    for size in RIDGES:
        ridge = torch.full_like(starts[0], size)
        ridge[0] = 1e-9  # the constant is free
        if (fit := fitted_q(known, starts, running, ridge)).effective_rows >= LEAST_EFFECTIVE_ROWS:
            break
    mean, tried_steps, steps = fit.values.tolist()
    # From how much each episode moves the result, and from the spread over first states.
    variance = np.square(np.bincount(evidence.episode, fit.influence.numpy())).sum()
    variance += float(fit.start_values.var()) / len(starts)
    half = half_width(variance, len(np.unique(evidence.episode)))
    return Finding("fitted-Q", mean, half, steps, tried_steps / (steps or 1), fit.effective_rows)
