"""Putting scores in context."""

import csv
from importlib import resources

import numpy as np
from scipy.special import stdtrit

from dqn_cli.envs.registry import atari_arguments


def mean_interval(values: list[float]) -> tuple[float, float] | None:
    """Student's 95% interval for the mean; one value has none."""
    if len(values) < 2:
        return None
    half = stdtrit(len(values) - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(len(values))
    return float(np.mean(values) - half), float(np.mean(values) + half)


def human_normalized(env_id: str, score: float) -> float | None:
    """0 is random play and 1 the human tester's score; None outside the Atari-57 games."""
    game = atari_arguments(env_id).get("game", "").replace("_", "")
    lines = resources.files("dqn_cli.configs").joinpath("atari_scores.csv").read_text("utf-8").splitlines()
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        if row["game"].lower() == game:
            return (score - float(row["random"])) / (float(row["human"]) - float(row["random"]))
    return None
