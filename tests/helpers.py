"""Shared by the tests, the benchmark and the long runs."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

from dqn_cli.config.layers import settings_from
from dqn_cli.core.records import EnvSpec, Step
from dqn_cli.run.launch import survey
from dqn_cli.run.trainer import Trainer
from dqn_cli.store.folders import RunFolders

ROOT = Path(__file__).parent.parent
DQN = [sys.executable, "-m", "dqn_cli"]


def settings_for(overrides):
    return settings_from(shlex.split(overrides))


def trainer_for(overrides):
    settings = settings_for(overrides)
    return Trainer(settings, survey(settings)[1])


def start_dqn(arguments, cwd=".", **options):
    """The command in a process of its own, which can import the toy envs."""
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
    return subprocess.Popen([*DQN, *shlex.split(arguments)], cwd=cwd, env={**os.environ, "PYTHONPATH": path}, **options)


def metrics(name, root="."):
    return [json.loads(line) for line in Path(root, "logs", name, "metrics.jsonl").read_text().splitlines()]


def series(name, tag, root="."):
    return [(row["step"], row[tag]) for row in metrics(name, root) if tag in row]


def comparable(value):
    """Plain data that is equal only where every bit is."""
    if isinstance(value, torch.Tensor | np.ndarray):
        return tuple(value.shape), np.asarray(value).tobytes()
    if isinstance(value, dict):
        return {key: comparable(inner) for key, inner in value.items()}
    return [comparable(inner) for inner in value] if isinstance(value, list | tuple) else value


def outcome(name, root="."):
    """All that a run leaves behind, apart from timings and how its replay is cut into files."""
    run = RunFolders.named(name, Path(root))
    policy, state = (torch.load(run.step_folders()[0] / file, weights_only=True) for file in ("policy.pt", "state.pt"))
    curves = [
        {tag: value for tag, value in row.items() if tag != "seconds" and not tag.startswith("perf/")}
        for row in metrics(name, root)
    ]
    kept = {key: state[key] for key in ("step", "agent", "envs", "tally", "replay", "generators")}
    return comparable({"weights": policy["weights"], **kept, "curves": curves})


def differences(first, second):
    return [key for key in first if first[key] != second[key]]


def vector_spec(features=1, history=1, actions=2, masked=False):
    encoding = {"family": "vector", "shape": (features,), "dtype": "float32", "scale": 1.0}
    return EnvSpec.of(encoding, history, [str(action) for action in range(actions)], 0, "info" if masked else None)


def one_step(frame, reward=0.0, terminated=False, truncated=False, final=0.0):
    """A step of one env whose frame is one number."""
    step = Step.first(np.full((1, 1, 1), frame, np.float32), np.ones((1, 2), bool))
    return step._replace(
        reward=np.array([float(reward)]),
        terminated=np.array([terminated]),
        truncated=np.array([truncated]),
        final_obs=np.full((1, 1, 1), final, np.float32),
    )


# A CartPole run of a second or so in which every schedule moves, the ring wraps and the target syncs.
TINY = (
    "network.layers=16N-relu agent.learn_start=100 agent.batch_size=8 agent.target_every=70 agent.epsilon.steps=500 "
    "agent.lr_end_scale=0 agent.lr_steps=1000 replay.capacity=300 log.every=100 eval.every=0 checkpoint.every=200 "
    "env.count=1 agent.train_every=4"
)
