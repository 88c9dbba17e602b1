"""Printing that cannot take a run down with it."""

import os
import sys
import threading
from typing import TextIO

from tqdm import tqdm

tqdm.set_lock(threading.RLock())  # its own is a system semaphore, which a killed run would leak


def say(message: str) -> None:
    _write(message, sys.stdout)


def warn(message: str) -> None:
    _write(f"warning: {message}", sys.stderr)


def _write(message: str, stream: TextIO) -> None:
    try:
        tqdm.write(message, file=stream)
        stream.flush()
    except OSError:  # the terminal closed, or Ctrl+C ended the `tee` behind us, and there is still a save to make
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
