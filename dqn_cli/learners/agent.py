"""Putting an algorithm together with its learner, actor, source of batches and update schedule."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from dqn_cli.core.randomness import generator
from dqn_cli.core.records import EnvSpec, Experience, Goals, State, Step
from dqn_cli.core.schedules import Clock, linear
from dqn_cli.data.augment import shifted
from dqn_cli.data.device_replay.replay import DeviceReplay
from dqn_cli.data.device_replay.source import DeviceReplaySource
from dqn_cli.data.hindsight import HindsightReplay
from dqn_cli.data.replay import Replay, Transitions
from dqn_cli.data.replay_source import ReplaySource
from dqn_cli.data.rewards import as_learned
from dqn_cli.data.rollout import RolloutSource
from dqn_cli.data.two_player_replay import TwoPlayerReplay
from dqn_cli.device.compute import Compute
from dqn_cli.learners.actor import Actor, RolloutActor
from dqn_cli.learners.attributes import Attributes, move_attributes
from dqn_cli.learners.backends import make_backend
from dqn_cli.learners.following import TargetNetwork
from dqn_cli.learners.learner import Learner, make_optimizers
from dqn_cli.learners.metrics import UpdateMetrics
from dqn_cli.learners.scaling import Scaling
from dqn_cli.learners.schedule import PeriodicSchedule, RolloutSchedule, UpdateSchedule
from dqn_cli.learning.algorithm import algorithm_of, make_network, updates_run_users_code
from dqn_cli.learning.from_replay import ReplayAlgorithm
from dqn_cli.learning.from_rollouts import RolloutAlgorithm
from dqn_cli.networks.priors import Standardize
from dqn_cli.settings.schema import Settings


class Wiring(NamedTuple):
    """What differs between learning from a replay and from rollouts."""

    source: Any  # a BatchSource, which takes experience unless it is a log
    actor: Actor
    schedule: UpdateSchedule
    batch_size: int
    target: TargetNetwork | None = None


class Agent:
    """Builds those parts from a run's settings, stores the experience that it is given, and saves their state."""

    def __init__(self, settings: Settings, spec: EnvSpec, compute: Compute, goals: Goals | None = None) -> None:
        """With `goals`, its replay has hindsight."""
        network, rng = make_network(settings, spec, compute).placed(), generator(settings.seed, "agent")
        algorithm = self.algorithm = algorithm_of(settings)(settings.agent, network, settings.env.count, rng)
        self.clock, self._goals = Clock(), goals
        # These two move and share some of the algorithm's tensors, so they come before anything that holds one.
        move_attributes(algorithm, compute.device)
        self.scaling = Scaling(algorithm, settings, goals)
        # A CUDA graph copies a batch into tensors of its own, and can do so straight from main memory.
        device = torch.device("cpu") if compute.graphs and not compute.device_replay else compute.device
        wiring = self._wire(settings, device)
        self.source: ReplaySource | RolloutSource = wiring.source
        self.actor, self.schedule = wiring.actor, wiring.schedule
        self.learner = Learner(
            algorithm,
            make_optimizers(algorithm),
            make_backend(compute, algorithm),
            self.clock,
            wiring.batch_size,
            wiring.target,
            UpdateMetrics(compute.device, self.scaling.value_unit),
            targets_ahead=not updates_run_users_code(settings),  # which may change what a target depends on
            weighted=bool(wiring.target) and (settings.agent.normalize_values or spec.has_idle_steps),
        )
        self.attributes = Attributes(algorithm, compute.device)

    def _wire(self, settings: Settings, device: torch.device) -> Wiring:
        if isinstance(self.algorithm, ReplayAlgorithm):
            return _with_replay(self.algorithm, settings, device, self.clock, self.scaling, self._goals)
        assert isinstance(self.algorithm, RolloutAlgorithm)
        return _with_rollouts(self.algorithm, settings, device, self.clock, self.scaling)

    @property
    def replay(self) -> Replay | None:
        return self.source.replay if isinstance(self.source, ReplaySource) else None

    def begin(self, first: Step) -> None:
        self.source.begin(first)

    def add(self, experience: Experience) -> None:
        self.source.add(experience)
        self.scaling.see(experience, self.clock.steps, self.learner.updates)

    def start_from(self, weights: State) -> None:
        """Replace some or all of a new network's weights."""
        self.algorithm.network.load_state_dict(weights, strict=False)
        for follower in filter(None, (self.learner.target, self.learner.average)):
            follower.mix_in(1)

    def state_dict(self) -> State:
        """Without the weights that the policy file holds, and the replay."""
        return {
            **self.learner.state_dict(),
            "steps": self.clock.steps,
            "rng": self.algorithm.rng.bit_generator.state,
            "attributes": self.attributes.state_dict(),
            "source": self.source.state_dict(),
            "schedule": self.schedule.state_dict(),
            "scaling": self.scaling.state_dict(),
        }

    def load_state_dict(self, state: State) -> None:
        self.clock.steps = state["steps"]
        self.algorithm.rng.bit_generator.state = state["rng"]
        self.attributes.load_state_dict(state["attributes"])
        self.learner.load_state_dict(state)
        self.source.load_state_dict(state["source"])
        self.schedule.load_state_dict(state["schedule"])
        self.scaling.load_state_dict(state["scaling"])


def _with_replay(
    algorithm: ReplayAlgorithm,
    settings: Settings,
    device: torch.device,
    clock: Clock,
    scaling: Scaling,
    goals: Goals | None,
) -> Wiring:
    own, spec, envs = algorithm.settings, algorithm.spec, settings.env.count

    def beta() -> float:
        return linear(settings.replay.beta, 1, settings.replay.beta_steps or 1, clock.steps)

    def prepare(transitions: Transitions) -> Transitions:
        transitions = scaling.in_value_units(transitions)
        if not own.shift:
            return transitions
        obs = shifted(transitions.obs, spec, own.shift, algorithm.rng)
        return transitions._replace(obs=obs, next_obs=shifted(transitions.next_obs, spec, own.shift, algorithm.rng))

    sequence_steps = algorithm.sequence_steps(settings)
    # Standardize takes a batch's first rows as typical of the rest.
    shuffled = any(isinstance(layer, Standardize) for layer in algorithm.network.modules())
    arguments = settings.replay, spec, envs, own.n_step, own.gamma, settings.seed
    source: ReplaySource
    if algorithm.network.compute.device_replay:
        replay = DeviceReplay(*arguments, device)
        source = DeviceReplaySource(replay, spec, beta, scaling.reward_scale, own.shift, algorithm.rng, shuffled)
    else:
        if spec.two_player:
            in_memory: Replay = TwoPlayerReplay(*arguments, settings.env.hidden)
        else:
            in_memory = HindsightReplay(goals, partial(as_learned, own), *arguments) if goals else Replay(*arguments)
        source = ReplaySource(in_memory, device, beta, prepare, sequence_steps, shuffled)
    source.replay.least_summed_reward = scaling.least_summed_reward
    # Counting what the replay took in, not steps, makes a run that lost its replay refill it first.
    least = max(own.learn_start, 1, sequence_steps * envs)
    schedule = PeriodicSchedule(own, clock, lambda: source.transitions_added() >= least)
    return Wiring(source, Actor(algorithm, clock), schedule, own.batch_size, TargetNetwork(algorithm))


def _with_rollouts(
    algorithm: RolloutAlgorithm, settings: Settings, device: torch.device, clock: Clock, scaling: Scaling
) -> Wiring:
    own, spec = algorithm.settings, algorithm.spec

    def value_of(obs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return algorithm.act_and_value(obs, mask, clock.steps)[1]

    def augment(obs: np.ndarray) -> np.ndarray:
        return shifted(obs, spec, own.shift, algorithm.rng)

    source = RolloutSource(own.rollout, settings.env.count, spec, own.gamma, device, value_of, augment)
    source.in_value_units = scaling.reward_in_value_units
    scaling.rescale_with_networks(source.next_values)
    actor, schedule = RolloutActor(algorithm, clock, source), RolloutSchedule(algorithm, source)
    return Wiring(source, actor, schedule, type(algorithm).observations_held(settings).batch)
