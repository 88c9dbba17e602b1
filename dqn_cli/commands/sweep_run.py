"""The run that a sweep's job stands for: started, resumed, or skipped."""

import itertools
import time
from pathlib import Path

from dqn_cli.config.hydra_app import Job
from dqn_cli.config.layers import fixed_settings, resolve
from dqn_cli.core.settings import Flat, Settings
from dqn_cli.run import launch
from dqn_cli.store.checkpoints import Checkpoints
from dqn_cli.store.folders import LOGS, RunFolders
from dqn_cli.study.runs import Run


def run_job(job: Job, name: str, from_file: Flat, swept: tuple[str, ...]) -> tuple[str, float | None]:
    """What was done, and the score. `swept` holds the keys that take several values."""
    launched, number = time.monotonic(), job.number
    settings = resolve(job.composed, from_file)
    sweep = settings.name or name
    earlier = _earlier_run(settings, sweep, number, swept)
    if earlier is None:
        names = (f"{sweep}/{free}" for free in itertools.count(number))
        settings.name = f"{sweep}/{number}"
        score = launch.start(settings, launched, dry_run=False, names=names)
        return f"finished {settings.name}", score
    settings.name, folders = f"{sweep}/{earlier.folders.logs.name}", earlier.folders
    same_limits = (settings.steps, settings.minutes) == (earlier.settings.steps, earlier.settings.minutes)
    if earlier.result and (same_limits or earlier.step >= (settings.steps or float("inf"))):
        print(f"Skipping {settings.name}, which is finished.", flush=True)
        return f"skipped {settings.name}", earlier.result["score"]
    with folders.locked():
        checkpoint = Checkpoints(folders).resume_point()
        return f"resumed and finished {settings.name}", launch.resume(settings, folders, checkpoint, launched, False)


def _earlier_run(settings: Settings, sweep: str, number: int, swept: tuple[str, ...]) -> Run | None:
    """The sweep's run with these settings. Its number differs if the sweep has gained or lost values."""
    configs = Path(LOGS, sweep).glob("*/config.yaml")
    for config in sorted(configs, key=lambda path: path.parent.name != str(number)):
        run = Run(RunFolders.named(f"{sweep}/{config.parent.name}"))
        if _identity(run.settings, swept) == _identity(settings, swept):
            return run
    return None


def _identity(settings: Settings, swept: tuple[str, ...]) -> Flat:
    return fixed_settings(settings, also=swept) | {"name": None}
