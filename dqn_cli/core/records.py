"""What envs, replay and agents hand to each other. N is envs, B batch, A actions, H frames stacked."""

from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

State = dict[str, Any]  # tensors, arrays and plain Python values only
Array = TypeVar("Array")  # NumPy's from the replay, torch's in an update


@dataclass(frozen=True)
class EnvSpec:
    """An env as the agent sees it."""

    family: str  # atari, image, planes or vector
    frame_shape: tuple[int, ...]  # (features,) or (channels, height, width)
    dtype: str
    scale: float  # the network multiplies frames by this
    history: int
    action_names: tuple[str, ...]  # one for each output of the network
    action_start: int  # the env's number for action 0
    mask_source: str | None  # "info", "observation", or None where every action is always legal
    encoding: State  # how one observation becomes a frame: see envs/encoding.py
    action_space: State = field(default_factory=dict)  # empty if Discrete: see envs/actions.py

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
    def groups(self) -> tuple[int, ...]:
        """The sizes of the groups, if an action is one choice from each of several. A choice is its output's number."""
        return tuple(self.action_space.get("sizes", ()))

    @property
    def continuous(self) -> bool:
        return "low" in self.action_space

    @property
    def action_kind(self) -> str:
        return "continuous" if self.continuous else "grouped" if self.groups else "discrete"

    @property
    def action_shape(self) -> tuple[int, ...]:
        """Of one env's action, as agents hold it."""
        return (self.actions,) if self.continuous else (len(self.groups),) if self.groups else ()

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


class Batch(NamedTuple, Generic[Array]):
    """B transitions, with n-step returns folded in."""

    obs: Array
    mask: Array
    action: Array
    reward: Array
    discount: Array  # gamma ** steps, or 0 where the bootstrap ended
    next_obs: Array
    next_mask: Array
    weight: Array  # importance weight
