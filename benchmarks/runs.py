"""Starting runs and reading what they leave. The tests use these too."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from dqn_cli.config.layers import new_settings
from dqn_cli.config.search_path import SearchPath
from dqn_cli.envs.make import make_envs
from dqn_cli.run.preflight.paths import paths_for
from dqn_cli.run.trainer import Trainer
from dqn_cli.store.folders import RunFolders

ROOT = Path(__file__).parent.parent
DQN = [sys.executable, "-m", "dqn_cli"]


def choices(group):
    """Without the agents that need a log."""
    return [each for each in SearchPath().choices(group) if each not in ("cql", "iql", "bc")]


def settings_for(overrides):
    return new_settings(shlex.split(overrides))


def trainer_for(overrides, users_code=False):
    """On the CPU, unless the overrides name a device."""
    settings = settings_for(f"device=cpu {overrides}")
    with closing(make_envs(replace(settings.env, count=1), 0)) as env:
        compute = replace(paths_for(settings, env.spec, users_code)[0], env_workers=settings.env.workers or 0)
    return Trainer(settings, compute)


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


CONTINUOUS = ("ddpg", "td3", "naf", "sac", "fast_sac")
BRIEF = (
    "agent.batch_size=16 agent.lr_end_scale=0.5 agent.lr_steps=150 "
    "log.every=20 eval.every=60 eval.episodes=1 eval.max_steps=5 device=cpu"
)


def brief(agent):
    """Settings with which a preset does all its kinds of work within 150 steps."""
    replay = "agent.learn_start=30 agent.train_every=6 replay.capacity=64 agent.target_every=25"
    own = {"pqn": "agent.rollout=9", "sarsa": "agent.rollout=9", "drqn": f"{replay} agent.sequence=4 agent.burn_in=2"}
    own["fast_sac"] = f"{replay} agent.action_entropy_steps=150"
    return f"agent={agent} {BRIEF} {own.get(agent, replay)}" + " agent.epsilon.steps=100" * (
        agent not in (*CONTINUOUS, "bootstrapped")
    )


def fixed_beta(settings):
    """So that a run which is extended has the schedule of one that was not."""
    prioritized = "prioritized=true" in settings or (
        bool(re.search("rainbow|apex", settings)) and "prioritized=false" not in settings
    )
    return settings + " replay.beta_steps=150" * prioritized
