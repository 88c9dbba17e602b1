"""Refusing a run that would not fit the machine's memory or disk, and suggesting settings that would."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from dqn_cli.core.errors import UserError
from dqn_cli.core.machine import available_memory, free_disk, size_text
from dqn_cli.core.records import EnvSpec
from dqn_cli.learning.algorithm import algorithm_of, network_outline
from dqn_cli.run.preflight.pace import Pace
from dqn_cli.settings.schema import Settings
from dqn_cli.store.folders import RunFolders

USABLE_SHARE = 0.9  # of the free memory and disk
COPIES_OF_WEIGHTS = 6  # at most: online, target, the policy's average, gradients and two optimiser averages
COPIES_OF_ACTIVATIONS = 2  # those kept for the backward pass, and their gradients


@dataclass(frozen=True)
class Findings:
    """What the checks at start-up measured, for the plan to print."""

    parameters: int
    max_steps: int | None
    transition_bytes: float  # in the replay; 0 without one
    unsaved: list[str]  # what a user's agent, network or env keeps and a checkpoint cannot hold
    pace: Pace


def check_working_memory(settings: Settings, spec: EnvSpec) -> int:
    """Refuse a network, batch or rollout that would not fit in memory. Returns the number of parameters."""
    network = network_outline(settings, spec)
    parameters, available = sum(map(torch.numel, network.parameters())), USABLE_SHARE * available_memory()
    inputs, held = spec.input_size, algorithm_of(settings).observations_held(settings)
    needs = {
        f"A network of {parameters:,} parameters": (4 * COPIES_OF_WEIGHTS * parameters, "network.layers or env.size"),
        "A batch": (4 * 4 * held.batch * inputs, f"{held.batch_setting}, env.history or env.size"),
        "A batch's pass through the network": (
            4 * COPIES_OF_ACTIVATIONS * held.batch * _units(network),
            f"{held.batch_setting} or network.layers",
        ),
        "A rollout": (held.rollout * inputs * np.dtype(spec.dtype).itemsize, "agent.rollout or env.count"),
    }
    for what, (size, keys) in needs.items():
        if size > available:
            raise UserError(
                f"{what} needs {size_text(size)} of memory, and {size_text(available)} is available. Reduce {keys}."
            )
    return parameters


def _units(network: torch.nn.Module) -> int:
    """A floor on the activations of one input: a convolution has its channels at every position."""
    return sum(len(weight) for name, weight in network.named_parameters() if "bias" in name)


def check_storage(settings: Settings, findings: Findings, run: RunFolders) -> None:
    """Refuse a run whose checkpoints or full replay would not fit the disk or the memory."""
    capacity, per_transition, checkpoint = settings.replay.capacity, findings.transition_bytes, settings.checkpoint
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
    kept_longer = min(capacity, checkpoint.every or capacity) * checkpoint.keep / capacity
    limits = [("memory", USABLE_SHARE * available_memory() - COPIES_OF_WEIGHTS * weights, per_transition, "")]
    if checkpoint.replay:
        limits.append(("disk", disk - saves, per_transition * (1 + kept_longer), ", or set checkpoint.replay=false"))
    for what, available, cost, alternative in limits:
        if per_transition and capacity * cost > available:
            worst = per_transition * (1 + checkpoint.keep)
            fits = min(max(0, space) / (per_transition if kind == "memory" else worst) for kind, space, *_ in limits)
            raise UserError(
                f"replay.capacity={capacity} needs {size_text(capacity * cost)} of {what} when full, and "
                f"{size_text(available)} is available. "
                f"A new run fits with replay.capacity={_round_down(fits)}{alternative}."
            )


def _round_down(number: float) -> int:
    """To one significant figure, with some slack, since free space changes from one moment to the next."""
    unit = 10 ** math.floor(math.log10(max(0.9 * number, 1)))
    return int(0.9 * number // unit * unit)
