"""Move a basket under a falling fruit. The rules are qlearning4k's."""

import numpy as np
from gymnasium import spaces

from dqn_cli.games.board import EMPTY, PLAYER, PRIZE, BoardGame


class Catch(BoardGame):
    def __init__(self, side: int = 10, render_mode: str | None = None) -> None:
        super().__init__(side, 4, render_mode)
        self.observation_space, self.action_space = spaces.Box(0, 1, (side, side), np.uint8), spaces.Discrete(3)

    def _set_up(self) -> None:
        self._row, self._column = 0, int(self.np_random.integers(self.side - 1))
        self._basket = int(self.np_random.integers(1, self.side - 2))  # its centre

    def _move(self, action: int) -> tuple[float, bool]:
        self._basket = min(max(self._basket + action - 1, 1), self.side - 1)
        self._row += 1
        if self._row < self.side - 1:
            return 0, False
        return 1 if abs(self._column - self._basket) <= 1 else -1, True

    def _observe(self) -> np.ndarray:
        board = np.full((self.side, self.side), EMPTY)
        self._draw(board)
        return (board != EMPTY).astype(np.uint8)

    def _draw(self, board: np.ndarray) -> None:
        board[-1, self._basket - 1 : self._basket + 2] = PLAYER
        board[self._row, self._column] = PRIZE
