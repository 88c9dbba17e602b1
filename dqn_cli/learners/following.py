"""Networks whose weights follow the online network's: the target network, and a policy that is an average."""

from functools import lru_cache
from typing import NamedTuple

from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from dqn_cli.learning.algorithm import Algorithm
from dqn_cli.learning.from_replay import ReplayAlgorithm

_averaging = lru_cache(16)(get_ema_multi_avg_fn)


class _Pairs(NamedTuple):
    """Tensors of the network that follows, and the online network's in the same order."""

    own: list[Tensor]
    online: list[Tensor]

    def copy(self) -> None:
        for own, online in zip(self.own, self.online, strict=True):
            own.copy_(online)


class _Follower:
    def __init__(self, algorithm: Algorithm, attribute: str) -> None:
        """The network that follows is that attribute of the algorithm."""
        self._algorithm, self._attribute = algorithm, attribute
        self._pairs = self._paired()

    def mix_in(self, share: float) -> None:
        # A user's code may have replaced a tensor since the last time.
        floats, counters = self._paired() if self._algorithm.network.compute.users_code else self._pairs
        counters.copy()
        if share == 1:
            floats.copy()
        else:
            _averaging(1 - share)(*floats, None)

    def _paired(self) -> tuple[_Pairs, _Pairs]:
        """Weights and running statistics; and counters, which cannot be averaged."""
        floats, counters = _Pairs([], []), _Pairs([], [])
        online = self._algorithm.network.state_dict()
        for name, tensor in getattr(self._algorithm, self._attribute).state_dict().items():
            if isinstance(tensor, Tensor):
                pairs = floats if tensor.is_floating_point() else counters
                pairs.own.append(tensor)
                pairs.online.append(online[name])
        return floats, counters


class TargetNetwork(_Follower):
    def __init__(self, algorithm: ReplayAlgorithm) -> None:
        super().__init__(algorithm, "target_network")
        self._settings = algorithm.settings

    def sync(self, count: int) -> None:
        """Each of `count` syncs mixes in the share `agent.tau` of the online weights."""
        self.mix_in(1 - (1 - self._settings.tau) ** count)


class AveragedPolicy(_Follower):
    """Its span grows with the run, so it neither lags at the start nor needs to know when the run will end."""

    def __init__(self, algorithm: Algorithm) -> None:
        super().__init__(algorithm, "saved_network")

    def follow(self, count: int, updates: int) -> None:
        """After a round of `count` updates, which has brought their number to `updates`."""
        span = max(1, self._algorithm.averaged_share() * updates)
        self.mix_in(1 - (1 - 1 / span) ** count)
