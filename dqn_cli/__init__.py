"""Deep Q-learning from the command line. The only public Python name is `load_policy`."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from os import PathLike

    from dqn_cli.policy import Policy

__version__ = "0.1.0"
__all__ = ["load_policy"]


def load_policy(path: str | PathLike[str]) -> Policy:
    """Load a trained policy, on the CPU in fp32, from a run's name or folder, a step folder or a `.pt` file."""
    from dqn_cli.policy import Policy  # imported late, so that `dqn --help` need not wait for torch

    return Policy.load(str(path))
