"""An agent that learns from a log alone, and takes its scales from it."""

import math
from dataclasses import replace

import numpy as np
import torch

from dqn_cli.data.augment import shifted
from dqn_cli.data.logged.dataset import Dataset
from dqn_cli.data.logged.source import LogSource
from dqn_cli.data.replay import Transitions
from dqn_cli.device.compute import Compute
from dqn_cli.learners.actor import Actor
from dqn_cli.learners.agent import Agent, Wiring
from dqn_cli.learners.following import TargetNetwork
from dqn_cli.learners.schedule import PeriodicSchedule
from dqn_cli.learning.from_replay import ReplayAlgorithm
from dqn_cli.settings.schema import Settings

STRETCHES, LONGEST_STRETCH = 16, 1_000  # of rows, which the scales see as that many envs' steps
MOST_VALUES = 2**24  # of the observations that they see


class OfflineAgent(Agent):
    source: LogSource  # type: ignore[assignment]

    def __init__(self, settings: Settings, log: Dataset, compute: Compute) -> None:
        self._log, self._transferred = log, bool(settings.transfer.checkpoint)
        super().__init__(replace(settings, env=replace(settings.env, count=STRETCHES)), log.spec, compute)

    def fit_scales(self) -> None:
        """Before the first update. The stretches are spread over the log, and one has its largest reward."""
        log, rows, reward = self._log, self._log.rows, self.source.reward
        length = min(LONGEST_STRETCH, math.ceil(len(rows) / (STRETCHES - 1)))
        firsts = [*np.linspace(0, len(rows) - length, STRETCHES - 1), np.abs(reward[rows]).argmax() - length + 1]
        stretches = rows[(np.arange(length)[:, None] + np.array(firsts, int)) % len(rows)]
        count = min(stretches.size, MOST_VALUES // log.spec.input_size + 1, len(rows))
        sample = np.random.default_rng(0).choice(rows, count, replace=False)
        observations = map(log.observations, np.array_split(sample, math.ceil(count / 256)))
        self.scaling.fit(observations, reward[stretches], log.terminated[stretches])
        if not self._transferred:
            self._start_values_at_the_mean(stretches.ravel())

    @torch.no_grad()
    def _start_values_at_the_mean(self, rows: np.ndarray) -> None:
        """Random first values would outlast training where the log is thin, and hide small gaps between actions."""
        reward = self.scaling.reward_in_value_units(self.source.reward[rows]).mean()
        stops = 1 - self.algorithm.settings.gamma * (1 - self._log.terminated[rows].mean())
        for network in self.algorithm.main_networks():
            for weights in network.value_outputs():
                weights.fill_(float(reward / max(stops, 1 / LONGEST_STRETCH)) if weights.ndim == 1 else 0)

    def _wire(self, settings: Settings, device: torch.device) -> Wiring:
        algorithm = self.algorithm
        assert isinstance(algorithm, ReplayAlgorithm)
        own, spec = algorithm.settings, algorithm.spec

        def prepare(transitions: Transitions) -> Transitions:
            transitions = transitions._replace(reward=self.scaling.reward_in_value_units(transitions.reward))
            if not own.shift:
                return transitions
            both = (shifted(each, spec, own.shift, algorithm.rng) for each in (transitions.obs, transitions.next_obs))
            return transitions._replace(obs=next(both), next_obs=next(both))

        source = LogSource(self._log, own, own.n_step, settings.seed, device, prepare)
        schedule = PeriodicSchedule(own, self.clock, lambda: True)
        return Wiring(source, Actor(algorithm, self.clock), schedule, own.batch_size, TargetNetwork(algorithm))
