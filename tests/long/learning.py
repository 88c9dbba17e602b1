"""Learning runs with the shipped settings, printed as Markdown rows. Name groups to run only those.

A run that is already there is resumed or reused, so this can be stopped and started again.
"""

import contextlib
import io
import json
import re
import statistics
import sys
from pathlib import Path

import gymnasium
import numpy as np

import dqn_cli
from dqn_cli.cli import main
from tests.helpers import series

SEEDS = range(1, 6)
EPISODES = 30
CARTPOLE_AGENTS = (
    "double",
    "dqn_2013",
    "dqn_2015",
    "c51",
    "qrdqn",
    "iqn",
    "munchausen",
    "rainbow",
    "rainbow_efficient",
    "pqn",
)


def trained(overrides, seed):
    name = (
        "learning/"
        + re.sub(
            r"[^\w.-]+", "_", f"{overrides} {seed}".replace("env=", "").replace("agent.", "").replace("network.", "")
        )[-90:]
    )
    exists = Path("logs", name, "config.yaml").exists()
    with contextlib.redirect_stdout(sys.stderr):
        code = main(
            ["train", "--resume", name]
            if exists
            else ["train", *overrides.split(), f"seed={seed}", f"name={name}", "eval.every=0"]
        )
    assert code == 0
    return name


def final_score(name, episodes=EPISODES):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main(["eval", "--checkpoint", name, "--episodes", str(episodes), "--json"])
    return json.loads(printed.getvalue())["mean"]


def many_episodes(name):
    return final_score(name, 1000)


def last_hundred_games(name, until=np.inf):
    return statistics.fmean([score for step, score in series(name, "episode/return") if step <= until][-100:])


def last_hundred_games_by_200k(name):
    return last_hundred_games(name, 200_000)


def frozen_lake_error(name, gamma=0.99):
    """Minus the largest gap between the best Q value and value iteration's, over the states the policy reaches."""
    table = gymnasium.make("FrozenLake-v1").unwrapped.P
    values = np.zeros(len(table))
    for _ in range(2000):
        for state, actions in table.items():
            values[state] = max(
                sum(p * (reward + gamma * values[to] * (not done)) for p, to, reward, done in outcomes)
                for outcomes in actions.values()
            )
    policy, visited = dqn_cli.load_policy(name), [0]
    for state in visited:
        visited += {to for _, to, _, done in table[state][policy.act(state)] if not done} - set(visited)
    return -max(abs(policy.q_values(state).max() - values[state]) for state in visited)


# Overrides, the measure, its goal, the seeds, and how many of them may miss it.
GROUPS = {
    "classic": [
        ("env=CartPole-v1", final_score, 475, SEEDS, 0),
        ("env=Acrobot-v1", final_score, -100, SEEDS, 0),
        ("env=FrozenLake-v1", frozen_lake_error, -0.05, [1], 0),
        ("env=MountainCar-v0", final_score, -110, [1], 0),
        ("env=Taxi-v4", many_episodes, 7, [1], 0),
    ],
    "agents": [(f"env=CartPole-v1 agent={agent}", final_score, 475, SEEDS, 1) for agent in CARTPOLE_AGENTS],
    "breakout": [
        ("env=Breakout-v5 steps=500000 agent.epsilon.steps=100000", last_hundred_games_by_200k, 3.5, [0], 0),
        ("env=Breakout-v5 steps=500000 agent.epsilon.steps=100000", last_hundred_games, 7, [0], 0),
    ],
}


def check(overrides, measure, goal, seeds, may_miss):
    results = [measure(trained(overrides, seed)) for seed in seeds]
    passed = sum(result < goal for result in results) <= may_miss
    shown = ", ".join(f"{result:.4g}" for result in results)
    print(f"| `{overrides}` | {measure.__name__} | {goal} | {shown} | {'ok' if passed else 'MISSED'} |", flush=True)
    return passed


if __name__ == "__main__":
    verdicts = [check(*row) for group in sys.argv[1:] or GROUPS for row in GROUPS[group]]
    sys.exit(not all(verdicts))
