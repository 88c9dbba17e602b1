"""A run as its logs tell it. The checkpoints need not be there."""

from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from pathlib import Path

import numpy as np
import orjson
import yaml

from dqn_cli.core.errors import UserError
from dqn_cli.core.settings import Settings, settings_from
from dqn_cli.store.folders import LOGS, RunFolders, find_run

TAIL_BYTES = 1 << 13  # holds the last whole line


@dataclass(frozen=True)
class Series:
    steps: np.ndarray
    seconds: np.ndarray
    values: np.ndarray


class Run:
    def __init__(self, folders: RunFolders) -> None:
        self.folders = folders
        try:
            saved = yaml.load(folders.config.read_bytes(), yaml.CSafeLoader)
            self.settings: Settings = settings_from(saved)
        except (yaml.YAMLError, AttributeError, TypeError) as error:
            reason = " ".join(str(error).split())
            raise UserError(f"{folders.config} is not a run's config, or is from a newer dqn: {reason}") from None

    @property
    def env(self) -> str:
        return self.settings.env.id.removeprefix("ALE/")

    @cached_property
    def result(self) -> dict | None:
        """The step and score with which its last launch finished, if it did."""
        return orjson.loads(self.folders.result.read_bytes()) if self.folders.result.exists() else None

    @cached_property
    def step(self) -> int:
        saved = [int(folder.name.removeprefix("step-")) for folder in self.folders.step_folders()]
        logged = self._rows(TAIL_BYTES)[-1:]
        return max([*saved, *(row["step"] for row in logged), self.result["step"] if self.result else 0])

    @property
    def finished(self) -> bool:
        return self.result is not None or self.step >= (self.settings.steps or np.inf)

    def series(self, *tags: str) -> list[Series]:
        rows = self._rows()
        tagged = ([row for row in rows if tag in row] for tag in tags)
        return [
            Series(*(np.fromiter(map(itemgetter(key), found), float, len(found)) for key in ("step", "seconds", tag)))
            for tag, found in zip(tags, tagged, strict=True)
        ]

    def _rows(self, tail: int | None = None) -> list[dict]:
        path = self.folders.metrics
        if not path.exists():
            return []
        with path.open("rb") as file:
            if tail and path.stat().st_size > tail:
                file.seek(-tail, 2)
                file.readline()
            lines = file.read().rpartition(b"\n")[0]  # a last line with no end is still being written
        try:
            return orjson.loads(b"[%b]" % lines.strip().replace(b"\n", b","))  # far quicker than line by line
        except orjson.JSONDecodeError:
            raise UserError(f"{path} is damaged: a line is not JSON. Remove that line, or leave the run out.") from None


def run_folders(text: str) -> list[RunFolders]:
    """Every run in or under the folder that a name or path means."""
    path = Path(text).expanduser()
    twin = RunFolders.holding(path).logs
    for folder in (path, Path(LOGS) / path, twin):
        if found := [config.parent for config in folder.glob("**/config.yaml") if config.parent.name != ".hydra"]:
            return [RunFolders.holding(logs) for logs in sorted(found, key=_in_number_order)]
    run = find_run(text)[0]
    if not run.config.exists():
        raise UserError(f"{text} has no logs: {run.config} is missing.")
    return [run]


def _in_number_order(folder: Path) -> list[str]:
    """So that job 10 follows job 9."""
    return [part.zfill(12) if part.isdecimal() else part for part in folder.parts]
