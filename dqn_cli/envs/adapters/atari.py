"""Atari games as a vector env: their lives, and the journals that can rebuild them."""

import math
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from dqn_cli.core.errors import UserError
from dqn_cli.core.randomness import generator
from dqn_cli.core.records import EnvSpec, State, Step
from dqn_cli.envs.atari.arguments import atari_options
from dqn_cli.envs.atari.emulators import Emulators, Info, emulators_class
from dqn_cli.envs.atari.options import AtariOptions
from dqn_cli.envs.atari.remote import RemoteEmulators
from dqn_cli.envs.base import EnvRequest, Journal, draw_seed
from dqn_cli.envs.spaces.observations import describe, describe_atari
from dqn_cli.envs.workers.pool import Ask

# A seeded reset lets the journal start afresh but reloads the ROM, so it waits for this many steps and a game over.
RESEED_AFTER = 2000
LONG_JOURNAL = 10  # times that, where the emulators are what a run waits for: they all stand still during a reload
FIRE_MISS = 1e-5  # the chance, at most, that sticky actions swallow FIRE for as long as it is held
MOST_FIRE_FRAMES = 120
# A policy keeps those that may come from a registration, so that an export needs none of the user's modules.
SAVED_OPTIONS = ("game", "mode", "difficulty", "obs_type", "full_action_space", "sticky")


class AtariEnvs:
    latest: Step
    info: Info  # the emulators' lives and frame counters
    _twin_info: Info

    def __init__(self, request: EnvRequest) -> None:
        settings, placement = request.settings, request.placement
        options, count = atari_options(settings), settings.count
        kind, self._obs_type = emulators_class(options), options.obs_type
        self._journals = [Journal(1) for _ in range(count)]
        self._emulators: Emulators
        if placement.workers:
            self._emulators = RemoteEmulators(options, count, placement, settings.timeout, self._revive)
        else:
            self._emulators = kind(options, count, request.threads)
        # The native vector env cannot render, so a full-colour twin of the first env gets the same seeds and actions.
        screen = replace(options, obs_type="rgb", size=(210, 160), history=1)
        self._twin = kind(screen, 1, 1) if request.render else None
        if options.obs_type == "ram":
            encoding = describe(spaces.Box(0, 255, options.stack_shape[1:], np.uint8), replace(settings, rescale=False))
        else:
            encoding = describe_atari(options.size[0], channels=3 if options.obs_type == "rgb" else 1)
        encoding["atari"] = {name: getattr(options, name) for name in SAVED_OPTIONS}
        names = self._emulators.action_names
        self.spec = EnvSpec.of(encoding, settings.history, names, action_start=0, mask_source=None)
        self.max_steps: int | None = math.ceil(options.max_frames / settings.frame_skip)
        self.frames_per_second = 60 / settings.frame_skip
        self._fire_steps = _steps_to_hold_fire(options) if options.fire and "FIRE" in names else 0
        self._firing: dict[int, int] = {}  # by env, the steps for which FIRE still replaces the agent's action
        self._count = settings.count
        self._mask = np.ones((settings.count, self.spec.actions), bool)
        self._rng = generator(request.seed, "envs")
        self._reseed_after = RESEED_AFTER * (LONG_JOURNAL if request.long_journals else 1)
        self.reset()

    def reset(self) -> None:
        self._reseed({env: draw_seed(self._rng) for env in range(self._count)})

    def send(self, action: np.ndarray) -> None:
        if self._firing:
            action = action.copy()
            action[list(self._firing)] = self.spec.action_names.index("FIRE")
        self._send(action)

    def recv(self) -> Step:
        step = self._receive()
        stale = [env for env in self._ended if len(self._journals[env].actions) >= self._reseed_after]
        if stale:
            self._reseed({env: draw_seed(self._rng) for env in stale})
            self.latest = step._replace(obs=self.latest.obs)
        return self.latest

    def render(self) -> np.ndarray:
        return self._screen[0, 0]

    def learned(self) -> State:
        return {}

    def change(self, name: str, value: Any, is_call: bool) -> list[Any]:
        raise UserError(f"An Atari game has no '{name}' to change. Give its mode and difficulty in env.kwargs.")

    def unsaved(self) -> list[str]:
        return []

    def shared_state(self) -> list[str]:
        return []

    def state_dict(self) -> State:
        journals = [journal.state_dict() for journal in self._journals]
        return {"rng": self._rng.bit_generator.state, "journals": journals, "checksum": self._checksum()}

    def restore(self, state: State) -> bool:
        self._rng.bit_generator.state = state["rng"]
        for seeds, actions in _replaying(dict(enumerate(map(Journal.from_state, state["journals"])))):
            if seeds:
                self._reseed(seeds)
            if actions:
                self._send(np.array(list(actions.values())))
                self._receive()
        return self._checksum() == state["checksum"]

    def close(self) -> None:
        if isinstance(self._emulators, RemoteEmulators):
            self._emulators.pool.close()
        del self._emulators, self._twin  # their destructors join the threads

    def _revive(self, envs: range, ask: Ask) -> set[int]:
        for seeds, actions in _replaying({env: self._journals[env] for env in envs}):
            if seeds:
                ask("reset", seeds)
            if actions:
                ask("step", actions)
        return set()

    def _send(self, action: np.ndarray) -> None:
        self._emulators.send(action)
        if self._twin is not None:
            self._twin.send(action[:1])
            self._screen, *_, self._twin_info = self._twin.recv()
        self._actions = action.tolist()

    def _receive(self) -> Step:
        obs, reward, terminated, truncated, info = self._emulators.recv()
        for journal, chosen in zip(self._journals, self._actions, strict=True):
            journal.actions.append(chosen)
        ended = terminated | truncated
        self._ended: list[int] = np.flatnonzero(ended).tolist()
        if self._firing or self._ended:
            self._firing = {env: left - 1 for env, left in self._firing.items() if left > 1}
            self._hold_fire(self._ended)
        # Where a game ended, `lives` already belongs to the next one.
        life_lost = (info["lives"] < self.info["lives"]) & ~ended
        self.info = info
        obs = self._frames(obs)
        final_obs = self._frames(info["final_obs"]) if "final_obs" in info else obs
        picture = self._twin_info["final_obs"][0, 0] if self._twin is not None and ended[0] else None
        outcome = reward.astype(float), terminated, truncated, life_lost
        self.latest = Step(obs, self._mask, *outcome, final_obs, self._mask, final_picture=picture)
        return self.latest

    def _reseed(self, seeds: dict[int, int]) -> None:
        """Start new games in the given envs, which must be in ascending order."""
        chosen = np.isin(np.arange(self._count), list(seeds))
        obs, self.info = self._emulators.reset(seed=np.array(list(seeds.values())), options={"reset_mask": chosen})
        if self._twin is not None and 0 in seeds:
            self._screen = self._twin.reset(seed=np.array([seeds[0]]), options={"reset_mask": chosen[:1]})[0]
        for env, seed in seeds.items():
            self._journals[env] = Journal(seed)
        self._hold_fire(seeds)
        self.latest = Step.first(self._frames(obs), self._mask)

    def _hold_fire(self, envs: Iterable[int]) -> None:
        if self._fire_steps:
            self._firing |= dict.fromkeys(envs, self._fire_steps)

    def _frames(self, stacks: np.ndarray) -> np.ndarray:
        """The emulators' bytes as the spec's frames, [N, H, *frame]."""
        if self._obs_type == "grayscale":
            return stacks[:, :, None]
        if self._obs_type == "rgb":
            return np.ascontiguousarray(stacks.transpose(0, 1, 4, 2, 3))
        return stacks * np.float32(1 / 255)

    def _checksum(self) -> int:
        shown = (self.latest.obs, self.info["lives"], self.info["episode_frame_number"])
        return zlib.crc32(b"".join(array.tobytes() for array in shown))


def _steps_to_hold_fire(options: AtariOptions) -> int:
    """A reset presses FIRE for one frame, which a sticky action can swallow, so the first steps press it too.

    The native vector env cannot step one emulator alone, so these are the agent's steps and not extra ones.
    """
    frames = next((n for n in range(MOST_FIRE_FRAMES) if options.sticky ** (n + 1) < FIRE_MISS), MOST_FIRE_FRAMES)
    return math.ceil(frames / options.frame_skip)


def _replaying(journals: dict[int, Journal]) -> Iterator[tuple[dict[int, int], dict[int, int]]]:
    """The seeds and then the actions of each step. All envs step together, so each idles until its journal begins."""
    for left in range(max(len(journal.actions) for journal in journals.values()), -1, -1):
        seeds = {env: each.seed for env, each in journals.items() if len(each.actions) == left}
        actions = {
            env: each.actions[-left] if len(each.actions) >= left else 0 for env, each in journals.items() if left
        }
        yield seeds, actions
