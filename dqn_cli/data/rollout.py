"""The latest steps of every env as a source of batches, with their lambda returns. T is time, and N envs."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from dqn_cli.core.records import EnvSpec, Experience, State, Step
from dqn_cli.data.batch import BatchSource, RolloutBatch
from dqn_cli.device.backend import uploader

Rows = np.ndarray | slice


def lambda_returns(
    reward: np.ndarray, discount: np.ndarray, next_value: np.ndarray, ended: np.ndarray, trace_lambda: float
) -> np.ndarray:
    """Peng's Q(lambda) targets, as in PQN (Gallici et al., 2025). All are [T, N]; no trace crosses an episode's end."""
    returns = np.empty_like(reward)
    following = next_value[-1]
    for t in reversed(range(len(reward))):
        mixed = next_value[t] + trace_lambda * ~ended[t] * (following - next_value[t])
        following = returns[t] = reward[t] + discount[t] * mixed
    return returns


class RolloutSource(BatchSource):
    """Each step is `chose` and then `add`. Once it `is_full`, `finish` makes the rollout ready to `sample`."""

    def __init__(
        self,
        steps: int,
        envs: int,
        spec: EnvSpec,
        gamma: float,
        device: torch.device,
        value_of: Callable[[np.ndarray, np.ndarray], np.ndarray],
        augment: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        """`value_of` gives the values [N] of observations with their masks."""
        self._upload, self._value_of, self._augment = uploader(device), value_of, augment
        shape, self.size = (steps, envs), steps * envs
        self._columns = {
            "obs": np.zeros((*shape, spec.history, *spec.frame_shape), spec.dtype),
            "mask": np.ones((*shape, spec.actions), bool),
            "action": np.zeros((*shape, *spec.action_shape), np.float32 if spec.continuous else np.int64),
            "reward": np.zeros(shape, np.float32),
            "discount": np.zeros(shape, np.float32),
            "next_value": np.zeros(shape, np.float32),
            "ended": np.zeros(shape, bool),
        }
        if spec.has_idle_steps:
            self._columns["idle"] = np.zeros(shape, bool)
        self._steps, self._gamma, self._filled = steps, gamma, 0
        self._chosen: dict[str, np.ndarray] = {}
        self._finished: list[np.ndarray] = []  # the fields of a batch, with a row for each transition
        self._minibatches: Iterator[Rows] = iter(())
        self.in_value_units: Callable[[np.ndarray], np.ndarray] = lambda reward: reward

    @property
    def next_values(self) -> np.ndarray:
        """Those that it will bootstrap from, in the network's units. They may be changed in place."""
        return self._columns["next_value"]

    @property
    def is_full(self) -> bool:
        return self._filled == self._steps

    def begin(self, first: Step) -> None:
        self._filled = 0

    def chose(self, obs: np.ndarray, mask: np.ndarray, action: np.ndarray, value: np.ndarray) -> None:
        """Note the actions, and the values of `obs`, from which the previous step bootstraps."""
        self._chosen = {"obs": obs, "mask": mask, "action": action}
        if self._filled:
            going_on = ~self._columns["ended"][self._filled - 1]
            self._columns["next_value"][self._filled - 1, going_on] = value[going_on]

    def add(self, experience: Experience) -> None:
        reward, continues, step = experience.reward, experience.continues, experience.step
        row = {**self._chosen, "reward": reward, "discount": self._gamma * continues, "ended": step.ended}
        row["idle"] = np.zeros(len(reward), bool) if step.idle is None else step.idle
        # The next `chose` fills this in, but it will not see the state where an episode was cut off.
        row["next_value"] = np.zeros(len(reward))
        if (step.truncated & continues).any():
            finals = step.obs.copy()
            finals[step.ended] = step.final_obs[step.ended]
            row["next_value"] = self._value_of(finals, step.final_mask)
        for key, column in self._columns.items():
            column[self._filled] = row[key]
        self._filled += 1

    def finish(self, trace_lambda: float, minibatches: Iterator[Rows]) -> None:
        """Compute the returns, and start the next rollout. All `minibatches` must be sampled before the next `add`."""
        columns, self._filled, self._minibatches = self._columns, 0, minibatches
        reward = self.in_value_units(columns["reward"]).astype(np.float32, copy=False)
        returns = lambda_returns(reward, columns["discount"], columns["next_value"], columns["ended"], trace_lambda)
        fields = columns["obs"], columns["mask"], columns["action"], returns
        self._finished = [field.reshape(self.size, *field.shape[2:]) for field in fields]
        if "idle" in columns:  # batches keep their shapes, so real steps from all over the rollout take these places
            idle, real = np.flatnonzero(columns["idle"]), np.flatnonzero(~columns["idle"])
            repeated = real[((np.arange(len(idle)) + 0.5) * len(real) / max(len(idle), 1)).astype(int)]
            for field in self._finished:
                field[idle] = field[repeated]

    def sample(self, size: int) -> RolloutBatch:
        """The next of the minibatches, which have their size already."""
        rows = next(self._minibatches)
        index = np.arange(self.size)[rows] if isinstance(rows, slice) else rows
        obs, *others = (field.take(index, 0) for field in self._finished)  # several times as quick as indexing
        return RolloutBatch(*map(self._upload, (self._augment(obs), *others)), index=torch.from_numpy(index))

    def state_dict(self) -> State:
        return {key: column[: self._filled] for key, column in self._columns.items()}

    def load_state_dict(self, state: State) -> None:
        self._filled = len(state["action"])
        for key, column in self._columns.items():
            column[: self._filled] = np.asarray(state[key])
