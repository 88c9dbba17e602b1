"""A policy's return, estimated from logged episodes that it was not trained on. See docs/logged/offline.md."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from dqn_cli.core.tables import score_text
from dqn_cli.data.logged.dataset import Dataset
from dqn_cli.data.logged.held_out import LEAST_EPISODES
from dqn_cli.evaluation.off_policy.evidence import LEAST_EFFECTIVE_ROWS, Evidence, Finding
from dqn_cli.evaluation.off_policy.features import Features, Seen, shown_to
from dqn_cli.evaluation.off_policy.fitted_q import by_fitted_q
from dqn_cli.evaluation.off_policy.simulation import Simulator, can_simulate
from dqn_cli.evaluation.off_policy.support import Neighbours
from dqn_cli.policy import Policy

LEAST_HELD_OUT, LEAST_SUPPORT = 3, 0.9


@dataclass(frozen=True)
class Estimate:
    logged_mean: float  # over the whole log
    episodes: int  # that it rests on
    horizon: int  # the most steps that it counts
    support: float | None = None  # the share of the policy's decisions that the log has tried
    mean: float | None = None
    interval: tuple[float, float] | None = None
    method: str | None = None
    reason: str | None = None  # why there is no mean

    def __str__(self) -> str:
        logged = f"The log earned {score_text(self.logged_mean)} per episode."
        if self.mean is None or self.interval is None:
            return f"No estimate: {self.reason}. {logged}"
        low, high = map(score_text, self.interval)
        return (
            f"Estimated return {score_text(self.mean)}, 95% interval {low} to {high}. {logged}\n"
            f"It is an estimate ({self.method}), for up to {self.horizon:,} steps, from {self.episodes:,} episodes "
            f"that the policy was not trained on. They support {self.support:.0%} of its decisions."
        )


class Estimator:
    def __init__(self, log: Dataset, unseen: Dataset) -> None:
        """`unseen` is the part of `log` that the policies were not trained on."""
        self._evidence = Evidence(log, unseen)
        self._simulator: Simulator | None = None  # fitted once, when it is first needed

    def estimate(self, policy: Policy, progress: Callable[[], None] = lambda: None) -> Estimate:
        evidence, log = self._evidence, self._evidence.log
        result = Estimate(float(log.returns.mean()), evidence.episodes, len(evidence.running))
        if evidence.episodes < LEAST_HELD_OUT:
            return replace(
                result,
                reason=f"it needs {LEAST_HELD_OUT} episodes that the policy was not trained on, and has "
                f"{evidence.episodes}. A run holds out data.held_out of a log of {LEAST_EPISODES} or more episodes",
            )
        here, features, neighbours = self._compared_with_log(policy, progress)
        tried = neighbours.tried(here).double()
        support = float(tried.mean())  # among the log's states
        if support < LEAST_SUPPORT:
            return replace(result, support=support, reason=_too_little(support))

        found = by_fitted_q(evidence, policy, features, here, tried, progress)
        if can_simulate(evidence):
            played = self._play(policy, neighbours, progress)
            found = played if self._doubt(found) else found if self._doubt(played) else reconciled(found, played)
        result = replace(result, support=float(np.clip(found.support, 0, support)))
        if reason := self._doubt(found):
            return replace(result, reason=reason)
        interval = (found.mean - found.half_width, found.mean + found.half_width)
        return replace(result, mean=found.mean, interval=interval, method=found.method)

    def simulate(self, policy: Policy, progress: Callable[[], None] = lambda: None) -> Finding | None:
        """What the model alone makes of a policy, however doubtful. None where the log allows no model."""
        if self._evidence.episodes < LEAST_HELD_OUT or not can_simulate(self._evidence):
            return None
        return self._play(policy, self._compared_with_log(policy, progress)[2], progress)

    def _compared_with_log(self, policy: Policy, progress: Callable[[], None]) -> tuple[Seen, Features, Neighbours]:
        log, rows = self._evidence.log, self._evidence.rows
        here, action = shown_to(policy, log, rows, progress), torch.from_numpy(log.action[rows])
        features = Features(log.spec, here, action)
        return here, features, Neighbours(features, here, action, log.spec.continuous)

    def _play(self, policy: Policy, neighbours: Neighbours, progress: Callable[[], None]) -> Finding:
        self._simulator = self._simulator or Simulator(self._evidence, progress)
        return self._simulator.play(policy, neighbours, progress)

    def _doubt(self, found: Finding) -> str | None:
        """Why it is not to be given, if it is not."""
        if not found.effective_rows >= LEAST_EFFECTIVE_ROWS:
            return f"the states that this policy would reach have under {LEAST_EFFECTIVE_ROWS} rows' worth of the log"
        if found.support < LEAST_SUPPORT:
            return _too_little(max(0, found.support))
        # With some slack: can an episode last that long, and can the log's rewards add up to that?
        rewards, steps = self._evidence.log.reward, found.steps
        lowest, highest = float(rewards.min()) * steps, float(rewards.max()) * steps
        below, above = (0.1 * abs(each) + 0.005 * (highest - lowest) + 1e-9 for each in (lowest, highest))
        is_possible = (
            0.5 < steps < 1.25 * self._evidence.running.sum() and lowest - below <= found.mean <= highest + above
        )
        if not is_possible:
            return "the policy strays so far from the log that the fit gives impossible values"
        returns = self._evidence.log.returns
        if not found.half_width <= max(np.ptp(returns), np.abs(returns).max()):
            return "the log says so little of this policy that the interval would be wider than its own returns"
        return None


def _too_little(support: float) -> str:
    return (
        f"the log has tried only {support:.0%} of what this policy would do, and an estimate needs {LEAST_SUPPORT:.0%}"
    )


def reconciled(fitted: Finding, played: Finding) -> Finding:
    """The model's, unless it is much the vaguer. If their intervals do not meet, one is wrong: it takes in both."""
    apart = abs(fitted.mean - played.mean)
    if apart > fitted.half_width + played.half_width:
        return played._replace(half_width=apart + fitted.half_width)
    return played if played.half_width <= 2 * fitted.half_width else fitted
