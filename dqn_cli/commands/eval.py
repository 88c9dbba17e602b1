"""dqn eval"""

import json
import sys
from argparse import Namespace
from contextlib import redirect_stdout
from statistics import fmean

from dqn_cli.commands.loading import named_policy
from dqn_cli.core.compute import Compute, default_threads, tuned_process
from dqn_cli.policy import Policy
from dqn_cli.run.evaluate import evaluate
from dqn_cli.study.published import human_normalized
from dqn_cli.study.statistics import mean_interval


def run(args: Namespace) -> None:
    saved, path = named_policy(args)
    env_id, epsilon = saved.settings.env.id, saved.settings.eval.epsilon
    threads = default_threads(saved.spec)
    # An env that prints must not spoil the JSON.
    with tuned_process(Compute(threads=threads)), redirect_stdout(sys.stderr):
        episodes = evaluate(Policy(saved), args.episodes, args.seed, max_steps=args.max_steps, threads=threads)
    returns = [episode.score for episode in episodes]
    cut_off = [episode.cut_off for episode in episodes]
    mean, interval = fmean(returns), mean_interval(returns)
    normalized = human_normalized(env_id, mean)
    if args.json:
        result = {
            "checkpoint": str(path),
            "env": env_id,
            "step": saved.step,
            "seed": args.seed,
            "epsilon": epsilon,
            "returns": returns,
            "lengths": [episode.length for episode in episodes],
            "cut_off": cut_off,
            "mean": mean,
            "interval": interval,
            "human_normalized": normalized,
        }
        print(json.dumps(result))
        return
    print(f"{path}: {env_id} after {saved.step:,} steps, epsilon {epsilon:g}")
    spread = f", 95% interval {interval[0]:.2f} to {interval[1]:.2f}" if interval else ""
    print(f"mean return {mean:.2f} over {len(returns)} episodes{spread}")
    if normalized is not None:
        print(f"human-normalised score {normalized:.1%}")
    if any(cut_off):
        print(f"{sum(cut_off)} of them were cut off at the step limit")
