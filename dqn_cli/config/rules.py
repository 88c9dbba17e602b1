"""Settings that are each valid but do not go together. A setting either takes effect or is refused."""

from collections.abc import Iterator
from dataclasses import asdict

from dqn_cli.config.keys import Flat, flatten
from dqn_cli.core.errors import UserError
from dqn_cli.core.settings import Settings
from dqn_cli.networks.layer_string import parse_layers


def check_combination(settings: Settings, family: str, preset: Settings, given: Flat) -> None:
    """`preset` is what the run would use if the user had given no values."""
    actual, expected = flatten(asdict(settings)), flatten(asdict(preset))
    changed = [key for key in actual if key in given and actual[key] != expected.get(key)]
    for prefixes, reason in _without_effect(settings, family):
        for key in changed:
            if key.startswith(prefixes):
                raise UserError(f"{key}={actual[key]} would have no effect: {reason}. Leave it out, or change that.")
    for problem in _conflicts(settings):
        raise UserError(problem)


def _without_effect(settings: Settings, family: str) -> Iterator[tuple[tuple[str, ...], str]]:
    agent, output = settings.agent, settings.output
    if family != "atari":
        atari_only = ("env.sticky", "env.frame_skip", "env.noop_max", "env.fire", "agent.life_terminal")
        yield atari_only, f"it is for Atari, and {settings.env.id} is not an Atari game"
    else:
        yield ("env.mask", "env.action_names"), "Atari games name their own actions and mask none"
    if family == "vector":
        yield ("env.size", "agent.shift", "compute.layout"), "it is for images, and the observations are vectors"
    else:
        yield ("env.rescale",), "it is for vectors, and the observations are images"
    if not any(piece.kind == "conv" for piece in parse_layers(settings.network.layers or "")):
        yield ("network.width",), "it widens convolutions, and the network has none"
    if agent.kind == "pqn":
        replay_only = ("replay.", "checkpoint.replay", "agent.learn_start", "agent.train_every", "agent.updates")
        yield replay_only, "agent=pqn learns from fresh rollouts and has no replay"
        yield ("agent.n_step",), "agent=pqn uses lambda returns (agent.trace_lambda)"
        yield ("agent.double", "agent.munchausen", "agent.target_every", "agent.tau"), "agent=pqn has no target network"
    else:
        yield ("agent.rollout", "agent.epochs", "agent.trace_lambda"), "it is for agent=pqn"
    if output.distribution == "scalar":
        yield ("output.atoms",), "output.distribution is scalar"
        if agent.loss != "huber":
            yield ("agent.huber_delta",), f"agent.loss is {agent.loss}, not huber"
    else:
        yield ("agent.loss",), f"output.distribution={output.distribution} has a loss of its own"
    if output.distribution == "c51":
        yield ("agent.huber_delta",), "C51's loss is a cross-entropy"
    else:
        yield ("output.v_",), "output.distribution is not c51"
    switches = {
        "output.noisy is false": (output.noisy, ("output.noise",)),
        "agent.munchausen is false": (agent.munchausen, ("agent.munchausen_",)),
        "replay.prioritized is false": (settings.replay.prioritized, ("replay.alpha", "replay.beta")),
        "agent.optimizer is not RMSProp": (agent.optimizer.startswith("rmsprop"), ("agent.rmsprop_decay",)),
        "agent.target_every=0 means no target network": (agent.target_every, ("agent.tau", "agent.double")),
        "agent.lr_end_scale=1 keeps the rate constant": (agent.lr_end_scale != 1, ("agent.lr_steps",)),
    }
    for reason, (on, prefixes) in switches.items():
        if not on:
            yield prefixes, reason


def _conflicts(settings: Settings) -> Iterator[str]:
    agent, output, count = settings.agent, settings.output, settings.env.count
    if settings.steps is None and settings.minutes is None:
        yield "steps=null would never end. Set steps or minutes."
    if agent.double and agent.munchausen:
        yield (
            "agent.double and agent.munchausen do not combine: a Munchausen target averages over actions, so there is "
            "no greedy choice for the online network to make. Set one of them to false."
        )
    if output.distribution == "c51" and output.v_min >= output.v_max:
        yield f"output.v_min={output.v_min:g} must be below output.v_max={output.v_max:g}."
    if agent.kind == "pqn":
        if output.distribution != "scalar":
            yield f"output.distribution={output.distribution} needs a replay agent: pqn's lambda returns are scalars."
        if agent.batch_size > agent.rollout * count:
            yield (
                f"agent.batch_size={agent.batch_size} exceeds a rollout of agent.rollout={agent.rollout} times "
                f"env.count={count} steps. Lower the first, or raise one of the others."
            )
    elif settings.replay.capacity < (least := max(agent.batch_size, agent.n_step * count)):
        yield (
            f"replay.capacity={settings.replay.capacity} cannot hold one batch, or agent.n_step steps of every env. "
            f"Use {least} or more."
        )
