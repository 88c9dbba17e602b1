"""Scoring a policy during a run that has no env."""

from collections.abc import Callable

import torch

from dqn_cli.evaluation.base import Evaluation, Evaluator
from dqn_cli.evaluation.off_policy.estimate import Estimate, Estimator
from dqn_cli.policy import Policy
from dqn_cli.store.policy_file import PolicyFile


class OffPolicyEvaluator(Evaluator):
    def __init__(self, estimator: Estimator, device: torch.device) -> None:
        self._estimator, self._device = estimator, device
        self.latest: Estimate | None = None

    def evaluate(self, saved: PolicyFile, progress: Callable[[], None]) -> Evaluation:
        found = self.latest = self._estimator.estimate(Policy(saved, self._device), progress)
        low, high = found.interval or (None, None)
        info = {"estimate_low": low, "estimate_high": high, "support": found.support, "logged_mean": found.logged_mean}
        return Evaluation(found.mean, {name: value for name, value in info.items() if value is not None})
