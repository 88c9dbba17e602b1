"""The unit in which values are learned, which makes learning independent of the rewards' scale.

It is a tenth of the largest discounted return. A penalty that dwarfs the other rewards would leave those too small
to learn, so it is learned at a cap, which starts well above those and is raised for as long as the greedy policy
keeps paying it. This is how a Lagrange multiplier enforces a constraint. docs/envs.md gives the rules.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from dqn_cli.core.records import State
from dqn_cli.learners.reward_sizes import GAP, Ordinary, RewardSizes
from dqn_cli.networks.base import VALUE_RANGE, Network

REVIEW_EVERY = 256  # steps
OVER_RETURNS, OVER_REWARDS = 1 / 3, 12  # the least cap, in largest ordinary returns and rewards
LONGEST_HORIZON = 1_000  # steps, for a gamma of 1 or near it
RAISE_AFTER, RAISE_EVERY, RAISE_BY = 10, 1_000, 4  # penalties paid by choice; steps; a factor
STALE_UNIT = 8  # a unit that is this many times too large was set by a penalty


class Cap(NamedTuple):
    """Rewards up to `ordinary` are learned as they are. Those from there to `largest` are fitted in below `limit`."""

    ordinary: float
    largest: float
    limit: float
    largest_return: float  # under this cap

    @property
    def slope(self) -> float:
        return (self.limit - self.ordinary) / (self.largest - self.ordinary)

    def applied(self, reward: np.ndarray) -> np.ndarray:
        size = np.abs(reward)
        return np.copysign(np.minimum(size, self.ordinary + self.slope * (size - self.ordinary).clip(0)), reward)


class ValueScale:
    """When the unit changes, the networks are rescaled so that their values stay true (van Hasselt et al., 2016)."""

    def __init__(self, networks: list[Network], envs: int, gamma: float) -> None:
        networks, self._gamma = list(dict.fromkeys(networks)), gamma
        # Looked up once, since the unit may creep up at every step.
        self._buffers = [network.get_buffer("largest_return") for network in networks]
        self.in_its_unit = [weights for network in networks for weights in network.value_outputs()]
        self.follows = False  # whether another process, which shares the networks, sets the unit
        self._sizes = RewardSizes(envs, gamma)
        self._largest = 0.0  # the networks' `largest_return`, without waiting for the device
        self._reviewed_at, self._reviewed_reward = 0, 0.0
        self.cap: Cap | None = None
        self._raised_limit = 0.0
        self._paid_at: list[int] = []  # the steps at which the greedy policy has paid a penalty since the last raise

    @property
    def unit(self) -> float:
        return self._largest / VALUE_RANGE or 1.0

    @property
    def least_summed_reward(self) -> float:
        """An n-step return ends before any lower reward, and bootstraps there.

        Otherwise each exploring step into a penalty would be blamed on the steps before it. That is sound only while
        the policy itself avoids the penalty. Once it has not, returns have one step.
        """
        return -math.inf if self.cap is None else math.inf if self._raised_limit else -self.cap.limit

    def scaled(self, reward: np.ndarray) -> np.ndarray:
        """Rewards, or n-step sums of them, as they are learned."""
        return (reward if self.cap is None else self.cap.applied(reward)) / np.float32(self.unit)

    def see(self, reward: np.ndarray, stops: np.ndarray, has_learned: bool, greedy: Callable[[], np.ndarray]) -> None:
        """`stops` is where the bootstrap ends. `greedy` tells which of the actions were the policy's own choice."""
        sizes = self._sizes
        if not sizes.steps:  # any unit so far came with the weights
            self._read_networks()
            sizes.assume_return(self._largest)
        sizes.see(reward, stops)
        if self.cap and has_learned and (paid := reward < -self.cap.limit).any():
            self._paid_at += (sizes.steps + np.flatnonzero(paid & greedy())).tolist()
        if sizes.steps >= self._reviewed_at + REVIEW_EVERY or sizes.largest_reward > self._reviewed_reward:
            self._reviewed_at, self._reviewed_reward = sizes.steps, sizes.largest_reward
            self.cap = self._cap_over(ordinary) if (ordinary := sizes.ordinary()) else None
        wanted = float(np.float32(self.cap.largest_return if self.cap else sizes.largest_return))
        if self.follows:
            self._read_networks()
        elif not self._largest / 1.5 <= wanted <= self._largest:
            self._set_unit(wanted, has_learned)

    def assume_return(self, size: float) -> None:
        """Allow for a return of this size, from the next step on."""
        self._sizes.assume_return(size)

    def fit(self, rewards: np.ndarray, stops: np.ndarray, has_learned: bool) -> None:
        """See [T, N] steps that the policy did not choose."""
        for reward, stop in zip(rewards, stops, strict=True):
            self.see(reward, stop, has_learned, lambda: np.zeros(rewards.shape[1], bool))

    def state_dict(self) -> State:
        return {
            "sizes": self._sizes.state_dict(),
            "reviewed": [self._reviewed_at, self._reviewed_reward],
            "cap": self.cap and list(self.cap),
            "raised_limit": self._raised_limit,
            "paid_at": self._paid_at,
        }

    def load_state_dict(self, state: State) -> None:
        self._read_networks()
        self._sizes.load_state_dict(state["sizes"])
        self._reviewed_at, self._reviewed_reward = state["reviewed"]
        self.cap = state["cap"] and Cap(*state["cap"])
        self._raised_limit, self._paid_at = state["raised_limit"], list(state["paid_at"])

    def _cap_over(self, ordinary: Ordinary) -> Cap | None:
        # A penalty that ends the episode must cost more than going on for ever does.
        cost_of_going_on = -ordinary.recent_mean / max(1 - self._gamma, 1 / LONGEST_HORIZON)
        limit = max(
            OVER_RETURNS * ordinary.largest_return,
            OVER_REWARDS * ordinary.largest_reward,
            1.5 * cost_of_going_on,
            self._raised_limit,
        )
        if spacing := self._steps_between_payments():
            # The penalties must outweigh all that is earned between them.
            enough = 3 * ordinary.recent_size * spacing
            limit = self._raised_limit = float(np.clip(enough, limit, RAISE_BY * limit))
        largest = self._sizes.largest_reward
        is_needed = largest > max(2 * limit, 2**GAP * ordinary.largest_reward)
        cap = Cap(min(ordinary.largest_return, limit / 2), largest, limit, max(ordinary.largest_return, limit))
        return cap if is_needed else None

    def _steps_between_payments(self) -> float | None:
        """If the greedy policy has been paying penalties for a while, and has not stopped."""
        paid, now = self._paid_at, self._sizes.steps
        if len(paid) < RAISE_AFTER or now < paid[0] + RAISE_EVERY:
            return None
        self._paid_at = []
        lately = [step for step in paid if 2 * step > paid[0] + now]
        return (now - paid[0]) / 2 / len(lately) if len(lately) >= RAISE_AFTER / 3 else None

    @torch.no_grad()
    def _set_unit(self, largest: float, has_learned: bool) -> None:
        """Where a penalty had set the unit and now gets a cap, its value stays the lowest, so nothing is rescaled."""
        for buffer in self._buffers:
            buffer.fill_(largest)
        if has_learned and 0 < self._largest < STALE_UNIT * largest:
            for weights in self.in_its_unit:
                weights.mul_(self._largest / largest)
        self._largest = largest

    def _read_networks(self) -> None:
        self._largest = float(self._buffers[0].cpu())
