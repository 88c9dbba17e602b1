"""Sums over the games under way and over the steps since the last log. Saved, so that a resume leaves no seam."""

import numpy as np

from dqn_cli.agents.base import STATISTICS
from dqn_cli.core.records import EnvSpec, State, Step

RECENT_GAMES = 100
MOST_ACTION_CURVES = 32


class Tally:
    def __init__(self, envs: int, spec: EnvSpec) -> None:
        self._action_names, self._choices = () if spec.continuous else spec.action_names, len(spec.groups) or 1
        self._score, self._length = np.zeros(envs), np.zeros(envs, np.int64)
        self._actions = np.zeros(len(self._action_names), np.int64)
        self._sums, self._updates = np.zeros(len(STATISTICS)), 0
        self.recent_scores: list[float] = []

    def add(self, action: np.ndarray, step: Step, statistics: np.ndarray) -> list[tuple[int, float, int]]:
        """Returns the env, score and length of each game that ended."""
        self._score += step.reward
        self._length += 1
        if self._action_names:
            self._actions += np.bincount(action.ravel(), minlength=len(self._actions))
        if len(statistics):
            self._sums += statistics.sum(0)
            self._updates += len(statistics)
        games = [(env, float(self._score[env]), int(self._length[env])) for env in step.ended.nonzero()[0].tolist()]
        for env, score, _ in games:
            self._score[env] = self._length[env] = 0
            self.recent_scores = [*self.recent_scores[1 - RECENT_GAMES :], score]
        return games

    def take_window(self) -> State:
        """The sums since the last call, for another process's tally to `merge`."""
        window = {"actions": self._actions.copy(), "sums": self._sums.copy(), "updates": self._updates}
        self._actions[:] = self._sums[:] = self._updates = 0
        return window

    def merge(self, window: State, scores: list[float]) -> None:
        self._actions += window["actions"]
        self._sums += window["sums"]
        self._updates += window["updates"]
        self.recent_scores = [*self.recent_scores, *scores][-RECENT_GAMES:]

    def abandon_games(self) -> None:
        self._score[:] = self._length[:] = 0

    def drain(self) -> dict[str, float]:
        """The window's means, by tag. With no update in it there is no loss, rather than a NaN."""
        window = self.take_window()
        values: dict[str, float] = {}
        if window["updates"]:
            means = window["sums"] / window["updates"]
            values |= {f"train/{name}": mean for name, mean in zip(STATISTICS, means, strict=True)}
        if 0 < len(self._action_names) <= MOST_ACTION_CURVES:
            shares = self._choices * window["actions"] / window["actions"].sum()
            values |= {f"actions/{name}": share for name, share in zip(self._action_names, shares, strict=True)}
        return {tag: float(value) for tag, value in values.items()}

    def state_dict(self) -> State:
        return {**self._arrays(), "updates": self._updates, "recent_scores": self.recent_scores}

    def load_state_dict(self, state: State) -> None:
        for name, array in self._arrays().items():
            array[:] = np.asarray(state[name])
        self._updates, self.recent_scores = state["updates"], state["recent_scores"]

    def _arrays(self) -> dict[str, np.ndarray]:
        return {"score": self._score, "length": self._length, "actions": self._actions, "sums": self._sums}
