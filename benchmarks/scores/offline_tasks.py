"""Tasks, each with a rule of thumb, and a writer of their logs."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Press(gym.Env):
    """A machine that wears out: run it slowly, run it fast, or service it. Orders pay more on some days."""

    observation_space, action_space = spaces.Box(0, np.float32([100, 30])), spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.wear, self.price = self.np_random.uniform(0, 50), self.np_random.uniform(5, 25)
        return np.float32([self.wear, self.price]), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        made = self.np_random.binomial([6, 10, 0][action], 1 - self.wear / 120)
        profit = made * self.price - [10, 25, 40][action]
        self.wear = 0 if action == 2 else min(100, self.wear + self.np_random.uniform(0, [6, 20][action]))
        self.price = np.clip(15 + 0.6 * (self.price - 15) + self.np_random.normal(0, 5), 0, 30)
        return np.float32([self.wear, self.price]), float(profit), False, False, {}


class Reservoir(gym.Env):
    """Release up to 20 units of water a day, at a price that changes. Large releases earn less for each unit."""

    observation_space, action_space = spaces.Box(0, np.float32([100, 10])), spaces.Box(0, 20, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.level, self.price = self.np_random.uniform(20, 60), self.np_random.uniform(1, 9)
        return np.float32([self.level, self.price]), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        released = min(float(action[0]), self.level)
        income = self.price * released * (1 - released / 80)
        self.level = min(100, self.level - released + self.np_random.uniform(0, 16))
        self.price = self.np_random.uniform(1, 9)
        return np.float32([self.level, self.price]), float(income), False, False, {}


gym.register("Press-v0", Press, max_episode_steps=50)
gym.register("Reservoir-v0", Reservoir, max_episode_steps=50)


class Task(NamedTuple):
    env: str
    rule: Callable[[np.ndarray], Any]
    noise: float  # the chance of a random action, or the deviation of a continuous one as a share of its range
    episodes: int = 300


def service_when_worn(obs: np.ndarray) -> int:
    return 2 if obs[0] > 60 else 0


def swing_up(obs: np.ndarray) -> np.ndarray:
    """Pump in the energy that the top needs, and balance there. A little too much, and the pendulum spins for good."""
    height, angle, speed = obs[0], np.arctan2(obs[1], obs[0]), obs[2]
    surplus = speed**2 / 2 + 15 * (height - 1)
    pump = -surplus * speed / 2 if abs(speed) > 0.1 else 2
    return np.clip([-10 * angle - 2 * speed if height > 0.85 else pump], -2, 2)


TASKS = {
    "press": Task(f"{__name__}:Press-v0", service_when_worn, 0.1),
    "press-rule-only": Task(f"{__name__}:Press-v0", service_when_worn, 0),
    "reservoir": Task(f"{__name__}:Reservoir-v0", lambda obs: obs[:1] / 6, 0.2),
    "pendulum": Task("Pendulum-v1", swing_up, 0.1, episodes=100),
    "pendulum-half-hearted": Task("Pendulum-v1", lambda obs: swing_up(obs) / 2, 0.2, episodes=100),
}


def write_log(task: Task, path: Path, seed: int = 0) -> None:
    env, rng = gym.make(task.env), np.random.default_rng(seed)
    space = env.action_space
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        names = [f"x{index}" for index in range(spaces.flatdim(env.observation_space))]
        table.writerow(["episode", *names, "action", "reward", "terminated"])
        for episode in range(task.episodes):
            obs, over = env.reset(seed=int(rng.integers(2**31)))[0], False
            while not over:
                action = task.rule(obs)
                if isinstance(space, spaces.Box):
                    action = rng.normal(action, task.noise * (space.high - space.low)).clip(space.low, space.high)
                elif rng.random() < task.noise:
                    action = int(rng.integers(spaces.flatdim(space)))
                following, reward, terminated, truncated, _ = env.step(action)
                table.writerow([episode, *obs, *np.ravel(action), reward, int(terminated)])
                obs, over = following, terminated or truncated
