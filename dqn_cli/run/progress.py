"""One tqdm line on a terminal; plain lines now and then anywhere else."""

import sys
import time

from tqdm import tqdm

from dqn_cli.core.console import say

SECONDS_BETWEEN_LINES = 10


class Progress:
    def __init__(self, start: int, total: int | None) -> None:
        self._total = total
        self._printed_step, self._printed = start, time.monotonic()
        self._step, self._figures = start, ""
        # The bar comes last, so that a narrow terminal squeezes it and not the figures.
        line = "{n_fmt}/{total_fmt} {remaining} left, {rate_noinv_fmt}{postfix} |{bar}|"
        self._bar = tqdm(
            total=total,
            initial=start,
            unit=" steps",
            unit_scale=True,
            smoothing=0.02,
            mininterval=0.25,
            dynamic_ncols=True,
            bar_format=line if total else "{n_fmt} steps, {rate_noinv_fmt}{postfix}",
            disable=not sys.stderr.isatty(),
        )

    def describe(self, score: float | None, loss: float | None, epsilon: float) -> None:
        known = {"return": score, "loss": loss, "epsilon": epsilon}
        self._figures = ", ".join(f"{name} {value:.3g}" for name, value in known.items() if value is not None)
        self._bar.set_postfix_str(self._figures, refresh=False)

    def advance_to(self, step: int) -> None:
        self._bar.update(step - self._step)
        self._step = step
        if self._bar.disable and time.monotonic() - self._printed >= SECONDS_BETWEEN_LINES:
            self._print_line()

    def close(self) -> None:
        if self._bar.disable and self._step > self._printed_step:
            self._print_line()
        self._bar.close()

    def _print_line(self) -> None:
        rate = (self._step - self._printed_step) / max(time.monotonic() - self._printed, 1e-3)
        self._printed_step, self._printed = self._step, time.monotonic()
        parts = [f"step {self._step:,}", self._figures, f"{rate:,.0f} steps/s"]
        if self._total and rate:
            parts.append(f"{tqdm.format_interval(max(0, self._total - self._step) / rate)} left")
        say(", ".join(filter(None, parts)))
