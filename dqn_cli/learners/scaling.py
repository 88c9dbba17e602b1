"""Feeding the scales of inputs and values from experience, and applying the values' scale to batches."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import nn

from dqn_cli.core.records import Experience, Goals, State, Step
from dqn_cli.data.device_replay.source import RewardScale
from dqn_cli.data.replay import AVOIDED_WEIGHT, Transitions
from dqn_cli.data.rewards import as_learned
from dqn_cli.device.backend import to_device
from dqn_cli.learners.input_statistics import InputStatistics
from dqn_cli.learners.value_scale import ValueScale
from dqn_cli.learning.algorithm import Algorithm
from dqn_cli.learning.exploration import best_legal
from dqn_cli.settings.schema import Settings


class Scaling:
    def __init__(self, algorithm: Algorithm, settings: Settings, goals: Goals | None = None) -> None:
        self._goals, self._settings = goals, settings.agent
        modules = [each for each in vars(algorithm).values() if isinstance(each, nn.Module)]
        self._inputs = InputStatistics(algorithm.network, modules, settings.transfer.freeze)
        self._values = None
        if settings.agent.normalize_values:
            self._values = ValueScale(algorithm.main_networks(), settings.env.count, settings.agent.gamma)
        self._policy, self._transferred = algorithm.playing_network(), bool(settings.transfer.checkpoint)

    def value_unit(self) -> float:
        """The reward that the network learns as 1."""
        return self._values.unit if self._values else 1.0

    def least_summed_reward(self) -> float:
        """An n-step return ends before any reward below this."""
        return self._values.least_summed_reward if self._values else -math.inf

    def rescale_with_networks(self, values: np.ndarray) -> None:
        """Keep values that a network gave true when their unit changes."""
        if self._values:
            self._values.in_its_unit.append(torch.from_numpy(values))

    def follow_another_process(self) -> None:
        """Take the unit of values from the shared weights, and never change it."""
        if self._values:
            self._values.follows = True

    def see(self, experience: Experience, step: int, updates: int) -> None:
        if self._values:
            has_learned = bool(updates) or self._transferred
            idle = experience.step.idle
            stops = ~experience.continues if idle is None else ~(experience.continues | idle)
            self._values.see(experience.reward, stops, has_learned, lambda: self._greedy(experience))
        obs = experience.step.obs
        self._inputs.see(self._with_hindsight(experience.step, self._goals) if self._goals else obs, step)

    def fit(self, observations: Iterable[np.ndarray], rewards: np.ndarray, stops: np.ndarray) -> None:
        """Take the scales from a log: batches of its stacks, and [T, N] stretches of its rewards and endings."""
        for obs in observations:
            self._inputs.see(obs, 0)
        if self._values:
            self._values.fit(rewards, stops, self._transferred)

    def in_value_units(self, transitions: Transitions) -> Transitions:
        if not self._values:
            return transitions
        reward, weight = transitions.reward, transitions.weight
        if math.isfinite(least := self._values.least_summed_reward):
            weight = np.where(reward < least, AVOIDED_WEIGHT * weight, weight)
        return transitions._replace(reward=self._values.scaled(reward), weight=weight)

    def reward_scale(self) -> RewardScale:
        """What `in_value_units` does, as numbers for a replay on the device."""
        cap = self._values and self._values.cap
        return RewardScale(self.value_unit(), cap.ordinary, cap.slope) if cap else RewardScale(self.value_unit())

    def reward_in_value_units(self, reward: np.ndarray) -> np.ndarray:
        return self._values.scaled(reward) if self._values else reward

    def state_dict(self) -> State:
        return {"inputs": self._inputs.state_dict(), "values": self._values and self._values.state_dict()}

    def load_state_dict(self, state: State) -> None:
        self._inputs.load_state_dict(state["inputs"])
        if self._values:
            self._values.load_state_dict(state["values"])

    def _with_hindsight(self, step: Step, goals: Goals) -> np.ndarray:
        """Allow for the reward at a goal, and return the observations together with their two goals exchanged.

        Relabelling puts achieved goals where desired ones were, so both take their scale from both.
        """
        assert step.goals is not None
        if self._values:
            at_goal = step.reward + [each.best_reward - each.reward for each in step.goals]
            self._values.assume_return(float(np.abs(as_learned(self._settings, at_goal)).max()))
        both, count = np.concatenate([step.obs, step.obs]), len(step.obs)
        both[count:, :, goals.desired] = step.obs[:, :, goals.achieved]
        both[count:, :, goals.achieved] = step.obs[:, :, goals.desired]
        return both

    @torch.no_grad()
    def _greedy(self, experience: Experience) -> np.ndarray:
        """Which of the actions the greedy policy would have taken. A continuous one is near enough to count."""
        policy, envs, before = self._policy, len(experience.action), experience.previous
        if policy.spec.continuous:
            return np.ones(envs, bool)
        obs = to_device(before.obs, policy.compute.device)
        scores, _ = policy.scores(obs, torch.zeros(envs, policy.memory_size, device=obs.device))
        best = best_legal(scores.cpu().numpy(), before.mask, policy.spec.groups)
        return (best == experience.action).reshape(envs, -1).all(1)
