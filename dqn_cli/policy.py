"""A trained agent, outside training."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from dqn_cli.agents.exploration import best_legal
from dqn_cli.core.compute import Compute
from dqn_cli.core.graphs import to_device
from dqn_cli.envs.encoding import MASK_KEY, encode, pushed
from dqn_cli.networks.q_network import QNetwork
from dqn_cli.store.policy_file import PolicyFile, find_policy

CPU = torch.device("cpu")


class Policy:
    """Greedy, noise-free and in fp32. `reset`, `act` and `q_values` are public.

    Each call of `act`, or of `q_values`, is a new step and adds its observation to the frame stack. Calling
    both with the same observation, in either order, is one step.
    """

    def __init__(self, saved: PolicyFile, device: torch.device = CPU) -> None:
        self.settings, self.spec, self._device = saved.settings, saved.spec, device
        with torch.random.fork_rng(devices=[]):  # the weights that are drawn here are overwritten at once
            network = QNetwork(saved.spec, saved.settings.network, saved.settings.output, Compute(device))
        network.load_state_dict(saved.weights)
        self._network = network.placed().eval()
        self.reset()

    @classmethod
    def load(cls, path: str | None) -> Policy:
        return cls(find_policy(path)[0])

    def reset(self) -> None:
        """Start an episode."""
        self._stack = np.zeros((self.spec.history, *self.spec.frame_shape), self.spec.dtype)
        self._answered: set[str] = set()

    def q_values(self, obs: Any) -> np.ndarray:
        """The value of each action, legal or not, for one observation as the env returns it."""
        return self._evaluate(obs, "q_values")

    def act(self, obs: Any, mask: Any = None) -> int:
        """The best legal action, as the env takes it. `mask` defaults to the observation's own, if it has one."""
        if mask is None and self.spec.mask_source == "observation" and isinstance(obs, Mapping):
            mask = obs.get(MASK_KEY)
        legal = np.ones(self.spec.actions, bool) if mask is None else np.asarray(mask, bool)
        if legal.shape != (self.spec.actions,) or not legal.any():
            raise ValueError(f"mask must have {self.spec.actions} entries and allow at least one action: {mask}")
        return int(best_legal(self._evaluate(obs, "act"), legal)) + self.spec.action_start

    def stack_values(self, stacks: np.ndarray) -> np.ndarray:
        """Q values [N, A] for stacks of frames that are already preprocessed."""
        return self._network.q_values(to_device(stacks, self._device)).cpu().numpy()

    def _evaluate(self, obs: Any, method: str) -> np.ndarray:
        frame = encode(self.spec.encoding, obs)
        if not self._answered or method in self._answered or not np.array_equal(frame, self._stack[-1]):
            self._stack, self._answered = pushed(self._stack, frame), set()
        self._answered.add(method)
        return self.stack_values(self._stack[None])[0]
