"""Walk to a goal that is somewhere else each episode. The rules are those of a variant of DeepCL's example."""

import numpy as np
from gymnasium import spaces

from dqn_cli.games.board import PLAYER, PRIZE, BoardGame

MOVES = ((0, 1), (0, -1), (1, 0), (-1, 0))  # right, left, down, up
GOAL_REWARD, BUMP_REWARD, MOVE_REWARD = 1.0, -0.1, -0.03


class GridWorld(BoardGame):
    """`distance_reward` is added for each step nearer to the goal, and taken away for each step further."""

    def __init__(self, side: int = 15, distance_reward: float = 0.0, render_mode: str | None = None) -> None:
        super().__init__(side, 3, render_mode)
        self._distance_reward = float(distance_reward)
        self.observation_space, self.action_space = spaces.Box(0, 1, (2, side, side), np.uint8), spaces.Discrete(4)

    def _set_up(self) -> None:
        cells = self.np_random.choice(self.side**2, 2, replace=False).tolist()
        self._goal, self._at = (divmod(cell, self.side) for cell in cells)

    def _move(self, action: int) -> tuple[float, bool]:
        before, distance = self._at, self._distance()
        self._at = self._moved(before, MOVES[action])
        arrived = self._at == self._goal
        reward = GOAL_REWARD if arrived else BUMP_REWARD if self._at == before else MOVE_REWARD
        return reward + self._distance_reward * (distance - self._distance()), arrived

    def _distance(self) -> int:
        return abs(self._at[0] - self._goal[0]) + abs(self._at[1] - self._goal[1])

    def _observe(self) -> np.ndarray:
        planes = np.zeros((2, self.side, self.side), np.uint8)
        planes[0][self._goal] = planes[1][self._at] = 1
        return planes

    def _draw(self, board: np.ndarray) -> None:
        board[self._goal], board[self._at] = PRIZE, PLAYER
