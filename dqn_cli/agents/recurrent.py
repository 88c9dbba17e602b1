"""DRQN (Hausknecht and Stone, 2015) with burn-in (Kapturowski et al., 2019). T is steps in a sequence."""

import numpy as np
import torch
from torch import Tensor

from dqn_cli.agents.q import QAgent
from dqn_cli.core.compute import Compute
from dqn_cli.core.graphs import read_back
from dqn_cli.core.records import Batch, EnvSpec, State, Step
from dqn_cli.core.settings import AgentSettings, Settings
from dqn_cli.networks.q_network import QNetwork


def sequence_steps(settings: AgentSettings) -> int:
    """The burn-in, the steps that are learned from, and those that the last one's return passes through."""
    return settings.burn_in + settings.sequence + settings.n_step - 1


class RecurrentAgent(QAgent):
    """A sequence starts with an empty memory, which is emptied again wherever an episode begins, as in acting."""

    def __init__(self, settings: Settings, spec: EnvSpec, compute: Compute) -> None:
        super().__init__(settings, spec, compute)
        self._memory = np.zeros((settings.env.count, self.network.memory_size), np.float32)
        self._least_stored = max(self._least_stored, sequence_steps(self.settings) * settings.env.count)
        self._scores = read_back(lambda obs, memory: torch.cat(self.acting.scores(obs, memory), 1), compute)

    def begin(self, first: Step) -> None:
        super().begin(first)
        self._memory[:] = 0

    def act(self, obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        q, self._next_memory = np.split(self._scores(obs, self._memory), [self.spec.actions], 1)
        return self._explore(lambda: q, mask)

    def update(self, *fields: Tensor) -> Tensor:
        """Takes what `Replay.sample_sequences` gives."""
        *transitions, begins, lengths = fields
        obs, size = transitions[0], begins.shape[1]
        burn_in, steps = self.settings.burn_in, self.settings.sequence
        learned = slice(burn_in * size, (burn_in + steps) * size)
        batch = Batch(*(field[learned] for field in transitions))
        # For each transition, the last one whose reward it sums: the next state is seen with that one's memory.
        last = torch.arange(steps * size, device=obs.device) + (lengths.view(-1)[learned] - 1) * size

        def now(network: QNetwork) -> Tensor:
            return self._unroll(network, obs[: learned.stop], begins[: burn_in + steps])[0]

        def then(network: QNetwork) -> Tensor:
            return network.recall(network.features(batch.next_obs), self._unroll(network, obs, begins)[1][last])[0]

        return self._fit(now, batch.action, batch.mask, batch.weight, self._target(batch, now, then))

    def state_dict(self) -> State:
        return {**super().state_dict(), "memory": self._memory}

    def load_state_dict(self, state: State) -> None:
        super().load_state_dict(state)
        self._memory[:] = np.asarray(state["memory"])

    def _unroll(self, network: QNetwork, obs: Tensor, begins: Tensor) -> tuple[Tensor, Tensor]:
        """The LSTM's output and memory after each step that follows the burn-in, time first."""
        steps, size = begins.shape
        memory = torch.zeros(size, network.memory_size, device=obs.device)
        keeps, recalled = (~begins).float()[:, :, None], []
        for step, features in enumerate(network.features(obs).view(steps, size, -1)):
            output, memory = network.recall(features, memory * keeps[step])
            if step < self.settings.burn_in:
                memory = memory.detach()
            else:
                recalled.append((output, memory))
        outputs, memories = zip(*recalled, strict=True)
        return torch.cat(outputs), torch.cat(memories)

    def _make_updates(self, count: int) -> None:
        for _ in range(count):
            batch, *marks = self.replay.sample_sequences(self.settings.batch_size, sequence_steps(self.settings))
            self._record(self._update(*self._augmented(batch), *marks))

    def _remember(self, action: np.ndarray, reward: np.ndarray, continues: np.ndarray, step: Step) -> None:
        super()._remember(action, reward, continues, step)
        self._memory[:] = np.where(step.ended[:, None], 0, self._next_memory)
