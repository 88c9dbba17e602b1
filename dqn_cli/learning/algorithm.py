"""An algorithm is one class: its settings, what it refuses, its network, how it acts, and its loss.

The runner does the rest: the clock, the envs, the replay, devices, saving, logging, evaluating and exporting.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules import module as torch_module
from torch.overrides import TorchFunctionMode

from dqn_cli.core.errors import UserError
from dqn_cli.core.records import EnvSpec
from dqn_cli.data.batch import BaseBatch
from dqn_cli.data.logged.variety import Variety
from dqn_cli.device.compute import Compute
from dqn_cli.networks.base import Network, trainable
from dqn_cli.settings.registry import PlugIn, registered, registering
from dqn_cli.settings.schema import AgentSettings, UnusedSettings, flat_settings
from dqn_cli.settings.schema import Settings as RunSettings
from dqn_cli.settings.stored import with_agent_settings

OwnSettings = TypeVar("OwnSettings", bound=AgentSettings)
_IN_REWARD_UNITS = ("agent.reward_scale", "agent.huber_delta", "agent.munchausen_tau", "output.v_min", "output.v_max")


class Loss:
    """What an update minimises: the mean of `per_sample` [B], under the replay's importance weights if it has any.

    `value` [B] is logged as train/q_mean. `error` [B] sets priorities in the replay; by default the loss does.
    """

    def __init__(self, per_sample: Tensor, value: Tensor | None = None, error: Tensor | None = None) -> None:
        self.per_sample, self.value, self._error = per_sample, value, error
        self.metrics: dict[str, Tensor] = {}

    @property
    def error(self) -> Tensor:
        return (self.per_sample if self._error is None else self._error).detach()

    def plus(self, name: str, term: Tensor) -> Self:
        """This loss with a term added, of one number for each sample or one for all. It is logged as train/<name>."""
        if not isinstance(term, Tensor) or term.shape not in ((), self.per_sample.shape):
            found = f"has shape {list(term.shape)}" if isinstance(term, Tensor) else f"is a {type(term).__name__}"
            raise UserError(
                f"Your agent's loss term '{name}' {found}. It must be a tensor of one number, or of one for each "
                f"sample: {list(self.per_sample.shape)}."
            )
        added = self.with_metric(name, term)
        added.per_sample = self.per_sample + term
        return added

    def with_metric(self, name: str, values: Tensor | float) -> Self:
        """The same loss, with the mean of `values` logged as train/<name>."""
        if name in (*self.metrics, "loss", "q_mean", "grad_norm", "epsilon", "lr", "updates"):
            raise UserError(f"Your agent's loss names a metric '{name}', and train/{name} is taken. Rename it.")
        if not isinstance(values, Tensor):
            values = torch.full((), float(values), device=self.per_sample.device)
        logged = copy.copy(self)
        logged.metrics = {**self.metrics, name: values.detach().float().mean()}
        return logged


@dataclass
class Objective:
    """A loss, and the parameters that it moves with an optimiser of their own."""

    loss: Callable[[Any], Loss]
    parameters: list[Tensor]
    name: str = ""  # needed by all but the first objective, for the metric train/<name>_loss
    every: int = 1  # it is minimised once in this many updates
    lr_scale: float = 1.0


class Advice(NamedTuple):
    """What to tell a user whose run is going badly, in terms of the algorithm's own settings."""

    no_reward: str = "agent=bootstrapped, or more noise"  # what to try if exploration has found no reward
    weak_greedy_policy: str = "Its greedy actions are worse than its sampled ones: train for more steps."
    divergence: tuple[str, ...] = ("network.layer_norm=true", "agent.max_grad_norm=10")  # to try if values diverge
    value_scaling: str = ""  # a setting that would make it independent of the rewards' scale


class ObservationsHeld(NamedTuple):
    """How many observations are in memory besides the replay's, for the check at start-up."""

    batch: int  # in one update
    batch_setting: str  # the key that lowers that number
    rollout: int = 0


class Algorithm:
    """Subclass `ReplayAlgorithm` or `RolloutAlgorithm`, as the data that it learns from requires.

    Attributes that are modules, tensors, arrays or generators, and plain values that change, are saved with the run.
    """

    Settings: ClassVar[type[AgentSettings]] = AgentSettings
    preset: ClassVar[str | None] = None  # the preset that a user's subclass starts from
    action_kinds: ClassVar[tuple[str, ...]] = ("discrete", "grouped")  # or "continuous"
    reads_output: ClassVar[bool] = False  # whether its network follows the `output.*` settings
    has_memory: ClassVar[bool] = False  # whether it can learn with `network.memory`
    needs_log: ClassVar[bool] = False  # whether it is made for logged data, and refuses to run without
    improves_on_log: ClassVar[bool] = True  # whether it tries to do better than a log did
    values_are_returns: ClassVar[bool] = True  # so that the rewards bound them, and divergence can be detected
    # Keys of its own settings that the config treats specially.
    transferred_settings: ClassVar[tuple[str, ...]] = ("agent.normalize_values",)  # by `transfer.part=all`
    defining_settings: ClassVar[tuple[str, ...]] = ()  # switches whose value a preset's name promises
    fixed_if_zero: ClassVar[tuple[str, ...]] = ("agent.rmsprop_momentum",)  # a resume cannot change them to or from 0
    scalar_loss_settings: ClassVar[tuple[str, ...]] = ()  # giving one replaces a preset's histogram by a scalar output

    def __init__(self, settings: AgentSettings, network: Network, envs: int, rng: np.random.Generator) -> None:
        self.settings, self.network, self.envs, self.rng = settings, network, envs, rng
        self.spec: EnvSpec = network.spec
        self.saved_network = network  # the policy, which is evaluated, played and exported

    @classmethod
    def build_network(cls, settings: RunSettings, spec: EnvSpec, compute: Compute) -> Network:
        raise NotImplementedError(f"{cls.__name__} must define build_network")

    def act(self, obs: np.ndarray, mask: np.ndarray, step: int) -> np.ndarray:
        """An action for each of N envs, from stacks [N, H, *frame] and the legal actions [N, A]."""
        raise NotImplementedError(f"{type(self).__name__} must define act")

    def loss(self, batch: Any) -> Loss:
        """What to minimise on a batch."""
        raise NotImplementedError(f"{type(self).__name__} must define loss")

    def objectives(self) -> list[Objective]:
        """What each update minimises, in turn."""
        return [Objective(self.loss, trainable(self.network) + self.extra_parameters())]

    def follow_schedules(self, step: int) -> None:
        """Called before each round of updates. What it changes for `loss` must be a tensor, changed in place."""

    def tether_switch(self) -> Tensor | None:
        """The saved network's flag that holds it near a log's rule, if it has one. No loss may read it."""
        return None

    def can_prepare_targets(self) -> bool:
        """Whether an update leaves the next one's targets as they were, so that several can be computed at once."""
        return False

    def prepare_targets(self, batch: Any) -> Tensor:
        """Those targets, which `loss` then finds in `batch.extras["target"]`."""
        raise NotImplementedError

    def from_sequences(self, batch: Any) -> BaseBatch:
        """What `loss` gets for a batch of sequences, which has the extras `begins` and `lengths`."""
        raise NotImplementedError

    def observe(self, ended: np.ndarray) -> None:
        """Called after each step with the envs whose episode has ended, and with all of them at the start."""

    def epsilon(self, step: int) -> float:
        """The chance of a random action."""
        return 0.0

    def averaged_share(self) -> float:
        """Unless 0, `saved_network` is kept an average of `network` over about this last share of the updates."""
        return 0.0

    def playing_network(self) -> Network:
        """The one that chooses the actions in training."""
        return self.saved_network

    def main_networks(self) -> list[Network]:
        """The network, and any copies that follow it."""
        return [self.network]

    def extras(self) -> list[nn.Module | nn.Parameter]:
        """Modules and parameters that a subclass keeps beside its networks."""
        return [
            each
            for each in vars(self).values()
            if isinstance(each, nn.Module | nn.Parameter) and not any(each is own for own in self.main_networks())
        ]

    def extra_parameters(self) -> list[Tensor]:
        found = (trainable(each) if isinstance(each, nn.Module) else [each] for each in self.extras())
        in_network = set(self.network.parameters())
        return [each for each in dict.fromkeys(one for some in found for one in some) if each not in in_network]

    @classmethod
    def unused_settings(cls, settings: RunSettings) -> UnusedSettings:
        """Settings that would have no effect with these, and why. A user who gives one is refused."""
        if not cls.reads_output:
            yield ("output.",), f"it is for a Q network, which agent={settings.agent.name} does not have"
        if settings.agent.normalize_values:
            yield ("agent.reward_scale",), "agent.normalize_values finds the scale"

    @classmethod
    def conflicts(cls, settings: RunSettings, action_kind: str) -> Iterator[str]:
        """What is wrong with settings that are each valid, and how to fix it."""
        yield from ()

    @classmethod
    def preset_overrides(cls, settings: RunSettings) -> dict[str, Any]:
        """Values that replace the preset's own, where those would conflict with what the user has set."""
        actual, plain = (flat_settings(each) for each in (settings, RunSettings(agent=type(settings.agent)())))
        in_reward_units = any(actual.get(key) != plain.get(key) for key in _IN_REWARD_UNITS)
        return {"agent.normalize_values": False} if in_reward_units else {}

    @classmethod
    def settings_for_log(cls, variety: Variety) -> dict[str, Any]:
        """Values that suit the log of a run with no env. They replace the preset's own."""
        return {}

    @classmethod
    def describe(cls, settings: RunSettings) -> list[object]:
        """Phrases that describe the agent in the plan printed at the start. Falsy ones are left out."""
        return [settings.agent.normalize_values and "normalised values"]

    @classmethod
    def describe_network(cls, settings: RunSettings) -> list[object]:
        return []

    @classmethod
    def too_short(cls, settings: RunSettings, steps: int) -> Iterator[tuple[str, str]]:
        """Reasons why a run of `steps` is too short to learn, each with the setting to lower."""
        yield from ()

    @classmethod
    def return_bounds(cls, settings: RunSettings) -> tuple[float, float] | None:
        """The lowest and highest discounted return that it can represent, if there are such."""
        return None

    @classmethod
    def warm_up_steps(cls, settings: RunSettings) -> int:
        """Steps of random play before the first update."""
        return 0

    @classmethod
    def steps_per_round(cls, settings: RunSettings) -> int:
        """Steps of each env that a worker process takes between its reports."""
        return 1

    @classmethod
    def advice(cls, settings: RunSettings) -> Advice:
        scaled = settings.agent.normalize_values or settings.agent.clip_reward
        return Advice(value_scaling="" if scaled else "agent.normalize_values=true")

    @classmethod
    def observations_held(cls, settings: RunSettings) -> ObservationsHeld:
        raise _no_kind_of_data(cls)

    @classmethod
    def smoke_test_settings(cls, settings: RunSettings, updates: int) -> int:
        """Change `settings` so that the network acts and makes `updates` full-sized updates as early as possible.

        Returns the steps of each env that this takes.
        """
        raise _no_kind_of_data(cls)

    @classmethod
    def workers(cls, settings: RunSettings) -> int:
        """How many processes play and update shared weights, as in A3C. With 0, the run's own process learns."""
        return 0


def _no_kind_of_data(algorithm: type[Algorithm]) -> UserError:
    return UserError(f"{algorithm.__name__} must be a subclass of dqn_cli.ReplayAlgorithm or RolloutAlgorithm.")


def agent_settings(settings: RunSettings, own_class: type[OwnSettings]) -> OwnSettings:
    """`settings.agent`, typed as the algorithm's own `Settings`."""
    return cast(OwnSettings, settings.agent)


def register_agent(name: str) -> Callable[[PlugIn], PlugIn]:
    """Make an algorithm available as `agent=module:name`. The fields of its `Settings` become `agent.*` keys."""

    def check(cls: Any) -> None:
        if not (isinstance(cls, type) and issubclass(cls, Algorithm)):
            raise UserError(f'@register_agent("{name}") belongs on a subclass of dqn_cli.QLearning, not on {cls!r}.')
        if not all(issubclass(cls.Settings, base.Settings) for base in cls.__mro__ if issubclass(base, Algorithm)):
            raise UserError(f"{cls.__name__}.Settings must be a subclass of {cls.__mro__[1].__name__}.Settings.")
        own = vars(cls.Settings)
        if untyped := [key for key, value in own.items() if _lacks_a_type(key, value, own)]:
            raise UserError(f"{cls.__name__}.Settings.{untyped[0]} needs a type, as in `{untyped[0]}: float = ...`.")
        if "__dataclass_fields__" not in own:
            dataclass(cls.Settings)

    return registering("agent", name, check)


def _lacks_a_type(key: str, value: Any, namespace: Any) -> bool:
    is_value = isinstance(value, dataclasses.Field | int | float | str) and not key.startswith("_")
    return is_value and key not in namespace.get("__annotations__", {})


def algorithm_of(settings: RunSettings) -> type[Algorithm]:
    return registered("agent", settings.agent.kind).plug_in


def usable(stored: RunSettings) -> RunSettings:
    """Stored settings, with their `agent` section converted to the algorithm's `Settings` class."""
    return with_agent_settings(stored, algorithm_of(stored).Settings)


def make_network(settings: RunSettings, spec: EnvSpec, compute: Compute) -> Network:
    algorithm = algorithm_of(settings)
    network = algorithm.build_network(settings, spec, compute)
    if settings.agent.normalize_values:
        network.largest_return = torch.zeros(())
    return network.ready(settings.transfer.freeze)


def is_built_in(settings: RunSettings) -> bool:
    """Whether neither the algorithm nor the network is a user's."""
    return registered("agent", settings.agent.kind).is_built_in and not settings.network.module


def updates_run_users_code(settings: RunSettings) -> bool:
    """Through a user's agent or network, or a hook on every module. Callbacks run only between steps."""
    global_hooks = any(hooks for name, hooks in vars(torch_module).items() if name.endswith("_hooks"))
    return global_hooks or not is_built_in(settings)


def network_outline(settings: RunSettings, spec: EnvSpec) -> Network:
    """A network to read sizes from. A built-in one is made on the meta device, so it takes no memory."""
    with torch.device("meta" if is_built_in(settings) else "cpu"), torch.random.fork_rng(devices=[]), _NoMetaDraws():
        return make_network(settings, spec, Compute())


class _NoMetaDraws(TorchFunctionMode):
    """Skips drawing weights that hold no data, for which recent torch takes half a second to import SymPy."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if getattr(func, "__name__", "").endswith(("uniform_", "normal_")):
            tensor = args[0] if args else kwargs["tensor"]
            if tensor.is_meta:
                return tensor
        return func(*args, **kwargs)
