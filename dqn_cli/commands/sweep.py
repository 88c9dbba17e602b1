"""dqn train -m: name the sweep, hand its jobs to Hydra's launcher, and sum up."""

import itertools
import shlex
import signal
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from dqn_cli.commands.sweep_job import FAILED, Sweep
from dqn_cli.config.hydra_app import key_of, parse_override, quoted, run_hydra
from dqn_cli.config.plugins import plugin_defaults
from dqn_cli.core.console import say
from dqn_cli.core.errors import DqnError, Stopped
from dqn_cli.core.settings import Flat
from dqn_cli.run.signals import StopRequest
from dqn_cli.store.folders import LOGS, check_new_name

SECONDS_BETWEEN_LOOKS = 1.0


def run(overrides: list[str], flags: list[str], from_file: Flat, plugins: set[str], presets: Path | None) -> None:
    parsed = {
        key_of(text): parse_override(text, multirun=True) for text in overrides if not key_of(text).startswith("hydra")
    }
    swept = tuple(key for key, override in parsed.items() if override.is_sweep_override())
    given = from_file.get("name") if "name" not in parsed else None if "name" in swept else parsed["name"].value()
    name = _new_name() if given is None else str(given)
    check_new_name(name)
    sweep = Sweep(name, Path.cwd(), from_file, swept, plugins)
    defaults = [f"hydra.sweep.dir={quoted(str(sweep.log.parent))}", *plugin_defaults(plugins, overrides)]
    lines_before = len(_log_lines(sweep))
    sweep.stop_marker.unlink(missing_ok=True)
    failure: Exception | None = None
    try:
        with ExitStack() as stack:
            if "joblib" in plugins:
                stack.enter_context(_relaying_signals(sweep))
            if "submitit" in plugins:  # its jobs print to files
                stack.enter_context(_echoing(lambda: _log_lines(sweep)[lines_before:]))
            run_hydra(sweep, defaults + overrides, flags, True, presets)
    except (Stopped, KeyboardInterrupt):
        say(_how_to_go_on(sweep))
        raise
    except Exception as error:
        if not _log_lines(sweep)[lines_before:] and not _is_lost_worker(error):
            raise
        failure = error
    finally:
        with suppress(OSError):
            sweep.log.parent.rmdir()  # only if nothing was started
    _sum_up(sweep, _log_lines(sweep)[lines_before:], failure)


def _new_name() -> str:
    stem = f"sweep-{time.strftime('%m%d-%H%M%S')}"
    for name in itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2))):
        with suppress(FileExistsError):
            Path(LOGS, name).mkdir(parents=True)
            break
    return name


def _log_lines(sweep: Sweep) -> list[str]:
    return sweep.log.read_text("utf-8").splitlines() if sweep.log.exists() else []


def _is_lost_worker(error: Exception) -> bool:
    return isinstance(error, BrokenExecutor) or type(error).__module__.startswith(("ray.", "submitit."))


def _how_to_go_on(sweep: Sweep) -> str:
    return f"Run the same command with name={shlex.quote(sweep.name)} to skip the finished jobs and resume the rest."


def _sum_up(sweep: Sweep, lines: list[str], failure: Exception | None) -> None:
    failed = [line.split(" ", 3)[3] for line in lines if line.split(" ")[2] == FAILED]
    if failure is not None and (not failed or _is_lost_worker(failure)):
        first_line = str(failure).strip().partition("\n")[0]
        failed.append(f"the launcher: {type(failure).__name__}: {first_line}")
    if failed:
        summary = "\n  ".join([f"The sweep had {len(failed)} failure(s); see {sweep.log}.", *failed])
        error = DqnError(f"{summary}\n{_how_to_go_on(sweep)}")
        error.exit_code = getattr(failure, "exit_code", 1)
        raise error
    if lines:
        say(f"The sweep is finished.\n  dqn plot {shlex.quote(f'{LOGS}/{sweep.name}')} --out curves.png")


@contextmanager
def _relaying_signals(sweep: Sweep) -> Iterator[None]:
    """Let the jobs save before the sweep ends. Left to itself, joblib would kill them."""

    def relay() -> None:
        with suppress(OSError):
            sweep.stop_marker.touch()
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                child.send_signal(signal.SIGTERM)

    with StopRequest(relay) as stop:
        stop.defer()
        try:
            yield
            if sweep.stop_marker.exists():
                raise DqnError("a signal stopped a job, and no more were started")
        finally:
            sweep.stop_marker.unlink(missing_ok=True)
            stop.check()


@contextmanager
def _echoing(lines: Callable[[], list[str]]) -> Iterator[None]:
    done = threading.Event()

    def echo() -> None:
        shown, last_look = 0, False
        while not last_look:
            last_look = done.wait(SECONDS_BETWEEN_LOOKS)
            for line in lines()[shown:]:
                say(line)
                shown += 1

    thread = threading.Thread(target=echo, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
