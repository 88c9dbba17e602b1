"""Draws docs/breakout.png from a run: python -m tests.long.breakout_figure NAME"""

import sys

import matplotlib.pyplot as plt
import numpy as np

from tests.helpers import ROOT, series

GAMES = 100
# Dopamine's JAX DQN with Adam (google/dopamine, Apache-2.0): training score over each 250,000 steps, mean of 5 seeds.
PUBLISHED = [1.81, 7.11, 14.19]

if __name__ == "__main__":
    steps, scores = np.array(series(sys.argv[1], "episode/return")).T
    figure, axes = plt.subplots(figsize=(7, 3.6), layout="constrained")
    recent = np.convolve(scores, np.ones(GAMES) / GAMES, "valid")
    axes.plot(steps[GAMES - 1 :] / 1000, recent, label=f"dqn, one seed: mean of the last {GAMES} games")
    edges = 250 * np.arange(len(PUBLISHED) + 1)
    axes.stairs(PUBLISHED, edges, baseline=None, color="0.3", lw=1.5, label="Dopamine, 5 seeds: mean per 250,000 steps")
    axes.set(xlabel="Agent steps (thousands)", ylabel="Training score", title="Breakout-v5", xlim=(0, 750), ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(ROOT / "docs/breakout.png", dpi=110)
