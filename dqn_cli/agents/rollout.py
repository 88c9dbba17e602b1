"""What agents that learn from their latest steps share: a rollout of every env, and its lambda returns."""

from abc import abstractmethod

import numpy as np

from dqn_cli.agents import losses
from dqn_cli.agents.base import Agent
from dqn_cli.core.compute import Compute
from dqn_cli.core.records import EnvSpec, State, Step
from dqn_cli.core.settings import Settings

Rows = dict[str, np.ndarray]


class RolloutAgent(Agent):
    """The pass that chooses an action also gives the previous step its bootstrap."""

    def __init__(self, settings: Settings, spec: EnvSpec, compute: Compute) -> None:
        super().__init__(settings, spec, compute)
        self._shape = shape = (settings.agent.rollout, settings.env.count)
        self._rollout = {
            "obs": np.zeros((*shape, spec.history, *spec.frame_shape), spec.dtype),
            "action": np.zeros((*shape, *spec.action_shape), np.float32 if spec.continuous else np.int64),
            "reward": np.zeros(shape, np.float32),
            "discount": np.zeros(shape, np.float32),
            "next_value": np.zeros(shape, np.float32),
            "ended": np.zeros(shape, bool),
        }
        self._filled = 0

    def begin(self, first: Step) -> None:
        self._filled = 0

    def act(self, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        action, value = self._choose(obs, mask)
        self._acted = {"obs": obs, "mask": mask, "action": action}
        if self._filled:
            going_on = ~self._rollout["ended"][self._filled - 1]
            self._rollout["next_value"][self._filled - 1, going_on] = value[going_on]
        return action

    def learn(self) -> None:
        if self._filled < self.settings.rollout:
            return
        self._filled = 0
        fields = (self._rollout[key] for key in ("reward", "discount", "next_value", "ended"))
        returns = losses.lambda_returns(*fields, self.settings.trace_lambda)  # type: ignore[call-arg, arg-type]
        self.optimizer.lr.fill_(self.lr)
        rows = {key: field.reshape(returns.size, *field.shape[2:]) for key, field in self._rollout.items()}
        self._learn_from(rows, returns.ravel())

    def state_dict(self) -> State:
        return {**super().state_dict(), "rollout": {key: rows[: self._filled] for key, rows in self._rollout.items()}}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._filled = len(state["rollout"]["action"])
        for key, rows in state["rollout"].items():
            self._rollout[key][: self._filled] = np.asarray(rows)

    @abstractmethod
    def _choose(self, obs: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The actions, and what the step that led here bootstraps from."""

    @abstractmethod
    def _learn_from(self, rows: Rows, returns: np.ndarray) -> None:
        """Both have a row for each transition."""

    def _remember(self, action: np.ndarray, reward: np.ndarray, continues: np.ndarray, step: Step) -> None:
        row = {
            **self._acted,
            "reward": reward,
            "discount": self.settings.gamma * continues,
            # The next `act` fills this in, but it will not see the state where an episode was cut off.
            "next_value": self._choose(_finals(step), step.final_mask)[1] if (step.truncated & continues).any() else 0,
            "ended": step.ended,
        }
        for key, rows in self._rollout.items():
            rows[self._filled] = row[key]
        self._filled += 1


def _finals(step: Step) -> np.ndarray:
    """`final_obs`, with something defined where the game goes on."""
    finals = step.obs.copy()
    finals[step.ended] = step.final_obs[step.ended]
    return finals
