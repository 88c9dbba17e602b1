"""What envs, replay and agents hand to each other. N is envs, B batch, A actions, H frames stacked."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

State = dict[str, Any]  # tensors, arrays and plain Python values only


@dataclass(frozen=True)
class EnvSpec:
    """An env as the agent sees it."""

    family: str  # atari, image, planes or vector
    frame_shape: tuple[int, ...]  # (features,) or (channels, height, width)
    dtype: str
    scale: float  # the network multiplies frames by this
    history: int
    action_names: tuple[str, ...]
    action_start: int  # the env's number for action 0
    mask_source: str | None  # "info", "observation", or None where every action is always legal
    encoding: State  # how one observation becomes a frame: see envs/encoding.py

    @classmethod
    def of(
        cls, encoding: State, history: int, action_names: list[str], action_start: int, mask_source: str | None
    ) -> "EnvSpec":
        family, shape, dtype, scale = (encoding[key] for key in ("family", "shape", "dtype", "scale"))
        return cls(family, shape, dtype, scale, history, tuple(action_names), action_start, mask_source, encoding)

    @property
    def actions(self) -> int:
        return len(self.action_names)

    @property
    def large_images(self) -> bool:
        return self.family in ("atari", "image")

    @property
    def input_shape(self) -> tuple[int, ...]:
        """A stack with its frames joined along the first axis, as the network takes it."""
        return (self.history * self.frame_shape[0], *self.frame_shape[1:])


class Step(NamedTuple):
    """One step of N envs. An env whose game ended has already been reset."""

    obs: np.ndarray  # [N, H, *frame] what to act on next
    mask: np.ndarray  # [N, A] the actions that are legal there
    reward: np.ndarray  # unclipped
    terminated: np.ndarray  # game over: no bootstrap
    truncated: np.ndarray  # time limit: bootstrap from final_obs
    life_lost: np.ndarray  # resets neither the game nor the stack
    final_obs: np.ndarray  # meaningful only where the game ended
    final_mask: np.ndarray

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated

    @classmethod
    def first(cls, obs: np.ndarray, mask: np.ndarray) -> "Step":
        """A position that no action has led to."""
        no = np.zeros(len(obs), bool)
        return cls(obs, mask, np.zeros(len(obs)), no, no, no, obs, mask)


class Batch(NamedTuple):
    """B transitions, with n-step returns folded in."""

    obs: np.ndarray
    mask: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    discount: np.ndarray  # gamma ** steps, or 0 where the bootstrap ended
    next_obs: np.ndarray
    next_mask: np.ndarray
    weight: np.ndarray  # importance weight
