"""How many steps a new Atari run is expected to make. It is a rule, so that the machine's load never sets a result."""

import torch

from dqn_cli.config.keys import Layer
from dqn_cli.core.machine import usable_cores
from dqn_cli.device.compute import cpu_has_bf16
from dqn_cli.settings.schema import MOST_STEPS, Settings

# For each core and minute, a little under what a Zen 3 and a Zen 5 make. Having bf16 only marks a processor as recent.
OLDER_CORE_STEPS, RECENT_CORE_STEPS = 30_000, 80_000
MOST_CPU_CORES = 3  # beyond these, a learner on the CPU is what the emulators wait for


def planned_steps(asked: Settings, given: Layer) -> int:
    """The lower of the limits that were `given`, or 0 if there is none."""
    limits = [asked.steps] if asked.steps and "steps" in given else []
    if asked.minutes:
        has_gpu = torch.cuda.is_available() if asked.device == "auto" else asked.device.startswith("cuda")
        cores = usable_cores() if has_gpu else min(usable_cores(), MOST_CPU_CORES)
        per_core = RECENT_CORE_STEPS if cpu_has_bf16() else OLDER_CORE_STEPS
        limits.append(min(int(asked.minutes * cores * per_core), MOST_STEPS))
    return min(limits, default=0)
