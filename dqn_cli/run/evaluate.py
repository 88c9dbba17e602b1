"""Playing whole episodes with a policy, on envs and generators of their own."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from dqn_cli.agents.exploration import epsilon_greedy
from dqn_cli.core.errors import UserError
from dqn_cli.core.randomness import generator
from dqn_cli.core.records import EnvSpec
from dqn_cli.envs import make_envs
from dqn_cli.envs.base import VectorEnv, draw_seed
from dqn_cli.envs.registry import atari_arguments, registration
from dqn_cli.policy import Policy

DEFAULT_CAP = 10_000  # steps, for an env with no limit of its own
MOST_ENVS = 10


@dataclass(frozen=True)
class Episode:
    score: float
    length: int
    cut_off: bool


def evaluate(
    policy: Policy,
    episodes: int,
    seed: int,
    epsilon: float,
    *,
    max_steps: int | None = None,
    threads: int = 1,
    render: bool = False,
    each_step: Callable[[VectorEnv, list[Episode]], None] = lambda envs, finished: None,
) -> list[Episode]:
    """Each env plays a share that is fixed beforehand: taking the first to finish would favour short episodes.

    `each_step` is called before every step with the episodes finished so far, and may raise to stop.
    """
    settings = policy.settings
    count = 1 if render else min(episodes, MOST_ENVS)
    env_settings = replace(settings.env, count=count, max_steps=max_steps or _episode_cap(policy))
    rng = generator(seed, "evaluation")
    left = np.bincount(np.arange(episodes) % count)
    score, length = np.zeros(count), np.zeros(count, int)
    finished: list[Episode] = []
    with closing(make_envs(env_settings, draw_seed(rng), threads=threads, render=render)) as envs:
        check_same_env(settings.env.id, policy.spec, envs.spec)
        while left.any():
            each_step(envs, finished)
            envs.send(epsilon_greedy(lambda: policy.stack_values(envs.latest.obs), envs.latest.mask, epsilon, rng))
            step = envs.recv()
            score += step.reward
            length += 1
            for env in np.flatnonzero(step.ended & (left > 0)):
                cut_off = step.truncated[env] and not step.terminated[env]
                finished.append(Episode(float(score[env]), int(length[env]), bool(cut_off)))
                score[env], length[env] = 0, 0
                left[env] -= 1
    return finished


def check_same_env(env_id: str, saved: EnvSpec, found: EnvSpec) -> None:
    for what in ("frame_shape", "dtype", "actions", "action_start", "mask_source"):
        if getattr(saved, what) != getattr(found, what):
            raise UserError(
                f"{env_id} has changed since the checkpoint: its {what.replace('_', ' ')} was {getattr(saved, what)} "
                f"and is {getattr(found, what)}. Restore the env, or train a new run."
            )


def _episode_cap(policy: Policy) -> int | None:
    env = policy.settings.env
    has_limit = atari_arguments(env.id) or registration(env.id).max_episode_steps
    return policy.settings.eval.max_steps or env.max_steps or (None if has_limit else DEFAULT_CAP)
