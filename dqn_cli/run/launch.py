"""A launch from start to finish: check, claim the folders, train, and say how to go on."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

from dqn_cli.core.compute import Compute, choose_compute, tuned_process
from dqn_cli.core.console import say, warn
from dqn_cli.core.errors import DqnError, Stopped, UserError
from dqn_cli.core.records import EnvSpec, State
from dqn_cli.core.settings import Settings
from dqn_cli.envs.make import make_envs
from dqn_cli.media.window import Window
from dqn_cli.run.evaluate import check_same_env
from dqn_cli.run.loop import Loop
from dqn_cli.run.plan import print_plan
from dqn_cli.run.preflight import preflight
from dqn_cli.run.record import config_text, record_launch, record_result
from dqn_cli.run.signals import StopRequest
from dqn_cli.run.trainer import Trainer
from dqn_cli.run.transfer import transferred_weights
from dqn_cli.run.workers import AsyncTrainer
from dqn_cli.store import policy_file
from dqn_cli.store.checkpoints import Checkpoint
from dqn_cli.store.folders import RunFolders, check_new_name, check_spelling, claimed, default_names


def start(settings: Settings, launched: float, dry_run: bool, names: Iterator[str] | None = None) -> float | None:
    """Train a new run, and return its final evaluation score. No folder is made until every check has passed.

    It takes the first free one of `names`, if there are any, or else the name in its settings.
    """
    if settings.name is not None:
        (check_spelling if names else check_new_name)(settings.name)
    if names is None:
        names = iter([settings.name]) if settings.name else default_names(settings.env.id, settings.agent.name)
    spec, compute = survey(settings)
    weights = transferred_weights(settings, spec)
    with StopRequest() as stop, tuned_process(compute), ExitStack() as stack:
        findings = preflight(settings, spec, compute, RunFolders.named(settings.name or "new run"))
        settings.name = next(names) if dry_run else stack.enter_context(claimed(names))
        run = RunFolders.named(settings.name)
        print_plan(settings, spec, compute, findings, run)
        return None if dry_run else _train(settings, compute, run, weights, launched, stop)


def resume(
    settings: Settings, run: RunFolders, checkpoint: Checkpoint | None, launched: float, dry_run: bool
) -> float | None:
    """Continue a run whose lock the caller holds. One that was killed before its first save starts over."""
    spec, compute = survey(settings)
    if checkpoint:
        check_same_env(settings.env.id, checkpoint.policy.spec, spec)
    origin = checkpoint or transferred_weights(settings, spec)
    with StopRequest() as stop, tuned_process(compute):
        print_plan(settings, spec, compute, preflight(settings, spec, compute, run), run)
        say(f"Resuming from {checkpoint.folder}." if checkpoint else "Nothing was saved yet: starting over.")
        if dry_run:
            return None
        if checkpoint and settings != checkpoint.policy.settings:  # so that the overrides outlive a kill
            replace(checkpoint.policy, settings=settings).write(checkpoint.folder / policy_file.NAME)
        return _train(settings, compute, run, origin, launched, stop)


def survey(settings: Settings) -> tuple[EnvSpec, Compute]:
    device, wanted = settings.device, settings.compute
    if settings.agent.kind == "a3c":
        if device not in ("auto", "cpu"):
            raise UserError(f"device={device}: a3c's workers share weights in main memory. Use device=cpu.")
        device, wanted = "cpu", replace(wanted, threads=wanted.threads or 1)
    with closing(make_envs(replace(settings.env, count=1), settings.seed)) as envs:
        return envs.spec, choose_compute(device, wanted, envs.spec)


def _train(
    settings: Settings,
    compute: Compute,
    run: RunFolders,
    origin: Checkpoint | State,
    launched: float,
    stop: StopRequest,
) -> float | None:
    """`origin` is the checkpoint that the run continues, or any weights that a new one starts from."""
    checkpoint = origin if isinstance(origin, Checkpoint) else None
    first_step, loop = checkpoint.policy.step if checkpoint else 0, None
    record_launch(run, settings, compute, first_step)
    try:
        with ExitStack() as stack:
            window = _open_window(settings, stack) if settings.display else None
            kind = AsyncTrainer if settings.agent.kind == "a3c" else Trainer
            trainer = stack.enter_context(closing(kind(settings, compute, render=window is not None)))
            if isinstance(origin, dict):
                trainer.agent.start_from(origin)
            loop = Loop(trainer, run, launched, checkpoint)
            if not checkpoint:
                loop.log.text("config", config_text(settings))
            score = loop.run(stop, window)
    except (DqnError, Stopped) as error:
        reason = "Stopped" if isinstance(error, Stopped) else "Failed"
        _print_next_steps(f"{reason}; the run resumes from step {(loop and loop.saved_step) or first_step:,}.", run, "")
        raise
    record_result(run, loop.step, score)
    evaluation = "" if score is None else f" Evaluation: {score:.1f} over {settings.eval.episodes} episodes."
    more = f" steps={2 * loop.step}" if settings.steps and loop.step >= settings.steps else ""
    _print_next_steps(f"Finished at step {loop.step:,}.{evaluation}", run, more)
    return score


def _open_window(settings: Settings, stack: ExitStack) -> Window | None:
    try:
        with closing(make_envs(replace(settings.env, count=1), settings.seed, render=True)) as envs:
            first = envs.render()
        window = stack.enter_context(closing(Window(settings.env.id)))
        window.show(first)
    except DqnError as error:
        warn(f"display=true: {error} Training goes on without a window.")
        return None
    return window


def _print_next_steps(outcome: str, run: RunFolders, more_steps: str) -> None:
    where = run.as_argument()
    say(f"{outcome}\n  dqn play --checkpoint {where}\n  dqn train --resume {where}{more_steps}")
