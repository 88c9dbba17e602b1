"""Saving what an algorithm and its networks keep in their attributes, so that a user's resume with no code for it."""

import torch
from torch import Tensor, nn

from dqn_cli.core.records import State
from dqn_cli.core.saving.saver import Saver, Snapshot
from dqn_cli.core.saving.shared_state import SharedState
from dqn_cli.learning.algorithm import Algorithm


class Attributes:
    def __init__(self, algorithm: Algorithm, device: torch.device) -> None:
        """Make it last, so that it also finds in place what the algorithm makes for its objectives."""
        networks, self._device = algorithm.main_networks(), device
        self.unsaved: list[str] = []  # what the last snapshot had to leave out
        modules = [module for network in networks for module in network.modules()]
        saved_elsewhere = [algorithm.settings, algorithm.rng, *(each for one in networks for each in _tensors(one))]
        self._algorithm, self._modules = algorithm, modules
        self._policy = network_saver(algorithm.saved_network)
        self._saver = Saver(algorithm, excluded=saved_elsewhere, weights_elsewhere=modules, all_arrays=True)

    def snapshot(self) -> Snapshot:
        snapshot = self._saver.snapshot()
        self.unsaved = snapshot.unsaved
        return snapshot

    def of_saved_network(self) -> State:
        """What a policy needs besides the weights. It is empty unless the network has a module of the user's."""
        return self._policy.snapshot().changes

    def state_dict(self) -> State:
        return self.snapshot().changes

    def load_state_dict(self, state: State) -> None:
        self._saver.load(state, self._device)

    def shared_state(self) -> list[str]:
        """Global and class-level variables that its code changes."""
        return SharedState([self._algorithm, *self._modules]).changed


def move_attributes(algorithm: Algorithm, device: torch.device) -> None:
    """Its modules and tensors, other than its networks, which are there already."""
    for name, value in vars(algorithm).items():
        if isinstance(value, nn.Parameter):
            value.data = value.data.to(device)
        elif isinstance(value, nn.Module | Tensor) and not any(value is each for each in algorithm.main_networks()):
            setattr(algorithm, name, value.to(device))


def network_saver(network: nn.Module) -> Saver:
    """For the attributes of a newly made network that its `state_dict` leaves out."""
    return Saver(network, excluded=_tensors(network), weights_elsewhere=network.modules(), all_arrays=True)


def _tensors(network: nn.Module) -> list[Tensor]:
    return [*network.parameters(), *network.buffers()]
