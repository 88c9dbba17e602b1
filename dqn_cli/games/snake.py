"""Eat and grow without hitting the wall or yourself. The rules are qlearning4k's."""

from collections import deque

import numpy as np
from gymnasium import spaces

from dqn_cli.games.board import EMPTY, PLAYER, PRIZE, WALL, BoardGame, Cell

HEADINGS = ((-1, 0), (1, 0), (0, -1), (0, 1))  # up, down, left and right in the picture; action 4 carries on
_BRIGHTNESS = np.zeros(4, np.float32)
_BRIGHTNESS[[WALL, PLAYER, PRIZE]] = 1, 1, 0.5


class Snake(BoardGame):
    def __init__(self, side: int = 10, render_mode: str | None = None) -> None:
        super().__init__(side, 6, render_mode)
        self._inside = dict.fromkeys((row, column) for row in range(1, side - 1) for column in range(1, side - 1))
        self.observation_space, self.action_space = spaces.Box(0, 1, (side, side), np.float32), spaces.Discrete(5)

    def _set_up(self) -> None:
        middle = self.side // 2
        self._body = deque((middle - back, middle) for back in (2, 1, 0))  # head first
        self._heading = HEADINGS[self.np_random.integers(2)]
        if self._heading == HEADINGS[1]:
            self._body.reverse()
        self._drop_fruit()

    def _move(self, action: int) -> tuple[float, bool]:
        body = self._body
        if action < len(HEADINGS) and HEADINGS[action] != (-self._heading[0], -self._heading[1]):
            self._heading = HEADINGS[action]
        head = self._moved(body[0], self._heading)
        body.pop()  # first, so that the head may follow the tail
        crashed = not self._is_free(head)
        body.appendleft(head)
        if crashed or head != self._fruit:
            return -crashed, crashed
        # The new segment carries the tail straight on, and ends the game if something is there.
        tail, before = body[-1], body[-2]
        grown = (2 * tail[0] - before[0], 2 * tail[1] - before[1])
        blocked = not self._is_free(grown)
        body.append(grown)
        self._drop_fruit()
        return len(body), blocked or self._fruit is None

    def _is_free(self, cell: Cell) -> bool:
        return cell in self._inside and cell not in self._body

    def _drop_fruit(self) -> None:
        free = list(filter(self._is_free, self._inside))
        self._fruit = free[self.np_random.integers(len(free))] if free else None

    def _observe(self) -> np.ndarray:
        board = np.empty((self.side, self.side), int)
        self._draw(board)
        return _BRIGHTNESS[board]

    def _draw(self, board: np.ndarray) -> None:
        board[:] = WALL
        board[1:-1, 1:-1] = EMPTY
        for cell in self._body:
            board[cell] = PLAYER
        if self._fruit:
            board[self._fruit] = PRIZE
