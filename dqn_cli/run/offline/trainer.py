"""A learner with no collector: each step is one update on a batch from the log."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from torch import Tensor

from dqn_cli.core.errors import UserError
from dqn_cli.core.randomness import global_state, globals_preserved, restore_globals, seed_globals
from dqn_cli.core.records import EnvSpec, Finished, State
from dqn_cli.core.schedules import periods_between
from dqn_cli.data.logged.held_out import episode_hashes, split_log
from dqn_cli.data.logged.loading import load_dataset
from dqn_cli.device.compute import Compute
from dqn_cli.evaluation.off_policy.estimate import Estimator
from dqn_cli.learners.metrics import Metrics
from dqn_cli.learners.offline_agent import OfflineAgent
from dqn_cli.learning.algorithm import agent_settings
from dqn_cli.learning.from_replay import ReplayAlgorithm
from dqn_cli.policy import Policy
from dqn_cli.run.reporting.health import Health
from dqn_cli.run.trainer import Trainer
from dqn_cli.settings.schema import Settings
from dqn_cli.store.checkpoints import Checkpoint, Checkpoints
from dqn_cli.store.policy_file import PolicyFile


class OfflineTrainer(Trainer):
    agent: OfflineAgent

    def __init__(self, settings: Settings, compute: Compute, like: EnvSpec | None = None) -> None:
        """The log is read as `like` says, if it is given."""
        self.settings, self.compute = settings, compute
        self.log = load_dataset(settings.data, settings.env, like)
        self.training, self.held_out = split_log(self.log, settings.data.held_out, settings.seed)
        self._trained_on = episode_hashes(self.training)
        if not len(self.training.complete_rows):
            raise UserError(
                f"No row of {settings.data.source} is followed by another of its episode, or marked as an ending. If "
                "each decision stands alone, add a column `terminated` of ones."
            )
        seed_globals(settings.seed)
        self.agent = agent = OfflineAgent(settings, self.training, compute)
        self.clock, self.learner, self.source = agent.clock, agent.learner, agent.source  # type: ignore[assignment]
        self._target_every = agent_settings(settings, ReplayAlgorithm.Settings).target_every
        self.health = Health(settings)
        self.health.largest_reward = float(np.abs(agent.source.reward).max())
        self._named_unsaved = set[str]()
        self.estimator = Estimator(self.log, self.held_out)
        self._tether = None if "agent.reach" in settings.provenance.overrides else agent.algorithm.tether_switch()

    def step(self) -> list[Finished]:
        if not self.clock.steps:  # not sooner, since the weights may come from another run
            self.agent.fit_scales()
        with self.learner.backend.step(self.learner.updates):
            self.learner.update(self.source, 1)
        self.clock.steps += 1
        self.learner.sync_target(periods_between(self._target_every, self.steps - 1, self.steps))
        if self._tether is not None:
            self._tether.fill_(True)
            if self.steps == self.settings.steps:
                self._untether_if_better(self._tether)
        return []

    def _untether_if_better(self, tether: Tensor) -> None:
        """Only a model can tell: fitted-Q does not see a policy leave the log's states."""
        device = self.compute.device
        with globals_preserved(device):
            if held := self.estimator.simulate(Policy(self.policy_file(), device)):
                tether.fill_(False)
                free = self.estimator.simulate(Policy(self.policy_file(), device))
                tether.fill_(not (free and free.mean > held.mean + held.half_width))

    def take_means(self) -> Metrics:
        return self.learner.metrics.take_means()

    def change_envs(self, name: str, value: Any, is_call: bool) -> list[Any]:
        raise UserError(f"A callback asked for the envs' {name}, and this run has a log and no env.")

    def unsaved(self) -> list[str]:
        return self.agent.attributes.unsaved

    def policy_file(self) -> PolicyFile:
        self.learner.check_finite()
        weights = self.learner.algorithm.saved_network.state_dict()
        kept: State = {"attributes": self.agent.attributes.of_saved_network(), "trained_on": self._trained_on}
        return PolicyFile(self.settings, self.log.spec, weights, self.steps, None, **kept)

    def envs_closed(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    def save(self, checkpoints: Checkpoints, others: State) -> None:
        state = {"agent": self.agent.state_dict(), **self.state_between_steps(), **others}
        checkpoints.save(self.policy_file(), state, None)

    def state_between_steps(self) -> State:
        return {"generators": global_state(self.compute.device)}

    def check_log(self, state: State) -> None:
        self.agent.source.check_unchanged(state["agent"]["source"])

    def restore(self, checkpoints: Checkpoints, checkpoint: Checkpoint) -> None:
        self.agent.algorithm.saved_network.load_state_dict(checkpoint.policy.weights)
        self.agent.load_state_dict(checkpoint.state["agent"])
        restore_globals(checkpoint.state["generators"], self.compute.device)

    def close(self) -> None:
        return
