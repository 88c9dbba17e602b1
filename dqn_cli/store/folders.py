"""Naming, locking and finding the two folders of a run."""

import itertools
import os
import re
import shlex
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from dqn_cli.core.errors import UserError, suggest

LOGS, CHECKPOINTS = "logs", "checkpoints"
METRICS = "metrics.jsonl"
LONGEST_NAME = 100
LOCK_PATIENCE = 0.2  # seconds; `is_running` holds a free lock for a moment
_ILLEGAL_ON_WINDOWS = re.compile(r'[<>:"/\\|?*\x00-\x1f]|[. ]$|^$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.IGNORECASE)


@dataclass(frozen=True)
class RunFolders:
    logs: Path
    checkpoints: Path

    @classmethod
    def named(cls, name: str, root: Path = Path()) -> "RunFolders":
        return cls(root / LOGS / name, root / CHECKPOINTS / name)

    @classmethod
    def holding(cls, folder: Path) -> "RunFolders":
        """Pair either of a run's folders with the other."""
        folder = Path(os.path.abspath(folder))
        for parent in folder.parents:
            if parent.name in (LOGS, CHECKPOINTS):
                root = Path() if parent.parent == Path.cwd() else parent.parent
                run = cls.named(str(folder.relative_to(parent)), root)
                if folder == run.checkpoints.absolute() or not cls(folder, folder).step_folders():
                    return run
        return cls(folder, folder)  # checkpoints that were moved out on their own keep their logs beside them

    @property
    def metrics(self) -> Path:
        return self.logs / METRICS

    @property
    def result(self) -> Path:
        """There only while the run's last launch is one that finished."""
        return self.logs / "result.json"

    @property
    def config(self) -> Path:
        return self.logs / "config.yaml"

    @property
    def best(self) -> Path:
        return self.checkpoints / "best.pt"

    def step_folders(self) -> list[Path]:
        """Newest first."""
        found = [path for path in self.checkpoints.glob("step-*") if _is_step_folder(path)]
        return sorted(found, key=lambda path: int(path.name.removeprefix("step-")), reverse=True)

    def exists(self) -> bool:
        return self.config.exists() or self.best.exists() or bool(self.step_folders())

    def as_argument(self) -> str:
        """What finds this run when pasted into a shell."""
        path = str(self.checkpoints)
        return subprocess.list2cmdline([path]) if os.name == "nt" else shlex.quote(path)

    def is_running(self) -> bool:
        path = self.checkpoints / ".lock"
        try:
            with FileLock(path, timeout=0) if path.exists() else nullcontext():
                return False
        except Timeout:
            return True

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The operating system holds the lock, so a killed run leaves none behind."""
        self.checkpoints.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.checkpoints / ".lock")
        try:
            lock.acquire(timeout=LOCK_PATIENCE)
        except Timeout:
            raise UserError(f"Another process is running {self.checkpoints}. Stop it first, or wait.") from None
        try:
            yield
        finally:
            lock.release()


def check_spelling(name: str) -> None:
    if len(name.encode()) > LONGEST_NAME or any(_ILLEGAL_ON_WINDOWS.search(part) for part in name.split("/")):
        raise UserError(
            f"name={name!r} is not a folder name on every system. Use at most {LONGEST_NAME} bytes, none of "
            '<>:"\\|?*, no dot or space at the end, and no device name such as CON.'
        )


def check_new_name(name: str) -> None:
    check_spelling(name)
    run = RunFolders.named(name)
    if run.exists():
        raise UserError(f"name={name} is taken. Choose another, or continue it: dqn train --resume {run.as_argument()}")


def default_names(env_id: str, agent: str) -> Iterator[str]:
    env, agent = (re.sub(r"[^\w-]", "_", re.split("[:/]", text)[-1], flags=re.ASCII) for text in (env_id, agent))
    stem = f"{env[:24]}-{agent[:20]}-{time.strftime('%m%d-%H%M%S')}"
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))


@contextmanager
def claimed(names: Iterator[str]) -> Iterator[str]:
    """Lock the first of `names` that no run has."""
    for name in names:
        check_spelling(name)
        with ExitStack() as stack:
            try:
                stack.enter_context(RunFolders.named(name).locked())
                check_new_name(name)
            except UserError as error:
                refusal = error
                continue
            yield name
            return
    raise refusal


def find_run(text: str | None) -> tuple[RunFolders, Path | None]:
    """The run that a name or path means, and the step folder or file within it if one was named.

    With no text, the run that saved most recently.
    """
    if not text:
        saved = list(Path(CHECKPOINTS).glob("**/step-*/policy.pt"))
        if not saved:
            raise UserError(f"There is no run under {Path(CHECKPOINTS).resolve()}. Train one, or give a path.")
        return RunFolders.holding(max(saved, key=lambda path: path.stat().st_mtime_ns).parent.parent), None
    path = Path(text).expanduser()
    for candidate in (path, Path(CHECKPOINTS) / path):
        if candidate.is_file() and candidate.suffix == ".pt":
            folder = candidate.absolute().parent
            return RunFolders.holding(folder.parent if _is_step_folder(folder) else folder), candidate
        if candidate.is_dir() and (_is_step_folder(candidate.absolute()) or (candidate / "policy.pt").exists()):
            return RunFolders.holding(candidate.absolute().parent), candidate
        if (run := RunFolders.holding(candidate)).exists():
            return run, None
    known = (str(found.parent.relative_to(LOGS)) for found in Path(LOGS).glob("**/config.yaml"))
    raise UserError(
        f"No run or checkpoint at '{text}'.{suggest(path.name, known)} "
        "Give a run's name, its folder under logs/ or checkpoints/, a step folder or a .pt file."
    )


def _is_step_folder(path: Path) -> bool:
    return re.fullmatch(r"step-[0-9]+", path.name) is not None
