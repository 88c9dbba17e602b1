"""`dqn tune`'s winner beside the defaults, on seeds that the search never saw: `make tuning ARGS="catch"`."""

import json
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean

import dqn_cli
from benchmarks.runs import DQN
from dqn_cli.core.console import stdout_to_stderr
from dqn_cli.core.tables import score_text
from dqn_cli.evaluation.intervals import mean_interval

PRESS = "env=benchmarks.scores.offline_tasks:Press-v0"  # which has no preset
TASKS = {  # the settings, and how many trials
    "catch": ("env=Catch-v0 steps=6000", 24),
    "frozen-lake": ("env=FrozenLake-v1 steps=40000", 24),
    "cartpole": ("env=CartPole-v1 agent=pqn steps=10000", 12),
    "press": (f"{PRESS} steps=4000", 20),
    "press-pqn": (f"{PRESS} agent=pqn steps=8000", 20),
    "acrobot": ("env=Acrobot-v1 agent=pqn steps=20000", 20),
    "pendulum": ("env=Pendulum-v1 agent=td3 steps=4000", 20),
}
SEEDS, EPISODES = range(501, 511), 50


def score(name, seed, *settings, config=None):
    """Of the last policy, on episodes that no evaluation during training played."""
    with stdout_to_stderr():
        run = dqn_cli.train(*settings, f"name={name}/{seed}", f"seed={seed}", "eval.every=0", config=config)
    return dqn_cli.evaluate(run, EPISODES, 1000 + seed)["mean"]


def compare(task):
    typed, trials = TASKS[task]
    name, settings = f"tuning-{time.strftime('%m%d-%H%M%S')}/{task}", typed.split()
    subprocess.run([*DQN, "tune", *settings, f"name={name}/search", "--trials", str(trials)], check=True)
    best = Path("logs", name, "search", "best.yaml")
    defaults = [score(f"{name}/defaults", seed, *settings) for seed in SEEDS]
    winner = [score(f"{name}/winner", seed, config=best) for seed in SEEDS]
    gains = [won - default for won, default in zip(winner, defaults, strict=True)]
    low, high = map(score_text, mean_interval(gains) or (gains[0], gains[0]))
    print(json.dumps({"task": task, "defaults": defaults, "winner": winner}))
    means = " | ".join(score_text(fmean(each)) for each in (defaults, winner, gains))
    print(f"| `{typed}` | {trials} | {means} ({low} to {high}) |", flush=True)


if __name__ == "__main__":
    for task in sys.argv[1:] or TASKS:
        compare(task)
