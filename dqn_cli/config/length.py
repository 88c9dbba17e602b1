"""How many steps a new Atari run is expected to make. It is a rule, so that the machine's load never sets a result."""

import torch

from dqn_cli.config.keys import Layer
from dqn_cli.core.machine import usable_cores
from dqn_cli.settings.schema import MOST_STEPS, Settings

STEPS_PER_CORE_MINUTE = 30_000
MOST_CPU_CORES = 3  # beyond these, a learner on the CPU is what the emulators wait for


def planned_steps(asked: Settings, given: Layer) -> int:
    """The lower of the limits that were `given`, or 0 if there is none."""
    limits = [asked.steps] if asked.steps and "steps" in given else []
    if asked.minutes:
        has_gpu = torch.cuda.is_available() if asked.device == "auto" else asked.device.startswith("cuda")
        cores = usable_cores() if has_gpu else min(usable_cores(), MOST_CPU_CORES)
        limits.append(min(int(asked.minutes * cores * STEPS_PER_CORE_MINUTE), MOST_STEPS))
    return min(limits, default=0)
