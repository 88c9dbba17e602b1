"""A learner and a collector: one step of training, and the state from which the next can be taken."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from dqn_cli.core.console import warn
from dqn_cli.core.errors import NotFinite
from dqn_cli.core.randomness import global_state, restore_globals, seed_globals
from dqn_cli.core.records import EnvSpec, Finished, State
from dqn_cli.data.logged.loading import load_dataset
from dqn_cli.data.replay import Replay
from dqn_cli.device.compute import Compute
from dqn_cli.envs.adapters.batched import BatchedEnvs
from dqn_cli.envs.adapters.gym import GymEnvs
from dqn_cli.envs.base import VectorEnv, track_goals
from dqn_cli.envs.make import make_envs
from dqn_cli.envs.workers.pool import Placement
from dqn_cli.learners.agent import Agent
from dqn_cli.learners.demonstrations import Demonstrations
from dqn_cli.learners.metrics import Metrics
from dqn_cli.run.best_policy import training_scores_differ
from dqn_cli.run.collector import Collector
from dqn_cli.run.reporting.health import Health
from dqn_cli.run.statistics import statistics_for
from dqn_cli.settings.schema import Settings
from dqn_cli.store.checkpoints import Checkpoint, Checkpoints
from dqn_cli.store.policy_file import PolicyFile

MOST_NAMED = 5


class Trainer:
    def __init__(
        self,
        settings: Settings,
        compute: Compute,
        render: bool = False,
        envs: VectorEnv | None = None,
        spec: EnvSpec | None = None,
    ) -> None:
        """Observations are encoded as in `spec`, if it is given."""
        self.settings, self.compute = settings, compute
        seed_globals(settings.seed)
        self.placement = Placement(compute.env_workers, settings.env.cluster)
        self.envs = envs or make_envs(
            settings.env,
            settings.seed,
            threads=compute.env_threads,
            render=render,
            placement=self.placement,
            spec=spec,
            trains=True,
            long_journals=compute.device.type == "cuda",
        )
        with ExitStack() as on_failure:
            on_failure.callback(self.envs.close)
            seed_globals(settings.seed)  # again, so that random numbers drawn by the envs do not change the network
            goals = track_goals(self.envs) if settings.replay.hindsight else None
            self.agent = agent = Agent(settings, self.envs.spec, compute, goals)
            log = load_dataset(settings.data, settings.env, self.envs.spec) if settings.data.source else None
            self._demonstrations = None if log is None else Demonstrations(settings, log, agent)
            on_failure.pop_all()
        self.clock, self.learner, self.schedule = agent.clock, agent.learner, agent.schedule
        self.source = self._demonstrations.source if self._demonstrations else agent.source
        self.health = Health(settings)
        self.statistics = statistics_for(settings, self.envs.spec)
        self.collector = Collector(
            self.envs, agent.actor, agent, self.clock, settings.agent, self.health.see_rewards, self.statistics
        )
        self.collector.begin()
        self._warned, self._named_unsaved = settings.env.resume_by == "restart", set[str]()  # the plan says that

    @property
    def steps(self) -> int:
        return self.clock.steps

    @property
    def replay(self) -> Replay | None:
        return self.agent.replay

    def step(self) -> list[Finished]:
        """Returns the episodes that ended."""
        if self._demonstrations and not self.clock.steps:
            self._demonstrations.pretrain()
        with self.learner.backend.step(self.learner.updates):
            self.collector.send()  # the actor chooses, and the envs start work
            self._learn(*self.schedule.take_due())
        return self.collector.receive()  # writes into the source

    def _learn(self, updates: int, syncs: int) -> None:
        try:
            self.learner.update(self.source, updates)
            self.learner.sync_target(syncs)
        except NotFinite:
            raise
        except (Exception, SystemExit):  # the envs have begun the step: finish it, so that the run can be saved
            self.collector.receive()
            raise

    def take_means(self) -> Metrics:
        """The updates' metrics and the actions' shares since the last call, by tag."""
        return self.learner.metrics.take_means() | self.statistics.take_means()

    def take_sums(self) -> State:
        """The same as sums, for a trainer in another process to `merge_sums`."""
        return {"metrics": self.learner.metrics.take_sums(), "actions": self.statistics.take_actions()}

    def merge_sums(self, sums: State) -> None:
        self.learner.metrics.merge(sums["metrics"])
        self.statistics.merge(sums["actions"])

    def change_envs(self, name: str, value: Any, is_call: bool) -> list[Any]:
        """As `VectorEnv.change`, for a callback."""
        results = self.envs.change(name, value, is_call)
        self.health.see_curriculum()
        return results

    def unsaved(self) -> list[str]:
        """The attributes of a user's agent, network, env and wrappers that the last save left out."""
        return [*self.agent.attributes.unsaved, *self.envs.unsaved()]

    def warn_unsaved(self, names: list[str]) -> None:
        """Once for each."""
        if new := [name for name in dict.fromkeys(names) if name not in self._named_unsaved]:
            listed = ", ".join(new[:MOST_NAMED]) + (f" and {len(new) - MOST_NAMED} more" if new[MOST_NAMED:] else "")
            warn(
                f"A checkpoint cannot hold {listed}. If that carries anything from one episode to the next, a resume "
                "will not be exact: keep it as plain data on the object, or give the object state_dict and "
                "load_state_dict."
            )
            self._named_unsaved.update(new)

    def render(self) -> np.ndarray:
        return self.envs.render()

    def policy_file(self) -> PolicyFile:
        self.learner.check_finite()
        weights = self.learner.algorithm.saved_network.state_dict()
        kept: State = {"wrappers": self.envs.learned(), "attributes": self.agent.attributes.of_saved_network()}
        kept["trained_on"] = self._demonstrations.hashes if self._demonstrations else None
        return PolicyFile(self.settings, self.envs.spec, weights, self.steps, None, **kept)

    @contextmanager
    def envs_closed(self) -> Iterator[None]:
        """Close the training env while evaluation runs, for simulators that allow one instance. Then restore it."""
        if not (self.settings.env.exclusive and isinstance(self.envs, GymEnvs | BatchedEnvs)):
            yield
            return
        state = self.envs.state_dict()
        with self.envs.closed():
            yield
        if not self._restore_envs(state):
            self.collector.begin()

    def save(self, checkpoints: Checkpoints, others: State) -> None:
        """`others` is the state of the loop and the callbacks."""
        state = {
            "agent": self.agent.state_dict(),
            "tally": self.statistics.state_dict(),
            **({"log": self._demonstrations.state_dict()} if self._demonstrations else {}),
            **self.state_between_steps(),
            **others,
        }
        checkpoints.save(self.policy_file(), state, self.replay if self.settings.checkpoint.replay else None)

    def state_between_steps(self) -> State:
        """What an evaluation or a callback may change after a step has been saved."""
        generators = global_state(self.compute.device)
        return {"envs": self.envs.state_dict(), "health": self.health.state_dict(), "generators": generators}

    def check_log(self, state: State) -> None:
        """Refuse a saved state if the run's log is no longer the same."""
        if self._demonstrations:
            self._demonstrations.log.check_unchanged(state["log"]["source"])

    def restore(self, checkpoints: Checkpoints, checkpoint: Checkpoint) -> None:
        state = checkpoint.state
        if self._demonstrations:
            self._demonstrations.load_state_dict(state["log"])
        self.agent.algorithm.saved_network.load_state_dict(checkpoint.policy.weights)
        self.agent.load_state_dict(state["agent"])
        self.statistics.load_state_dict(state["tally"])
        self.health.load_state_dict(state["health"])
        replay_kept = self.replay is None or checkpoints.load_replay(checkpoint, self.replay)
        if training_scores_differ(checkpoint.policy.settings, self.settings):
            self._warned = True  # it was told to play differently
        episodes_kept = self._restore_envs(state["envs"])
        restore_globals(state["generators"], self.compute.device)
        if not (replay_kept and episodes_kept):
            self.collector.begin()

    def _restore_envs(self, state: State) -> bool:
        """False if their episodes could not be restored, and new ones have been started."""
        if self.envs.restore(state):
            return True
        if not self._warned:
            warn(
                f"{self.settings.env.id} did not repeat itself from the same seed and actions, so it starts a new "
                "episode and a resume is not exact. Make it draw all its "
                "randomness from self.np_random."
            )
        self._warned = True
        self.envs.reset()
        self.statistics.abandon_episodes()
        return False

    def close(self) -> None:
        self.envs.close()
