"""Q values fitted to lambda returns, with no replay and no target network.

PQN (Gallici et al., 2025) bootstraps from the best next action, and SARSA (Rummery and Niranjan, 1994) from the
one that is really taken.
"""

import numpy as np
from torch import Tensor

from dqn_cli.agents import losses
from dqn_cli.agents.augment import random_shift
from dqn_cli.agents.exploration import best_legal, epsilon_greedy
from dqn_cli.agents.rollout import RolloutAgent, Rows
from dqn_cli.core.compute import Compute
from dqn_cli.core.graphs import on_device, read_back
from dqn_cli.core.records import EnvSpec
from dqn_cli.core.settings import Settings
from dqn_cli.networks.q_network import QNetwork


class PqnAgent(RolloutAgent):
    network: QNetwork

    def __init__(self, settings: Settings, spec: EnvSpec, compute: Compute) -> None:
        super().__init__(settings, spec, compute)
        self._q_values = read_back(self.network.q_values, compute)
        self._update = on_device(self.update, compute)

    def update(self, obs: Tensor, action: Tensor, target: Tensor) -> Tensor:
        with self.network.fitting():
            taken = losses.pick(self.network(obs), action)[:, 0]
        return self._minimize(losses.td_loss(taken, target, self._huber_delta).mean(), taken.detach())

    def _choose(self, obs: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        q, groups = self._q_values(obs), self.spec.groups
        action = epsilon_greedy(lambda: q, mask, self.epsilon, self._rng, groups)
        valued = action if self.settings.kind == "sarsa" else best_legal(q, mask, groups)
        return action, np.take_along_axis(q, valued.reshape(len(q), -1), 1).mean(1)

    def _learn_from(self, rows: Rows, returns: np.ndarray) -> None:
        settings = self.settings
        # Batches keep one shape, so an epoch leaves out a random remainder that would not fill one.
        whole = len(returns) - len(returns) % settings.batch_size
        for _ in range(settings.epochs):
            for chosen in self._rng.permutation(len(returns))[:whole].reshape(-1, settings.batch_size):
                shifted = random_shift(rows["obs"][chosen], settings.shift, self._rng)
                self._record(self._update(shifted, rows["action"][chosen], returns[chosen]))
