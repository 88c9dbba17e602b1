"""What the games share: a square board that is drawn as coloured cells."""

from typing import Any

import gymnasium
import numpy as np

Cell = tuple[int, int]  # row, column
EMPTY, WALL, PLAYER, PRIZE = range(4)
_COLOURS = np.array([(24, 26, 33), (96, 102, 120), (86, 180, 233), (240, 190, 60)], np.uint8)
_PICTURE_SIDE = 240


class BoardGame(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 8}  # noqa: RUF012 (Gymnasium declares it so)

    def __init__(self, side: int, smallest: int, render_mode: str | None) -> None:
        if not (isinstance(side, int) and smallest <= side <= 100):
            raise ValueError(f"side must be a whole number from {smallest} to 100")
        self.side, self.render_mode = side, render_mode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._set_up()
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        reward, over = self._move(int(action))
        return self._observe(), float(reward), over, False, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        board = np.full((self.side, self.side), EMPTY)
        self._draw(board)
        scale = _PICTURE_SIDE // self.side
        return _COLOURS[board].repeat(scale, 0).repeat(scale, 1)

    def _moved(self, cell: Cell, by: Cell) -> Cell:
        """A move off the board stays where it is."""
        row, column = cell[0] + by[0], cell[1] + by[1]
        return (row, column) if 0 <= row < self.side and 0 <= column < self.side else cell

    def _set_up(self) -> None:
        raise NotImplementedError

    def _move(self, action: int) -> tuple[float, bool]:
        """The reward, and whether the game is over."""
        raise NotImplementedError

    def _observe(self) -> Any:
        raise NotImplementedError

    def _draw(self, board: np.ndarray) -> None:
        raise NotImplementedError
