"""What a learner learns from: batches of tensors, and the sources that give them. B is batch, A actions."""

import dataclasses
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Protocol, Self

import numpy as np
from torch import Tensor

from dqn_cli.core.records import State


@dataclass
class BaseBatch:
    """B decisions. The tensors are on the device, and have the same shapes in every batch of a source."""

    obs: Tensor  # [B, H, *frame]
    mask: Tensor  # [B, A], the legal actions
    action: Tensor
    _: KW_ONLY
    index: Tensor | None = None  # [B], what the source knows the rows by; a loss does not get it
    extras: dict[str, Tensor] = field(default_factory=dict)  # anything else that the source has for a loss, by name

    def tensors(self) -> tuple[Tensor, ...]:
        """The constructor's positional arguments."""
        return self.obs, self.mask, self.action

    def all_tensors(self) -> tuple[Tensor, ...]:
        """Those, and then the extras."""
        return *self.tensors(), *self.extras.values()

    @classmethod
    def from_tensors(cls, extras: tuple[str, ...], tensors: tuple[Tensor, ...]) -> Self:
        """The inverse of `all_tensors`, given the extras' names."""
        own = len(tensors) - len(extras)
        return cls(*tensors[:own], extras=dict(zip(extras, tensors[own:], strict=True)))

    def _replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, as a named tuple gives."""
        return dataclasses.replace(self, **changes)


@dataclass
class Batch(BaseBatch):
    """B transitions, with n-step returns folded in."""

    reward: Tensor
    discount: Tensor  # gamma ** steps, or 0 where the bootstrap ended; negative if the next move is an opponent's
    next_obs: Tensor
    next_mask: Tensor
    weight: Tensor  # importance weight

    def tensors(self) -> tuple[Tensor, ...]:
        return self.obs, self.mask, self.action, self.reward, self.discount, self.next_obs, self.next_mask, self.weight


@dataclass
class RolloutBatch(BaseBatch):
    """B of the latest decisions, with their lambda returns."""

    returns: Tensor

    def tensors(self) -> tuple[Tensor, ...]:
        return self.obs, self.mask, self.action, self.returns


class BatchSource(Protocol):
    """A subclass need only define `sample`."""

    prioritized: bool = False  # whether losses are scaled by `weight`, and their errors go to `update_priorities`
    independent_rows: bool = False  # whether one large sample, cut into pieces, serves as well as several small ones

    def sample(self, size: int) -> BaseBatch: ...

    def update_priorities(self, index: Tensor, error: Tensor) -> None:
        """`error` [B] may still be being computed on the device; reading it waits for that."""
        return

    def state_dict(self) -> State:
        return {}

    def load_state_dict(self, state: State) -> None:
        return


class RecordableSource(BatchSource):
    """A source whose sampling and `update_priorities` are tensor operations, which can be recorded with the updates."""

    @property
    @abstractmethod
    def version(self) -> int:
        """Changes when the recordings so far are out of date."""

    @abstractmethod
    def draw(self, size: int, count: int) -> tuple[np.ndarray, np.ndarray]:
        """All that the host decides about `count` batches: one row for each, and numbers that they share."""

    @abstractmethod
    def batch_from(self, drawn: Tensor, shared: Tensor) -> BaseBatch:
        """The batch for one of those rows, or for several joined along the last axis if it has `independent_rows`.

        It reads no Python value that changes.
        """
