"""Failures that reach the user as a short message and an exit code."""

import difflib
from collections.abc import Iterable


class DqnError(Exception):
    """The run failed."""

    exit_code = 1


class UserError(DqnError):
    """The user's input was refused."""

    exit_code = 2


class EnvCrash(DqnError):
    """The environment's own code raised `__cause__`, whose traceback the user needs."""


class NotFinite(DqnError):
    """A NaN or an infinity appeared in the source that the message names."""


class Stopped(BaseException):
    """A signal stopped the run. Like KeyboardInterrupt, it passes through `except Exception`."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_code = 128 + signal_number


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers near matches, with a leading space, or nothing."""
    by_lowercase = {name.lower(): name for name in known}
    near = difflib.get_close_matches(word.lower(), by_lowercase, n=3)
    return f" Did you mean {' or '.join(by_lowercase[name] for name in near)}?" if near else ""
