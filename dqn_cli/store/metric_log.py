"""metrics.jsonl and TensorBoard events.

A checkpoint records how long each file was, and a resume cuts them back to that. TensorBoard's own purge
marker would not be enough: its default loader ignores it.
"""

import io
import json
import os
import textwrap
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter

from dqn_cli.store.folders import METRICS

EVENTS = "events.out.tfevents"


class _AppendOnly:
    """Holds what it could not write, so that a disk that was full for a while loses nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pending = io.BytesIO()
        self.size = path.stat().st_size if path.exists() else 0

    def flush(self, sync: bool) -> None:
        if not (sync or self.pending.tell()):
            return
        with self.path.open("ab") as file:
            file.truncate(self.size)  # drops the half of a record that a failed write left
            file.write(self.pending.getvalue())
            file.flush()
            if sync:
                os.fsync(file.fileno())
        self.size += self.pending.tell()
        self.pending.seek(0)
        self.pending.truncate()


class MetricLog:
    def __init__(self, folder: Path, step: int, sizes: dict[str, int]) -> None:
        """Continue after `step` from the files that `sync` measured then."""
        folder.mkdir(parents=True, exist_ok=True)
        self._sizes = dict(sizes)
        for path in [*folder.glob(METRICS), *folder.glob(f"{EVENTS}.*")]:
            if path.name not in sizes:
                path.unlink()
            elif path.stat().st_size > sizes[path.name]:
                os.truncate(path, sizes[path.name])
        self._lines = _AppendOnly(folder / METRICS)
        self._events = _AppendOnly(folder / f"{EVENTS}.{time.time_ns()}")
        self._records = RecordWriter(self._events.pending)
        self._event(0, file_version="brain.Event:2")
        # This tells a TensorBoard that is already open to forget the steps that will be written again.
        self._event(step + 1 if step else 0, session_log=SessionLog(status=SessionLog.START))

    def scalars(self, step: int, seconds: float, values: dict[str, float]) -> None:
        self._lines.pending.write(json.dumps({"step": step, "seconds": round(seconds, 3), **values}).encode() + b"\n")
        self._event(step, summary=Summary(value=[Summary.Value(tag=tag, simple_value=x) for tag, x in values.items()]))

    def text(self, tag: str, text: str) -> None:
        self._event(0, summary=text_pb(tag, textwrap.indent(text, "    ")))  # indented, Markdown leaves it as it is

    def animation(self, tag: str, step: int, gif: bytes) -> None:
        self._event(
            step, summary=Summary(value=[Summary.Value(tag=tag, image=Summary.Image(encoded_image_string=gif))])
        )

    def flush(self) -> None:
        with suppress(OSError):  # the next `sync` reports it
            self._lines.flush(sync=False)
            self._events.flush(sync=False)

    def sync(self) -> dict[str, int]:
        """Put everything on the disk, and return each file's size."""
        for file in (self._lines, self._events):
            file.flush(sync=True)
            self._sizes[file.path.name] = file.size
        return dict(self._sizes)

    def _event(self, step: int, **contents: Any) -> None:
        self._records.write(Event(wall_time=time.time(), step=step, **contents).SerializeToString())
