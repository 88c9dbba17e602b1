"""Failing in the first seconds: a throwaway copy of the run does everything that the real one will do later."""

import copy
import math
import tempfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from dqn_cli.agents.recurrent import sequence_steps
from dqn_cli.core.compute import Compute
from dqn_cli.core.errors import NotFinite, UserError
from dqn_cli.core.graphs import WARM_UP_CALLS
from dqn_cli.core.records import EnvSpec
from dqn_cli.core.settings import ROLLOUT_KINDS, Settings
from dqn_cli.networks import make_network
from dqn_cli.policy import Policy
from dqn_cli.run.evaluate import evaluate, record_clip
from dqn_cli.run.resources import available_memory, free_disk, size_text
from dqn_cli.run.trainer import Trainer
from dqn_cli.store.checkpoints import Checkpoints
from dqn_cli.store.folders import RunFolders

SAMPLED_FRAMES = 200  # to learn how well an env's frames compress
BUSIER_SCREENS = 1.3  # later screens of a game often compress less well than its first
USABLE_SHARE = 0.9  # of the free memory and disk
COPIES_OF_WEIGHTS = 5  # online, target, gradients and two optimiser averages


@dataclass(frozen=True)
class Findings:
    parameters: int
    max_steps: int | None
    transition_bytes: float  # in the replay; 0 without one


def preflight(settings: Settings, spec: EnvSpec, compute: Compute, run: RunFolders) -> Findings:
    with torch.device("meta"):  # sizes only: a network that is too large must not be allocated
        parameters = sum(map(torch.numel, make_network(settings, spec, compute).parameters()))
    _check_working_memory(settings, spec, parameters)
    try:
        max_steps, transition_bytes = _rehearse(settings, compute)
    except torch.OutOfMemoryError:
        raise UserError(f"{compute.device} ran out of memory. Lower agent.batch_size or env.count.") from None
    findings = Findings(parameters, max_steps, transition_bytes)
    _check_room(settings, findings, run)
    return findings


def _rehearse(real: Settings, compute: Compute) -> tuple[int | None, float]:
    """Act, update, sync, evaluate, save and load, with the real shapes on the real device."""
    settings, count = copy.deepcopy(real), real.env.count
    agent = settings.agent
    updates = WARM_UP_CALLS + 2 if compute.graphs else 2
    if agent.kind == "a3c":  # one worker's part, in this process
        steps = agent.rollout + 1
    elif agent.kind in ROLLOUT_KINDS:
        agent.rollout, agent.epochs = math.ceil(agent.batch_size / count), updates
        steps = agent.rollout + 1
    else:
        idle = math.ceil(SAMPLED_FRAMES / count) if real.replay.compress else 1
        idle = max(idle, sequence_steps(agent) if real.network.memory else 0)
        steps = idle + updates
        agent.learn_start, agent.train_every, agent.updates = idle * count, count, 1
        agent.actor_every = 1
        agent.target_every = min(agent.target_every, count)
        settings.replay.capacity = steps * count
    agent.epsilon.start = agent.epsilon.end = 0
    settings.eval.clip_steps = min(settings.eval.clip_steps, 2)
    agent.lr = 0  # divergence is the run's to report, with its step
    with closing(Trainer(settings, compute)) as trainer, tempfile.TemporaryDirectory(prefix="dqn-") as folder:
        trainer.health.silence()
        try:
            for _ in range(steps):
                trainer.step()
            if settings.eval.every:
                policy = Policy(trainer.policy_file(), compute.device)
                evaluate(policy, 1, settings.seed, max_steps=2)
                record_clip(policy, lambda *_: None)
        except NotFinite as error:
            raise NotFinite(f"The start-up rehearsal stopped at step {trainer.agent.steps + 1}: {error}.") from None
        checkpoints = Checkpoints(RunFolders(Path(folder), Path(folder)))
        settings.checkpoint.replay = True
        trainer.save(checkpoints, {})
        checkpoint = checkpoints.newest_good()
        assert checkpoint is not None
        trainer.restore(checkpoints, checkpoint)
        replay = trainer.agent.replay
        margin = BUSIER_SCREENS if real.replay.compress else 1
        return trainer.envs.max_steps, 0 if replay is None else margin * replay.bytes_per_transition()


def _check_working_memory(settings: Settings, spec: EnvSpec, parameters: int) -> None:
    agent, room = settings.agent, USABLE_SHARE * available_memory()
    inputs = math.prod(spec.input_shape)
    rollout_steps = agent.rollout * settings.env.count if agent.kind in ROLLOUT_KINDS else 0
    batch = agent.batch_size * (sequence_steps(agent) if settings.network.memory else 1)
    if agent.kind == "a3c":
        batch = rollout_steps
    needs = {
        f"A network of {parameters:,} parameters": (4 * COPIES_OF_WEIGHTS * parameters, "network.layers or env.size"),
        "A batch": (4 * 4 * batch * inputs, "agent.batch_size, env.history or env.size"),
        "A rollout": (rollout_steps * inputs * np.dtype(spec.dtype).itemsize, "agent.rollout or env.count"),
    }
    for what, (size, keys) in needs.items():
        if size > room:
            raise UserError(
                f"{what} needs {size_text(size)} of memory, and {size_text(room)} is available. Reduce {keys}."
            )


def _check_room(settings: Settings, findings: Findings, run: RunFolders) -> None:
    capacity, each, checkpoint = settings.replay.capacity, findings.transition_bytes, settings.checkpoint
    free_disk(run.logs)
    on_disk = sum(path.stat().st_size for path in run.checkpoints.glob("**/*.pt"))  # a resumed run replaces these
    disk = USABLE_SHARE * free_disk(run.checkpoints) + on_disk
    weights = 4 * findings.parameters
    saves = (checkpoint.keep + 1) * (COPIES_OF_WEIGHTS - 1) * weights + weights
    if saves > disk:
        raise UserError(
            f"checkpoint.keep={checkpoint.keep} needs {size_text(saves)} of disk, and {size_text(disk)} is free. "
            "Free some space, or keep fewer."
        )
    # The older checkpoints' rows stay on disk after the replay has dropped them.
    overhang = min(capacity, checkpoint.every or capacity) * checkpoint.keep / capacity
    limits = [("memory", USABLE_SHARE * available_memory() - COPIES_OF_WEIGHTS * weights, each, "")]
    if checkpoint.replay:
        limits.append(("disk", disk - saves, each * (1 + overhang), ", or set checkpoint.replay=false"))
    for what, room, cost, alternative in limits:
        if each and capacity * cost > room:
            worst = each * (1 + checkpoint.keep)
            fits = min(max(0, space) / (each if kind == "memory" else worst) for kind, space, *_ in limits)
            raise UserError(
                f"replay.capacity={capacity} needs {size_text(capacity * cost)} of {what} when full, and "
                f"{size_text(room)} is available. A new run fits with replay.capacity={_round_down(fits)}{alternative}."
            )


def _round_down(number: float) -> int:
    """To one significant figure, with some slack, since free space changes from one moment to the next."""
    unit = 10 ** math.floor(math.log10(max(0.9 * number, 1)))
    return int(0.9 * number // unit * unit)
