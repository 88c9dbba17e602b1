"""A path between holes, from the bottom left to the top right. The rules are deep-rl-tensorflow's."""

import numpy as np
from gymnasium import spaces

from dqn_cli.games.board import PLAYER, PRIZE, WALL, BoardGame

MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))  # left, down, right, up; further actions do nothing
GOAL_REWARD, HOLE_REWARD = 10, -1


class Corridor(BoardGame):
    """A step towards the goal pays 1 and a step back costs 1.

    With `original_rewards` a step back pays 1 too, unless it is onto the start, so that pacing beats finishing.
    """

    def __init__(
        self, side: int = 4, actions: int = 5, original_rewards: bool = False, render_mode: str | None = None
    ) -> None:
        super().__init__(side, 3, render_mode)
        turn, last = (side - 1) // 2, side - 1
        path = [(row, 0) for row in range(last, turn, -1)] + [(turn, column) for column in range(side)]
        path += [(row, last) for row in range(turn - 1, -1, -1)]
        self._progress = {cell: steps for steps, cell in enumerate(path)}
        self._start, self._goal, self._original_rewards = path[0], path[-1], original_rewards
        self.observation_space, self.action_space = spaces.Discrete(side * side), spaces.Discrete(actions)

    def _set_up(self) -> None:
        self._at = self._start

    def _move(self, action: int) -> tuple[float, bool]:
        before = self._at
        self._at = self._moved(before, MOVES[action]) if action < len(MOVES) else before
        if self._at == self._goal or self._at not in self._progress:
            return GOAL_REWARD if self._at == self._goal else HOLE_REWARD, True
        if self._original_rewards:
            return self._at not in (before, self._start), False
        return self._progress[self._at] - self._progress[before], False

    def _observe(self) -> int:
        return self._at[0] * self.side + self._at[1]

    def _draw(self, board: np.ndarray) -> None:
        board[tuple(zip(*self._progress, strict=True))] = WALL
        board[self._goal], board[self._at] = PRIZE, PLAYER
