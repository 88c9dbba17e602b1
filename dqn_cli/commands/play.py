"""dqn play"""

from argparse import Namespace
from contextlib import closing, suppress

from dqn_cli.core.compute import Compute, tuned_process
from dqn_cli.core.errors import UserError
from dqn_cli.envs.base import VectorEnv
from dqn_cli.media.video import Video
from dqn_cli.media.window import Window
from dqn_cli.policy import Policy
from dqn_cli.run.evaluate import Episode, evaluate
from dqn_cli.store.policy_file import find_policy


class _WindowClosed(Exception):
    pass


def run(args: Namespace) -> None:
    saved, path = find_policy(args.checkpoint)
    screen = Video(args.video) if args.video else _window(saved.settings.env.id)
    epsilon = saved.settings.eval.epsilon if args.epsilon is None else args.epsilon
    print(f"{path}: {saved.settings.env.id} after {saved.step:,} steps", flush=True)
    reported = 0

    def report(finished: list[Episode]) -> None:
        nonlocal reported
        for number, episode in enumerate(finished[reported:], reported + 1):
            ending = ", cut off" if episode.cut_off else ""
            print(f"episode {number}: return {episode.score:g} in {episode.length} steps{ending}", flush=True)
        reported = len(finished)

    def show(envs: VectorEnv, finished: list[Episode]) -> None:
        report(finished)
        if isinstance(screen, Video):
            screen.add(envs.render(), envs.frames_per_second)
        elif screen.is_open:
            screen.show(envs.render(), 1 / envs.frames_per_second)
        else:
            raise _WindowClosed

    with tuned_process(Compute()), closing(screen), suppress(_WindowClosed):
        policy = Policy(saved)
        report(
            evaluate(policy, args.episodes, args.seed, epsilon, max_steps=args.max_steps, render=True, each_step=show)
        )
    if args.video:
        print(f"wrote {args.video}")


def _window(title: str) -> Window:
    try:
        return Window(title)
    except UserError as error:
        raise UserError(f"{error} Record the game instead, with --video game.mp4.") from None
