"""`make race`: minutes to the human score with `agent=fast`, against stock DQN's on the same machine.

Arguments are settings for every run, such as env.sticky=0. `env=` and `seed=` choose some of the races, and
`minutes=` is how long a run may try.
"""

import itertools
import json
import math
import statistics
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
from matplotlib.figure import Figure

from benchmarks.runs import metrics, start_dqn
from benchmarks.timing.contestants import Remote, Theirs
from benchmarks.timing.speed import SB3_ATARI, WARM_UP
from dqn_cli.config.layers import new_settings
from dqn_cli.settings.schema import learning_settings
from dqn_cli.store.folders import RunFolders
from dqn_cli.study.figure import COLOURS
from dqn_cli.study.published import random_and_human

# The steps that the published DQN takes to the human score, and how many times sooner `fast` aims to get there.
GAMES = {"Breakout-v5": (1_400_000, 120), "Pong-v5": (4_500_000, 80)}
LAST_GAMES = 20
LEAST_STOCK_SPEED = 20  # steps/s; two idle cores of a first-generation EPYC make about 50


def stock_steps_per_second(env):
    with closing(Remote(Theirs, f"ALE/{env}", **SB3_ATARI)) as remote:
        remote.ask("train", WARM_UP + 64)
        speed = remote.steps_per_second(1000)
    if speed < LEAST_STOCK_SPEED:
        sys.exit(f"Stable-Baselines3 made only {speed:.0f} steps/s, which would flatter `fast`. Use a quiet machine.")
    return speed


def usual_tuning(env):
    """The settings of a run that is given no length. The time limit is not to make this a long one."""
    usual, long = (learning_settings(new_settings([f"env={env}", "agent=fast", *each])) for each in ([], ["steps=1e9"]))
    return {key: value for key, value in usual.items() if value != long[key] and "." in key}


def time_to_human(env, settings, name):
    """Seconds since the launch, by this process's clock, and the step. Both are infinite if the run ends first."""
    launched, log, scores, read = time.monotonic(), RunFolders.named(name).metrics, [], 0
    process = start_dqn(f"train env={env} agent=fast {settings} name={name}", stdout=subprocess.DEVNULL, stderr=None)
    try:
        while process.poll() is None:
            time.sleep(1)
            lines = log.read_text().split("\n")[:-1] if log.exists() else []
            for row in map(json.loads, lines[read:]):
                scores += [row["episode/return"]] if "episode/return" in row else []
                if len(scores) >= LAST_GAMES and statistics.fmean(scores[-LAST_GAMES:]) >= random_and_human(env)[1]:
                    return time.monotonic() - launched, row["step"]
            read = len(lines)
        assert process.returncode == 0
        return math.inf, math.inf
    finally:
        process.terminate()
        process.wait()


def race(env, seeds, settings, minutes, folder):
    steps, goal = GAMES[env]
    speeds, results = [stock_steps_per_second(env)], []
    for seed in seeds:
        results.append(time_to_human(env, f"{settings} seed={seed}", f"{folder}/{env}-{seed}"))
        speeds.append(stock_steps_per_second(env))
    speed = statistics.median(speeds)
    ratio = steps / speed / statistics.median(seconds for seconds, _ in results)
    ours = ", ".join(
        f"{seconds / 60:.1f} ({step:,})" if step < math.inf else "not reached" for seconds, step in results
    )
    sooner = f"{ratio:.1f}" if ratio else f"under {steps / speed / 60 / minutes:.1f}"  # most runs missed the score
    print(f"| {env} | {steps / speed / 60:,.0f} at {speed:.0f} steps/s | {ours} | {sooner} | {goal} |", flush=True)
    return ratio >= goal


def draw(envs, seeds, folder):
    """Each run's own curve, of the measure that ends it. An interval over three runs would hide them."""
    figure = Figure(figsize=(5 * len(envs), 3.2), layout="constrained")
    for axes, env in zip(figure.subplots(1, len(envs), squeeze=False)[0], envs, strict=True):
        for seed, colour in zip(seeds, itertools.cycle(COLOURS)):
            games = [row for row in metrics(f"{folder}/{env}-{seed}") if "episode/return" in row]
            means = np.convolve([row["episode/return"] for row in games], np.full(LAST_GAMES, 1 / LAST_GAMES), "valid")
            axes.plot([row["seconds"] / 60 for row in games[-len(means) :]], means, color=colour, label=f"Seed {seed}")
        axes.axhline(random_and_human(env)[1], color="0.35", linestyle="--", lw=1, label="Human")
        axes.set(title=env, xlabel="Wall time (minutes)", ylabel=f"Mean of the last {LAST_GAMES} games", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].legend(frameon=False, loc="lower right")
    figure.savefig(f"logs/{folder}/race.png", dpi=150)


if __name__ == "__main__":
    given = {"env": ",".join(GAMES), "seed": "1,2,3", "minutes": "45"} | dict(
        text.split("=", 1) for text in sys.argv[1:]
    )
    envs, seeds, folder = given.pop("env").split(","), given.pop("seed").split(","), time.strftime("race-%m%d-%H%M%S")
    print("| Game | Stock DQN, minutes | `fast`, minutes (steps) | Times sooner | Goal |\n|---|---|---|---|---|")
    typed = {env: " ".join(f"{key}={value}" for key, value in (usual_tuning(env) | given).items()) for env in envs}
    met = [race(env, seeds, typed[env], float(given["minutes"]), folder) for env in envs]
    draw(envs, seeds, folder)
    sys.exit(not all(met))
