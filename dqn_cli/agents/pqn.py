"""PQN (Gallici et al., 2025): lambda returns over a rollout of many envs, with no replay and no target network."""

import numpy as np
from torch import Tensor

from dqn_cli.agents import losses
from dqn_cli.agents.augment import random_shift
from dqn_cli.agents.base import Agent
from dqn_cli.agents.exploration import epsilon_greedy
from dqn_cli.core.compute import Compute
from dqn_cli.core.graphs import on_device
from dqn_cli.core.records import EnvSpec, State, Step
from dqn_cli.core.settings import Settings


class PqnAgent(Agent):
    """The Q values computed for acting double as the previous step's bootstrap."""

    def __init__(self, settings: Settings, spec: EnvSpec, compute: Compute) -> None:
        super().__init__(settings, spec, compute)
        shape = (settings.agent.rollout, settings.env.count)
        self._rollout = {
            "obs": np.zeros((*shape, spec.history, *spec.frame_shape), spec.dtype),
            "action": np.zeros(shape, np.int64),
            "reward": np.zeros(shape, np.float32),
            "discount": np.zeros(shape, np.float32),
            "next_value": np.zeros(shape, np.float32),
            "ended": np.zeros(shape, bool),
        }
        self._filled = 0
        self._update = on_device(self.update, compute)

    def begin(self, first: Step) -> None:
        self._filled = 0

    def act(self, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        self._obs = obs
        q = self._host_q_values(obs)
        if self._filled:
            going_on = ~self._rollout["ended"][self._filled - 1]
            self._rollout["next_value"][self._filled - 1, going_on] = _best_value(q, mask)[going_on]
        return epsilon_greedy(lambda: q, mask, self.epsilon, self._rng)

    def learn(self) -> None:
        settings, rollout = self.settings, self._rollout
        if self._filled < settings.rollout:
            return
        self._filled = 0
        returns = losses.lambda_returns(
            rollout["reward"], rollout["discount"], rollout["next_value"], rollout["ended"], settings.trace_lambda
        ).ravel()
        obs, action = rollout["obs"].reshape(len(returns), *self._obs.shape[1:]), rollout["action"].ravel()
        self.optimizer.lr.fill_(self.lr)
        for _ in range(settings.epochs):
            # Batches keep one shape, so an epoch leaves out a random remainder that would not fill one.
            whole = len(returns) - len(returns) % settings.batch_size
            for chosen in self._rng.permutation(len(returns))[:whole].reshape(-1, settings.batch_size):
                shifted = random_shift(obs[chosen], settings.shift, self._rng)
                self._record(self._update(shifted, action[chosen], returns[chosen]))

    def update(self, obs: Tensor, action: Tensor, target: Tensor) -> Tensor:
        taken = self.network(obs)[:, :, 0].gather(1, action[:, None])[:, 0]
        return self._minimize(losses.td_loss(taken, target, self._huber_delta).mean(), taken.detach())

    def state_dict(self) -> State:
        return {**super().state_dict(), "rollout": {key: rows[: self._filled] for key, rows in self._rollout.items()}}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._filled = len(state["rollout"]["action"])
        for key, rows in state["rollout"].items():
            self._rollout[key][: self._filled] = np.asarray(rows)

    def _remember(self, action: np.ndarray, step: Step, errors: np.ndarray) -> None:
        reward, continues = self.learner_view(step)
        cut_off = (step.truncated & continues).any()
        row = {
            "obs": self._obs,
            "action": action,
            "reward": reward,
            "discount": self.settings.gamma * continues,
            # The next `act` fills this in, but it will not see the state where an episode was cut off.
            "next_value": _best_value(self._host_q_values(self._finals(step)), step.final_mask) if cut_off else 0,
            "ended": step.ended,
        }
        for key, value in row.items():
            self._rollout[key][self._filled] = value
        self._filled += 1

    @staticmethod
    def _finals(step: Step) -> np.ndarray:
        """`final_obs`, with something defined where the game goes on."""
        finals = step.obs.copy()
        finals[step.ended] = step.final_obs[step.ended]
        return finals


def _best_value(q: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return q.max(1, where=mask, initial=-np.inf)
