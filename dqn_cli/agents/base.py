"""What all agents share: a network, its optimiser, exploration and the count of steps.

The loop calls `act`, then `learn` while the envs work, then `observe`. `learn` only queues work on the
device; `observe` is where its results are read back.
"""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from dqn_cli.agents.optimizer import Optimizer
from dqn_cli.core.compute import Compute
from dqn_cli.core.errors import NotFinite
from dqn_cli.core.randomness import generator
from dqn_cli.core.records import EnvSpec, State, Step
from dqn_cli.core.schedules import linear
from dqn_cli.core.settings import Settings
from dqn_cli.networks import Network, make_network
from dqn_cli.replay.buffer import Replay

STATISTICS = ("loss", "q_mean", "grad_norm")  # an update's result begins with these


class Agent(ABC):
    network: Network
    replay: Replay | None = None

    def __init__(self, settings: Settings, spec: EnvSpec, compute: Compute) -> None:
        self.settings, self.spec, self.compute = settings.agent, spec, compute
        self.network = make_network(settings, spec, compute).placed()
        self.acting = self.network  # whose weights are the policy
        self.optimizer = Optimizer(self.network.trained_parameters(), settings.agent)
        self.steps = 0
        self.updates = 0
        self._huber_delta = settings.agent.huber_delta if settings.agent.loss == "huber" else None
        self._rng = generator(settings.seed, "agent")
        self._unread: list[Tensor] = []

    @property
    def epsilon(self) -> float:
        schedule = self.settings.epsilon
        return linear(schedule.start, schedule.end, schedule.steps or 0, self.steps)

    @property
    def lr(self) -> float:
        settings = self.settings
        return settings.lr * linear(1, settings.lr_end_scale, settings.lr_steps or 1, self.steps)

    @abstractmethod
    def begin(self, first: Step) -> None:
        """New episodes start in every env, whether or not the last ones had ended."""

    @abstractmethod
    def act(self, obs: np.ndarray, mask: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def learn(self) -> None:
        """Make the updates that have come due."""

    def observe(self, action: np.ndarray, reward: np.ndarray, continues: np.ndarray, step: Step) -> np.ndarray:
        """Take in a step, and the `learner_view` of it. Returns the STATISTICS of each update since the last call."""
        results = np.empty((0, len(STATISTICS)), np.float32)
        if self._unread:
            results = torch.stack(self._unread).cpu().numpy()
            self._unread.clear()
            self._check_finite(results)
        self._take_errors(results[:, len(STATISTICS) :])
        self._remember(action, reward, continues, step)
        self.steps += len(action)
        return results[:, : len(STATISTICS)]

    def learner_view(self, step: Step) -> tuple[np.ndarray, np.ndarray]:
        """The rewards that are learned from, and where the bootstrap continues."""
        settings = self.settings
        reward = step.reward.clip(settings.reward_min, settings.reward_max) if settings.clip_reward else step.reward
        return reward * settings.reward_scale, ~(step.terminated | (step.life_lost & settings.life_terminal))

    def start_from(self, weights: State) -> None:
        """Replace some or all of a new network's weights."""
        self.network.load_state_dict(weights, strict=False)

    def check_weights(self) -> None:
        for name, weight in self.network.named_parameters():
            if not weight.isfinite().all():
                raise NotFinite(f"the network's weights ({name}) hold NaN or infinity")

    def state_dict(self) -> State:
        """All but the acting weights, which the policy file holds, and the replay."""
        return {
            "steps": self.steps,
            "updates": self.updates,
            "rng": self._rng.bit_generator.state,
            "optimizer": self.optimizer.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        self.steps, self.updates = state["steps"], state["updates"]
        self._rng.bit_generator.state = state["rng"]
        self.optimizer.load_state_dict(state["optimizer"])

    @abstractmethod
    def _remember(self, action: np.ndarray, reward: np.ndarray, continues: np.ndarray, step: Step) -> None: ...

    def _take_errors(self, errors: np.ndarray) -> None:  # noqa: B027 (most agents have none)
        """`errors` is whatever followed the STATISTICS in each update's result."""

    def _minimize(self, loss: Tensor, q: Tensor) -> Tensor:
        """One optimiser step; returns its STATISTICS."""
        return torch.stack([loss.detach(), q.mean(), self.optimizer.minimize(loss)])

    def _record(self, result: Tensor) -> None:
        self._unread.append(result)
        self.updates += 1

    def _check_finite(self, results: np.ndarray) -> None:
        if np.isfinite(results).all():
            return
        loss, q_mean, _ = next(row for row in results if not np.isfinite(row).all())[: len(STATISTICS)]
        if not np.isfinite(q_mean):
            raise NotFinite(f"the loss is {loss} because the network's weights give Q values of {q_mean}")
        raise NotFinite("the gradient is NaN or infinite" if np.isfinite(loss) else f"the loss is {loss}")
