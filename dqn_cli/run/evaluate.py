"""Playing whole episodes with a policy, on envs and generators of their own."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dqn_cli.core.errors import UserError
from dqn_cli.core.randomness import generator
from dqn_cli.core.records import EnvSpec
from dqn_cli.envs.base import VectorEnv, draw_seed
from dqn_cli.envs.make import make_envs
from dqn_cli.envs.registry import atari_arguments, registration
from dqn_cli.media.video import Video
from dqn_cli.policy import Policy

DEFAULT_CAP = 10_000  # steps, for an env with no limit of its own
MOST_ENVS = 10


@dataclass(frozen=True)
class Episode:
    score: float
    length: int
    cut_off: bool


EachStep = Callable[[VectorEnv, np.ndarray, list[Episode]], None]


def evaluate(
    policy: Policy,
    episodes: int,
    seed: int,
    *,
    max_steps: int | None = None,
    threads: int = 1,
    render: bool = False,
    each_step: EachStep = lambda envs, scores, finished: None,
) -> list[Episode]:
    """Each env plays a share that is fixed beforehand: taking the first to finish would favour short episodes.

    `each_step` is called before every step with the policy's scores and the episodes finished, and may raise to stop.
    """
    settings = policy.settings
    count = 1 if render else min(episodes, MOST_ENVS)
    env_settings = replace(settings.env, count=count, max_steps=max_steps or _episode_cap(policy))
    rng = generator(seed, "evaluation")
    left = np.bincount(np.arange(episodes) % count)
    score, length = np.zeros(count), np.zeros(count, int)
    memory = policy.empty_memory(count)
    finished: list[Episode] = []
    with closing(make_envs(env_settings, draw_seed(rng), threads=threads, render=render)) as envs:
        check_same_env(settings.env.id, policy.spec, envs.spec)
        while left.any():
            scores, memory = policy.scores(envs.latest.obs, memory)
            each_step(envs, scores, finished)
            envs.send(policy.choose(scores, envs.latest.mask, settings.eval.epsilon, rng))
            step = envs.recv()
            memory[step.ended] = 0
            score += step.reward
            length += 1
            for env in np.flatnonzero(step.ended & (left > 0)):
                cut_off = step.truncated[env] and not step.terminated[env]
                finished.append(Episode(float(score[env]), int(length[env]), bool(cut_off)))
                score[env], length[env] = 0, 0
                left[env] -= 1
    return finished


def record_clip(policy: Policy, each_step: EachStep) -> bytes:
    """A GIF of the first `eval.clip_steps` steps of an episode; empty if that is 0."""
    settings = policy.settings
    if not settings.eval.clip_steps:
        return b""

    def film(envs: VectorEnv, scores: np.ndarray, finished: list[Episode]) -> None:
        each_step(envs, scores, finished)
        video.add(envs.render(), envs.frames_per_second)

    with tempfile.TemporaryDirectory(prefix="dqn-") as folder:
        path, steps = Path(folder, "clip.gif"), settings.eval.clip_steps
        with closing(Video(path)) as video:
            evaluate(policy, 1, settings.seed, max_steps=steps, render=True, each_step=film)
        return path.read_bytes()


def check_same_env(env_id: str, saved: EnvSpec, found: EnvSpec) -> None:
    for what in ("frame_shape", "dtype", "actions", "action_start", "action_space", "mask_source"):
        if getattr(saved, what) != getattr(found, what):
            raise UserError(
                f"{env_id} has changed since the checkpoint: its {what.replace('_', ' ')} was {getattr(saved, what)} "
                f"and is {getattr(found, what)}. Restore the env, or train a new run."
            )


def _episode_cap(policy: Policy) -> int | None:
    env = policy.settings.env
    has_limit = atari_arguments(env.id) or registration(env.id).max_episode_steps
    return policy.settings.eval.max_steps or env.max_steps or (None if has_limit else DEFAULT_CAP)
