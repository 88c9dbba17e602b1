"""The logged rows that an estimate rests on, and what is known of them whatever the policy."""

from typing import NamedTuple

import numpy as np

from dqn_cli.data.logged.dataset import UNKNOWN, Dataset

MOST_ROWS, MOST_STARTS = 30_000, 5_000
LEAST_EFFECTIVE_ROWS = 25


class Evidence:
    def __init__(self, log: Dataset, unseen: Dataset) -> None:
        """`unseen` is the part of `log` that the policy was not trained on."""
        self.log, self.episodes, self.running = log, unseen.episodes, still_running(log)
        rng = np.random.default_rng(0)
        chosen = rng.permutation(len(unseen))[:MOST_ROWS]
        self.rows, self.episode = unseen.rows[chosen], np.repeat(np.arange(unseen.episodes), unseen.lengths)[chosen]
        self.starts = rng.permutation(log.starts)[:MOST_STARTS]
        # An ending at the last step that counts may be a time limit, and says nothing of the earlier ones.
        self.ended = log.terminated[self.rows] & (self.rows - unseen.starts[self.episode] + 1 < len(self.running))
        self.goes_on = ~log.terminated[self.rows] & (log.following[self.rows] != UNKNOWN)


class Finding(NamedTuple):
    """What one method makes of a policy."""

    method: str
    mean: float
    half_width: float  # of its 95% interval
    steps: float  # in an episode, on average
    support: float  # the share of those steps that the log has tried
    effective_rows: float  # how many rows of equal weight would give as precise a mean (Kish, 1965)


def still_running(log: Dataset) -> np.ndarray:
    """[longest episode]: the chance that an episode is not yet cut off at each step (Kaplan and Meier, 1958)."""
    lengths, longest = log.lengths, int(log.lengths.max())
    stopped, cut = (np.bincount(each, minlength=longest + 1)[:longest] for each in (lengths, lengths[log.cut_off]))
    return np.cumprod(1 - cut / (log.episodes - stopped.cumsum() + stopped))


def half_width(variance: float, samples: int) -> float:
    """Of a 95% interval, where the variance was measured on that many samples."""
    from scipy.special import stdtrit  # late: every run imports this module

    return float(stdtrit(max(1, samples - 1), 0.975) * np.sqrt(variance))
