"""A worker's main loop. It imports torch late, so that it ignores the stop signals from its first moments."""

import multiprocessing
import os
import pickle
import signal
import socket
import threading
from contextlib import closing, suppress

import cloudpickle

from dqn_cli.core.errors import DqnError, UserCodeError, traceback_text
from dqn_cli.core.processes import inherited_sockets, kill_process_group
from dqn_cli.envs.workers.channel import Channel
from dqn_cli.run.a3c.messages import Failure, Report
from dqn_cli.run.signals import STOP_SIGNALS


def work() -> None:
    """Train on the parent's weights, a rollout at a time, for as long as the parent lives."""
    for number in STOP_SIGNALS:  # a scheduler signals every process of a job, and the parent is the one to answer
        signal.signal(number, signal.SIG_IGN)
    connection, lifeline = inherited_sockets(2)
    threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
    channel = Channel(connection)
    with suppress(EOFError, ConnectionError):
        try:
            _train(channel)
        except DqnError as error:
            cause = error.__cause__ if isinstance(error, UserCodeError) else None
            channel.send(Failure(error, traceback_text(cause) if cause else ""))


def _die_with_parent(lifeline: socket.socket) -> None:
    with suppress(OSError):
        lifeline.recv(1)  # nothing is ever sent, so it returns when the parent's end closes
    kill_process_group(os.getpid())


def _train(channel: Channel) -> None:
    from dqn_cli.device.compute import tuned_process
    from dqn_cli.learning.algorithm import algorithm_of
    from dqn_cli.run.a3c.worker_state import WorkerState
    from dqn_cli.run.trainer import Trainer
    from dqn_cli.settings.registry import blaming_plug_ins

    channel.send(None)  # ready for the weights
    multiprocessing.current_process().authkey, weights = channel.receive()  # torch fetches shared memory with the key
    shared = pickle.loads(weights)  # these pickles come from the parent, and never from a file
    channel.send(None)
    settings, compute, definitions, spec, kept, is_first = pickle.loads(channel.receive())
    definitions.install(settings.env.id)
    with (
        blaming_plug_ins(settings),
        tuned_process(compute),
        closing(Trainer(settings, compute, spec=spec)) as trainer,
    ):
        learner = trainer.learner
        state = WorkerState(trainer, kept)  # first, since the shared weights must replace any that it loads
        learner.adopt(shared)
        if not is_first:
            trainer.agent.scaling.follow_another_process()
        while True:
            while isinstance(message := channel.receive(), bytes):
                channel.send(cloudpickle.dumps((trainer.change_envs(*pickle.loads(message)), state.take())))
            trainer.clock.steps = start = message  # the run's count, which the schedules follow
            learner.updates, episodes = 0, []
            for _ in range(algorithm_of(settings).steps_per_round(settings)):
                before = trainer.clock.steps - start
                episodes += [each._replace(env=before + each.env) for each in trainer.step()]
            sums = trainer.take_sums()
            channel.send(
                Report(
                    trainer.clock.steps - start,
                    learner.updates,
                    episodes,
                    sums,
                    trainer.health.largest_reward,
                    state.take_if_due(trainer.clock.steps - start),
                )
            )
