"""Atari's actions as combinations of four directions and a button."""

import torch
from torch import Tensor

CONTROLS = ("UP", "DOWN", "LEFT", "RIGHT", "FIRE")
SHARED, OWN = 0.7, 0.35  # an action's own output counts for less, and so is learned more slowly


def joystick_mixture(action_names: tuple[str, ...]) -> Tensor:
    """[A, R]: each action as a sum of R outputs, one for each control that it uses and one of its own.

    What UPFIRE teaches about going up then holds for UP and UPLEFT too. Any values can still be represented.
    """
    uses = [[SHARED * (control in name) for name in action_names] for control in CONTROLS]
    own = [[OWN * (name == other) for name in action_names] for other in action_names]
    return torch.tensor(uses + own).T.contiguous()
