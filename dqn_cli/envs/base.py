"""What the loop needs from a vector env, and what it takes to make one."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from dqn_cli.core.errors import NoHindsight
from dqn_cli.core.records import EnvSpec, Goals, State, Step
from dqn_cli.envs.workers.pool import Placement
from dqn_cli.settings.schema import EnvSettings


@dataclass(frozen=True)
class EnvRequest:
    settings: EnvSettings
    seed: int
    threads: int
    render: bool
    placement: Placement
    learned: State | None  # for evaluation: the wrappers' state at the start of every episode
    spec: EnvSpec | None  # a checkpoint's, whose encoding of observations is kept
    trains: bool = False  # then a batched env must hold just `settings.count` envs
    long_journals: bool = False  # Atari games are reseeded less often, which speeds up play and slows a resume


class VectorEnv(Protocol):
    spec: EnvSpec
    latest: Step
    max_steps: int | None  # steps after which a game is cut off
    frames_per_second: float  # at which `render` plays back in real time

    def reset(self) -> None:
        """Start a new game in every env."""

    def send(self, action: np.ndarray) -> None:
        """Begin a step. The caller may do other work until `recv`."""

    def recv(self) -> Step: ...

    def render(self) -> np.ndarray:
        """The first env's picture as RGB [height, width, 3]."""

    def learned(self) -> State:
        """What the first env's wrappers have learned."""

    def change(self, name: str, value: Any, is_call: bool) -> list[Any]:
        """Set an attribute of every env, or call a method with `value` as (args, kwargs). Returns each one's result."""

    def unsaved(self) -> list[str]:
        """The attributes of an env that `state_dict` cannot hold."""

    def shared_state(self) -> list[str]:
        """Variables outside an env that its code changes, and which its copies share if they are in one process."""

    def state_dict(self) -> State: ...

    def restore(self, state: State) -> bool:
        """Replay the saved games. False means that they came out differently, and the envs need a `reset`."""

    def close(self) -> None: ...


def track_goals(envs: VectorEnv) -> Goals:
    """Have the envs' steps carry `goals`, if theirs is an adapter that can."""
    if not hasattr(envs, "track_goals"):
        raise NoHindsight("it is not a single Gymnasium env with goals")
    return envs.track_goals()


@dataclass
class Journal:
    """An emulator cannot be copied, but a seed and the actions since then reproduce it."""

    seed: int
    actions: list[Any] = field(default_factory=list)

    def state_dict(self) -> State:
        return {"seed": self.seed, "actions": np.array(self.actions)}

    @classmethod
    def from_state(cls, state: State) -> "Journal":
        return cls(state["seed"], state["actions"].tolist())


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(1, 2**31 - 1))  # ALE takes a signed 32-bit seed
