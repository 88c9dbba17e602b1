"""One job of a sweep, in whatever process or machine the launcher gives it."""

import itertools
import multiprocessing
import os
import signal
import sys
import time
import traceback
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dqn_cli.config.hydra_app import Job, key_of
from dqn_cli.config.layers import RESUMABLE, resolve
from dqn_cli.core.errors import DqnError, Stopped, print_error
from dqn_cli.core.settings import Flat, Settings, flatten
from dqn_cli.run import launch
from dqn_cli.store.checkpoints import Checkpoints
from dqn_cli.store.folders import LOGS, RunFolders
from dqn_cli.study.runs import Run

FAILED = "FAILED"


@dataclass(frozen=True)
class Sweep:
    """All that a job needs besides its config. Launchers pickle it."""

    name: str
    root: Path  # the working folder
    from_file: Flat
    swept: tuple[str, ...]  # the overrides' keys that take several values
    plugins: set[str]

    @property
    def log(self) -> Path:
        return self.root / LOGS / self.name / "sweep.log"

    @property
    def stop_marker(self) -> Path:
        """While it exists, no job starts."""
        return self.log.with_name(".stopping")

    def __call__(self, job: Job) -> float | None:
        """Returns the evaluation score, for a sweeper to tune."""
        self.log.parent.mkdir(parents=True, exist_ok=True)
        os.chdir(self.root)
        if "joblib" in self.plugins:  # its own start method does not exist in the children of A3C or of an env
            multiprocessing.set_start_method("spawn", force=True)
        label = " ".join([f"job {job.number}", *(text for text in job.overrides if key_of(text) in self.swept)])
        while not self.stop_marker.exists():
            try:
                outcome, score = self._run(job.composed, job.number)
            except Stopped as stop:
                if "submitit" in self.plugins and stop.exit_code == 128 + signal.SIGTERM:
                    continue  # saved; Slurm follows it with the signal that requeues, or with a kill
                self._note(f"stopped {label}")
                if "joblib" not in self.plugins:
                    raise
                self.stop_marker.touch()  # raising would have joblib kill the other jobs as they save
            except Exception as error:
                self._report(error, label)
                raise
            else:
                self._note(f"{outcome}, {label}" + ("" if score is None else f", score {score:.6g}"))
                return score
        return None

    def _run(self, composed: dict[str, Any], number: int) -> tuple[str, float | None]:
        launched = time.monotonic()
        settings = resolve(composed, self.from_file)
        sweep = settings.name or self.name
        earlier = self._earlier_run(settings, sweep, number)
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
            return f"resumed and finished {settings.name}", launch.resume(
                settings, folders, checkpoint, launched, False
            )

    def _earlier_run(self, settings: Settings, sweep: str, number: int) -> Run | None:
        """The sweep's run with these settings. Its number differs if the sweep has gained or lost values."""
        configs = Path(LOGS, sweep).glob("*/config.yaml")
        for config in sorted(configs, key=lambda path: path.parent.name != str(number)):
            run = Run(RunFolders.named(f"{sweep}/{config.parent.name}"))
            if self._identity(run.settings) == self._identity(settings):
                return run
        return None

    def _identity(self, settings: Settings) -> Flat:
        flat = flatten(asdict(settings))
        return {
            key: flat[key] for key in flat if key != "name" and (key in self.swept or not key.startswith(RESUMABLE))
        }

    def _report(self, error: Exception, label: str) -> None:
        self._note(f"{FAILED} {label}: {error}")
        print(f"{FAILED} {label}", file=sys.stderr)
        if isinstance(error, DqnError | OSError):
            print_error(error)
        else:
            traceback.print_exception(error)

    def _note(self, line: str) -> None:
        with self.log.open("a", encoding="utf-8") as file:
            file.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {' '.join(line.split())}\n")
