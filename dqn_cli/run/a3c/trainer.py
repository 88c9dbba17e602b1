"""Worker processes that each play their own episodes and update the same weights, with no lock, as in A3C."""

import copy
import multiprocessing
import pickle
import socket
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import wait
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cloudpickle
import numpy as np

from dqn_cli.core.console import note
from dqn_cli.core.errors import UserError, WorkerDied, first_line
from dqn_cli.core.processes import kill_process_group, start_module
from dqn_cli.core.randomness import generator
from dqn_cli.core.records import EnvSpec, Finished, State
from dqn_cli.device.compute import Compute
from dqn_cli.envs.base import draw_seed
from dqn_cli.envs.single.env_state import Change, state_of_wrappers
from dqn_cli.envs.workers.channel import Channel
from dqn_cli.learning.algorithm import algorithm_of
from dqn_cli.run.a3c.definitions import Definitions
from dqn_cli.run.a3c.messages import Failure, Report
from dqn_cli.run.trainer import Trainer
from dqn_cli.settings.schema import Settings
from dqn_cli.store.checkpoints import Checkpoint, Checkpoints
from dqn_cli.store.policy_file import PolicyFile

POLL_SECONDS = 0.1  # the longest wait for a report, after which the loop can answer signals
LONGEST_ROLLOUT_WAIT = 5.0  # seconds; a worker whose env hangs must not hold up a save


class WorkerProcess:
    def __init__(self, name: str, job: bytes) -> None:
        self.name, self.job = name, job
        (ours, self._lifeline), theirs = zip(socket.socketpair(), socket.socketpair(), strict=True)
        self._channel = Channel(ours)
        self._process = start_module("dqn_cli.run.a3c", sockets=theirs)

    def fileno(self) -> int:
        return self._channel.fileno()

    def send(self, message: object) -> None:
        with suppress(ConnectionError):  # it has just died, which `receive` reports
            self._channel.send(message)

    def receive(self) -> Any:
        try:
            message = self._channel.receive()
        except (EOFError, ConnectionError):
            code = self._process.wait()
            how = f"was killed by signal {-code}, perhaps for lack of memory" if code < 0 else f"exited with {code}"
            raise WorkerDied(f"{self.name} {how}.") from None
        if isinstance(message, Failure):
            if message.traceback:
                note(message.traceback)
            raise type(message.error)(f"{self.name}: {message.error}")
        return message

    def close(self) -> None:
        kill_process_group(self._process.pid)
        self._process.wait()
        self._channel.close()
        self._lifeline.close()


class AsyncTrainer(Trainer):
    """The parent holds the weights and the counts, and does not learn. Its own envs play only for `display`.

    A worker waits for an answer to each report, so all of them pause while the parent saves or evaluates.
    """

    def __init__(self, settings: Settings, compute: Compute, render: bool = False, spec: EnvSpec | None = None) -> None:
        super().__init__(settings, compute, render, spec=spec)
        self._workers: list[WorkerProcess] = []
        self._reports: dict[WorkerProcess, Report] = {}  # read and not yet answered, so those workers are waiting
        unchanged = {"agent": {}, "network": {}, "env": None, "wrappers": self.envs.learned()}
        self._kept: list[State] = [unchanged] * algorithm_of(settings).workers(settings)  # as each last reported it

    def step(self) -> list[Finished]:
        """Take in one worker's report."""
        self._start_workers()
        if not self._reports:
            for ready in wait(self._workers, POLL_SECONDS):  # type: ignore[arg-type]
                self._read(ready)  # type: ignore[arg-type]
        if not self._reports:
            return []
        report = self._reports.pop(worker := next(iter(self._reports)))
        self.clock.steps += report.steps
        self.learner.updates += report.updates
        self.merge_sums(report.sums)
        if report.kept:
            self._kept[self._workers.index(worker)] = report.kept
        self.health.largest_reward = max(self.health.largest_reward, report.largest_reward)
        worker.send(self.clock.steps)
        return report.episodes

    def change_envs(self, name: str, value: Any, is_call: bool) -> list[Any]:
        """Every worker takes the change between two rollouts."""
        Change.of(name, value, is_call)  # refuses what cannot be saved
        self._start_workers()
        self.health.see_curriculum()
        results = []
        for at, worker in enumerate(self._workers):
            while worker not in self._reports:
                self._read(worker)
            worker.send(cloudpickle.dumps((name, value, is_call)))
            returned, self._kept[at] = pickle.loads(worker.receive())
            self._reports[worker] = self._reports[worker]._replace(kept=None)  # it is from before the change
            results += returned
        return results

    def render(self) -> np.ndarray:
        self.envs.send(self.collector.actor.act(self.envs.latest.obs, self.envs.latest.mask))
        self.envs.recv()
        return super().render()

    def policy_file(self) -> PolicyFile:
        for worker in self._workers:
            if worker not in self._reports:  # once it has reported it waits, and leaves the weights alone
                wait([worker], LONGEST_ROLLOUT_WAIT)  # type: ignore[list-item]
        first = self._kept[0]
        return copy.deepcopy(replace(super().policy_file(), wrappers=first["wrappers"], attributes=first["network"]))

    def state_between_steps(self) -> State:
        return super().state_between_steps() | {"workers": self._kept}

    def restore(self, checkpoints: Checkpoints, checkpoint: Checkpoint) -> None:
        super().restore(checkpoints, checkpoint)
        learned = checkpoint.policy.wrappers
        of_policy = {"agent": {}, "network": {}, "env": state_of_wrappers(learned), "wrappers": learned}
        saved = checkpoint.state["workers"] or [of_policy]
        self._kept = [saved[at % len(saved)] for at in range(len(self._kept))]  # their number may have changed

    def close(self) -> None:
        while self._workers:
            self._workers.pop().close()
        super().close()

    def _start_workers(self) -> None:
        if self._workers:
            return
        self._shared, definitions = self.learner.shared_tensors(), Definitions.used_by(self.settings)
        seeds = generator(self.settings.seed, f"workers from step {self.clock.steps}")
        for number in range(1, algorithm_of(self.settings).workers(self.settings) + 1):
            settings = replace(self.settings, seed=draw_seed(seeds))
            kept = self._kept[number - 1]
            try:
                job = cloudpickle.dumps((settings, self.compute, definitions, self.envs.spec, kept, number == 1))
            except Exception as error:
                raise UserError(
                    f"Your env, wrapper, agent or network cannot be sent to a worker: {first_line(error)}. "
                    "Open such things inside it, or define it in a module of its own."
                ) from None
            self._workers.append(WorkerProcess(f"Worker {number}", job))

    def _read(self, worker: WorkerProcess) -> None:
        if (report := worker.receive()) is None:
            self._set_to_work(worker)
        else:
            self._reports[worker] = report

    def _set_to_work(self, worker: WorkerProcess) -> None:
        """One worker at a time, since each tensor on its way holds an open file."""
        worker.send((bytes(multiprocessing.current_process().authkey), bytes(ForkingPickler.dumps(self._shared))))
        worker.receive()
        worker.send(worker.job)
        worker.send(self.clock.steps)
