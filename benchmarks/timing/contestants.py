"""Trainers that each live in a process of their own and train only when asked, so that their turns interleave."""

import itertools
import multiprocessing
import os
import statistics
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, redirect_stdout
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import torch
from torch.utils.flop_counter import FlopCounterMode

from dqn_cli.cli import LIBRARY_SETTINGS

RECORDED_STEPS = 10_000


class Ours:
    """The product's own loop, with its logging. `stored` first fills the replay by repeating real random play."""

    def __init__(self, stack, overrides, stored=0):
        from benchmarks.runs import trainer_for
        from dqn_cli.device.compute import tuned_process
        from dqn_cli.evaluation.episode_evaluator import EpisodeEvaluator
        from dqn_cli.run.loop import Loop
        from dqn_cli.run.reporting.progress import Progress
        from dqn_cli.store.folders import RunFolders

        self.trainer = trainer_for(f"device=auto {overrides} eval.every=0 checkpoint.every=0 checkpoint.minutes=1e6")
        stack.callback(self.trainer.close)
        stack.enter_context(tuned_process(self.trainer.compute))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        evaluator = EpisodeEvaluator(self.trainer.compute, self.trainer.placement)
        self.loop = Loop(self.trainer, evaluator, RunFolders(folder, folder), time.monotonic(), None)
        self.loop.listen([], [Progress(0, None)])
        self.memory = self._fill(stored) if stored else None

    def train(self, steps):
        from dqn_cli.run.signals import StopRequest

        before = self.loop.step
        self.trainer.settings.steps = before + steps
        self.loop.train(StopRequest())
        return self.loop.step - before

    def replay_memory(self):
        """Growth of the whole process per transition stored."""
        return self.memory

    def device(self):
        return str(self.trainer.compute)

    def profile(self, steps):
        """Seconds spent in each part, then in all, and the floating-point operations that were run."""
        agent, envs, spent = self.trainer.agent, self.trainer.envs, Counter()
        parts = {
            "update": [(agent.learner, "_run"), (agent.learner, "_sample_and_update")],
            "acting": [(agent.actor, "act")],
            "sampling": [(agent.replay, "batch")],
            "storing": [(agent.replay, "add")],
            "waiting for the emulator": [(envs, "send"), (envs, "recv")],
            "priorities": [(agent.replay.priorities, name) for name in ("sample", "weights", "update", "replace")],
        }
        for part, methods in parts.items():
            for owner, name in methods:
                if owner is not None:
                    setattr(owner, name, _timed(getattr(owner, name), spent, part))
        began = time.perf_counter()
        self.train(steps)
        seconds, parts = time.perf_counter() - began, dict(spent)
        if self.trainer.compute.graphs:  # the counter cannot see inside a graph
            return parts, seconds, None
        with FlopCounterMode(display=False) as counter:
            counted = self.train(steps // 4)
        return parts, seconds, counter.get_total_flops() * steps / counted

    def compiling_seconds(self):
        """The length of the step in which acting and updating are compiled."""
        settings = self.trainer.settings.agent
        settings.epsilon.turn_off()
        self.train(settings.learn_start)
        began = time.perf_counter()
        self.train(1)
        return time.perf_counter() - began

    def update_seconds(self, rounds):
        """An eager update and a compiled one in turn, on the same batch."""
        learner, times = self.trainer.learner, []
        batch = self.trainer.source.sample(self.trainer.settings.agent.batch_size)
        arguments = batch, batch.all_tensors(), self.trainer.source.prioritized
        for _ in range(rounds):
            spent = Counter()
            _timed(learner._run, spent, "eager")(*arguments)
            with learner.backend.step(learner.updates):
                _timed(learner._run, spent, "compiled")(*arguments)
            times.append(list(spent.values()))
        return times

    def matmul_peak(self):
        compute, side = self.trainer.compute, 1536
        dtype = torch.bfloat16 if compute.precision == "bf16" else torch.float32
        matrix, times = torch.randn(side, side, device=compute.device, dtype=dtype), []
        for _ in range(10):
            began = time.perf_counter()
            (matrix @ matrix)[0, 0].item()
            times.append(time.perf_counter() - began)
        return 2 * side**3 / min(times)

    def _fill(self, stored):
        envs, replay, rng = self.trainer.envs, self.trainer.replay, np.random.default_rng(0)
        recorded = []
        for _ in range(RECORDED_STEPS // replay.envs):
            action = rng.integers(envs.spec.actions, size=replay.envs)
            previous = envs.latest
            envs.send(action)
            recorded.append(self.trainer.collector.experience(previous, action, envs.recv()))
        before = psutil.Process().memory_info().rss
        for row in itertools.islice(itertools.cycle(recorded), stored // replay.envs):
            replay.add(row.action, row.reward, row.continues, row.step)
        return (psutil.Process().memory_info().rss - before) / stored


class OursAndEmulators(Ours):
    """Also a twin of its envs with no agent. That gets the same actions, since the cost of a game depends on them."""

    def __init__(self, stack, overrides):
        from dqn_cli.run.trainer import Trainer

        super().__init__(stack, overrides)
        self._twin = stack.enter_context(closing(Trainer(self.trainer.settings, self.trainer.compute))).envs
        self._actions, send = [], self.trainer.envs.send
        self.trainer.envs.send = lambda action: (self._actions.append(action), send(action))

    def catch_up(self):
        """Play the steps that the run has made since the last call, and return their number."""
        actions, self._actions = self._actions, []
        for action in actions:
            self._twin.send(action)
            self._twin.recv()
        assert np.array_equal(self._twin.latest.obs, self.trainer.envs.latest.obs)
        return np.size(actions)


class Theirs:
    """Stable-Baselines3 as its documentation sets it up."""

    def __init__(self, stack, env, envs=1, algorithm="DQN", in_processes=False, **settings):
        import ale_py
        import gymnasium
        from sb3_contrib import QRDQN
        from stable_baselines3 import DDPG, DQN, SAC, TD3
        from stable_baselines3.common.env_util import make_atari_env, make_vec_env
        from stable_baselines3.common.noise import NormalActionNoise
        from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack

        gymnasium.register_envs(ale_py)
        if env.startswith("ALE/"):
            vector = VecFrameStack(make_atari_env(env, envs, seed=0, env_kwargs={"frameskip": 1}), 4)
        elif in_processes:
            vector = stack.enter_context(closing(SubprocVecEnv([partial(gymnasium.make, env)] * envs, "fork")))
        else:
            vector = make_vec_env(env, envs, seed=0)
        if algorithm in ("DDPG", "TD3"):
            settings["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, 0.1))
        elif algorithm != "SAC":
            settings |= {"exploration_initial_eps": 0.01, "exploration_final_eps": 0.01, "max_grad_norm": 10}
        kind = {"DQN": DQN, "QRDQN": QRDQN, "DDPG": DDPG, "TD3": TD3, "SAC": SAC}[algorithm]
        policy = "CnnPolicy" if env.startswith("ALE/") else "MlpPolicy"
        self.model = kind(policy, vector, buffer_size=20_000, seed=0, **settings)

    def train(self, steps):
        before = self.model.num_timesteps
        self.model.learn(steps, reset_num_timesteps=False)
        return self.model.num_timesteps - before


class Sbx(Theirs):
    """SBX, which is Stable-Baselines3 in JAX."""

    def __init__(self, stack, env, envs, **settings):
        from sbx import DQN
        from stable_baselines3.common.env_util import make_vec_env

        settings |= {"exploration_initial_eps": 0.01, "exploration_final_eps": 0.01}
        self.model = DQN("MlpPolicy", make_vec_env(env, envs, seed=0), buffer_size=20_000, seed=0, **settings)


def _timed(method, spent, part):
    def timed(*args, **kwargs):
        began = time.perf_counter()
        result = method(*args, **kwargs)
        spent[part] += time.perf_counter() - began
        return result

    return timed


def _serve(pipe, kind, args, kwargs):
    with ExitStack() as stack, open(os.devnull, "w") as nowhere, redirect_stdout(nowhere):
        contestant = kind(stack, *args, **kwargs)
        for method, *arguments in iter(pipe.recv, None):
            began = time.perf_counter()
            result = getattr(contestant, method)(*arguments)
            pipe.send((result, time.perf_counter() - began))


class Remote:
    def __init__(self, kind, *args, **kwargs):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, kind, args, kwargs), daemon=not kwargs.get("in_processes")
        )
        with mock.patch.dict(os.environ, (LIBRARY_SETTINGS if kind is Ours else {}) | os.environ):
            self._process.start()
        theirs.close()

    def ask(self, method, *arguments):
        self._pipe.send((method, *arguments))
        result, self.seconds = self._pipe.recv()
        return result

    def steps_per_second(self, steps):
        return self.ask("train", steps) / self.seconds

    def close(self):
        self._pipe.send(None)
        self._process.join()


def race(title, remotes, warm_up, steps, rounds):
    """Print each one's speed, and its ratio to the first one's in the same round. Returns the median ratios."""
    for remote in remotes.values():
        remote.ask("train", warm_up)
    speeds = {name: [] for name in remotes}
    for _ in range(rounds):
        for name, remote in remotes.items():
            speeds[name].append(remote.steps_per_second(steps))
    baseline, medians = next(iter(speeds.values())), {}
    print(f"\n| {title} | Steps/s | Ratio | Range over {rounds} rounds |\n|---|---|---|---|")
    for name, measured in speeds.items():
        ratios = [speed / base for speed, base in zip(measured, baseline, strict=True)]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        medians[name] = statistics.median(ratios)
        print(f"| {name} | {statistics.median(measured):,.0f} | {medians[name]:.2f} | {spread} |", flush=True)
    return medians
