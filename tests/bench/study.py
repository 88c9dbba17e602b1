"""How long a study takes: a sweep on joblib against one in turn, and a plot of many runs."""

import json
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import yaml

from dqn_cli.core.settings import Settings
from tests.helpers import start_dqn

RUNS, ROWS = 300, 20_000


def seconds_for(arguments, folder):
    began, process = time.perf_counter(), start_dqn(arguments, cwd=folder)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    return time.perf_counter() - began


def joblib():
    sweep = "train -m env=CartPole-v1 seed=1,2,3,4"
    with tempfile.TemporaryDirectory() as folder:
        in_turn, together = (seconds_for(f"{sweep} {launcher}", folder) for launcher in ("", "hydra/launcher=joblib"))
    print(f"\n4 CartPole jobs: {in_turn:.0f} s in turn, {together:.0f} s on joblib: {in_turn / together:.2f} times")


def plot():
    scores = np.random.default_rng(0).normal(np.arange(ROWS) / 100, 30).tolist()
    rows = "".join(
        json.dumps({"step": 50 * row, "seconds": row / 8, "episode/return": score, "episode/length": 50}) + "\n"
        for row, score in enumerate(scores, 1)
    )
    with tempfile.TemporaryDirectory() as folder:
        for number in range(RUNS):
            settings, run = Settings(seed=number, steps=50 * ROWS), Path(folder, "logs", str(number))
            settings.env.id, settings.agent.n_step = f"Game{number % 10}-v0", number // 50 + 1
            run.mkdir(parents=True)
            (run / "config.yaml").write_text(yaml.safe_dump(asdict(settings)))
            (run / "metrics.jsonl").write_text(rows)
        print(f"\n`dqn plot` of {RUNS} runs of {ROWS:,} rows: {seconds_for('plot logs --out all.png', folder):.1f} s")
