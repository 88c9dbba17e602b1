"""A launch from start to finish: check, lock the folders, train, and print the next steps."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from dqn_cli.core.console import say, warn
from dqn_cli.core.errors import DqnError, Stopped
from dqn_cli.core.records import EnvSpec, State
from dqn_cli.core.tables import counted, score_text
from dqn_cli.device.compute import Compute, tuned_process
from dqn_cli.envs.make import make_envs
from dqn_cli.evaluation.base import Evaluator
from dqn_cli.evaluation.episode_evaluator import EpisodeEvaluator
from dqn_cli.evaluation.matches.evaluator import MatchEvaluator
from dqn_cli.evaluation.off_policy.evaluator import OffPolicyEvaluator
from dqn_cli.learning.algorithm import algorithm_of, network_outline
from dqn_cli.media.window import Window
from dqn_cli.networks.base import check_fit
from dqn_cli.run.a3c.trainer import AsyncTrainer
from dqn_cli.run.events import Callback, Listener, stop_at
from dqn_cli.run.loop import Loop
from dqn_cli.run.offline.preflight import plan_rows, preflight_offline, warn_if_narrow
from dqn_cli.run.offline.trainer import OfflineTrainer
from dqn_cli.run.preflight.resources import Findings
from dqn_cli.run.preflight.smoke_test import preflight
from dqn_cli.run.reporting.listeners import Showing
from dqn_cli.run.reporting.outcome import Verdict, best_against_last
from dqn_cli.run.reporting.plan import print_plan
from dqn_cli.run.reporting.progress import Progress
from dqn_cli.run.reporting.record import changes_between, changes_text, config_text, record_launch, record_result
from dqn_cli.run.signals import StopRequest
from dqn_cli.run.trainer import Trainer
from dqn_cli.run.transfer import source_spec, transferred_weights
from dqn_cli.secrets.finding import secrets_in
from dqn_cli.secrets.placeholders import require
from dqn_cli.secrets.saved_state import with_secrets
from dqn_cli.settings.registry import blaming_plug_ins, registered
from dqn_cli.settings.schema import Settings, has_env
from dqn_cli.store.checkpoints import Checkpoint, Checkpoints
from dqn_cli.store.folders import POLICY, RunFolders
from dqn_cli.store.names import check_run_name, claimed, numbered, run_stem
from dqn_cli.trackers.client import Tracker


@dataclass(frozen=True)
class Launch:
    """How a run was started this time. None of it is a setting."""

    began: float  # by time.monotonic
    command: list[str]
    root: Path = Path()
    dry_run: bool = False
    callbacks: Sequence[Callback] = ()  # besides those that the settings name
    embedded: bool = False  # in a user's program, which a second Ctrl+C must not end
    confirms_best: bool = True  # at the end, by playing best.pt beside the last policy
    listeners: Sequence[Listener] = ()  # the package's own, which unlike callbacks leave the run as it is


def start(settings: Settings, launch: Launch, names: Iterator[str] | None = None) -> float | None:
    """Train a new run, and return its final evaluation score. No folder is made until every check has passed.

    The run gets the first of `names` that is free. Without `names`, it gets `settings.name` or a generated one.
    """
    if names is None and settings.name is not None:
        check_run_name(settings.name, launch.root)
    if names is None:
        names = iter([settings.name]) if settings.name else numbered(run_stem(settings))
    with StopRequest(may_exit=not launch.embedded) as stop, blaming_plug_ins(settings), ExitStack() as stack:
        spec, compute, findings = check(settings, launch)
        weights = transferred_weights(settings, spec, launch.root)
        trainer, window = _build(settings, spec, compute, stack, launch.dry_run)
        settings.name = next(names) if launch.dry_run else stack.enter_context(claimed(names, launch.root))
        run = RunFolders.named(settings.name, launch.root)
        _announce(trainer, spec, findings, run)
        return None if launch.dry_run else _train(trainer, window, run, weights, launch, stop, stack)


def check(settings: Settings, launch: Launch) -> tuple[EnvSpec, Compute, Findings]:
    """The start-up checks of a new run."""
    run = RunFolders.named(settings.name or "new run", launch.root)
    return (preflight if has_env(settings) else preflight_offline)(
        settings, run, users_code=bool(launch.callbacks), like=source_spec(settings, launch.root)
    )


def resume(settings: Settings, run: RunFolders, checkpoint: Checkpoint | None, launch: Launch) -> float | None:
    """Continue a run whose lock the caller holds. One that was killed before its first save starts over."""
    with StopRequest(may_exit=not launch.embedded) as stop, blaming_plug_ins(settings), ExitStack() as stack:
        # A run that had callbacks stays on plain PyTorch without them, so that it keeps its bits.
        users_code = bool(launch.callbacks or (checkpoint and checkpoint.state["agent"]["backend"]["users_code"]))
        saved, like = (checkpoint.policy.spec, None) if checkpoint else (None, source_spec(settings, launch.root))
        spec, compute, findings = (preflight if has_env(settings) else preflight_offline)(
            settings, run, saved, users_code, like
        )
        if checkpoint:  # before anything is recorded
            check_fit(network_outline(settings, spec), checkpoint.policy.weights)
        origin = checkpoint or transferred_weights(settings, spec, launch.root)
        trainer, window = _build(settings, spec, compute, stack, launch.dry_run)
        if checkpoint and settings.data.source:  # before another file's name is recorded
            trainer.check_log(checkpoint.state)
        _announce(trainer, spec, findings, run, checkpoint.policy.step if checkpoint else 0)
        say(f"Resuming from {checkpoint.folder}." if checkpoint else "Nothing was saved yet: starting over.")
        return None if launch.dry_run else _train(trainer, window, run, origin, launch, stop, stack)


def _announce(trainer: Trainer, spec: EnvSpec, findings: Findings, run: RunFolders, start: int = 0) -> None:
    offline = trainer if isinstance(trainer, OfflineTrainer) else None
    print_plan(trainer.settings, spec, trainer.compute, findings, run, plan_rows(offline) if offline else (), start)
    if offline:
        warn_if_narrow(offline)
    trainer.warn_unsaved(findings.unsaved)


def _evaluator(trainer: Trainer) -> Evaluator:
    if isinstance(trainer, OfflineTrainer):
        return OffPolicyEvaluator(trainer.estimator, trainer.compute.device)
    return MatchEvaluator() if trainer.envs.spec.two_player else EpisodeEvaluator(trainer.compute, trainer.placement)


def _build(
    settings: Settings, spec: EnvSpec, compute: Compute, stack: ExitStack, dry_run: bool
) -> tuple[Trainer, Window | None]:
    require(asdict(settings.agent), "agent")
    stack.enter_context(tuned_process(compute))
    if not has_env(settings):
        return OfflineTrainer(settings, compute, spec), None
    window = _open_window(settings, stack) if settings.display and not dry_run else None
    kind = AsyncTrainer if algorithm_of(settings).workers(settings) else Trainer
    return stack.enter_context(closing(kind(settings, compute, render=window is not None, spec=spec))), window


def _train(
    trainer: Trainer,
    window: Window | None,
    run: RunFolders,
    origin: Checkpoint | State,
    launch: Launch,
    stop: StopRequest,
    stack: ExitStack,
) -> float | None:
    """`origin` is the checkpoint that the run continues, or any weights that a new one starts from."""
    settings, checkpoint = trainer.settings, origin if isinstance(origin, Checkpoint) else None
    first_step, loop = checkpoint.policy.step if checkpoint else 0, None
    changes = changes_between(checkpoint.policy.settings, settings) if checkpoint else {}
    record_launch(run, settings, trainer.compute, first_step, launch.command, changes)
    if checkpoint and settings != checkpoint.policy.settings and not checkpoint.folder.is_symlink():
        if secrets_in(asdict(settings)):  # they may be new, and only a signed state lets a resume read them
            Checkpoints(run).amend(first_step, {}, settings)
        replace(checkpoint.policy, settings=settings).write(checkpoint.folder / POLICY)  # the changes survive a kill
    if checkpoint:
        checkpoint.state = with_secrets(checkpoint.state, settings)
        checkpoint.policy.wrappers = with_secrets(checkpoint.policy.wrappers, settings)
    try:
        if isinstance(origin, dict):
            trainer.agent.start_from(origin)
        loop = Loop(trainer, evaluator := _evaluator(trainer), run, launch.began, checkpoint)
        if changes:
            say(changes_text(first_step, changes))
        if changes or not checkpoint:
            loop.log.text("config", first_step, config_text(settings))
        with closing(Progress(loop.step, settings.steps)) as progress:
            trackers = [
                stack.enter_context(Tracker(name, settings, run, loop.state.tracked_as, first_step))
                for name in settings.log.trackers
            ]
            shown = [Showing(window, trainer.render)] if window else []
            loop.listen(_callbacks(settings, launch), [progress, *shown, *launch.listeners])
            score = loop.run(stop)
        for tracker in trackers:
            tracker.finish(score)
        evaluation = _last_score_text(evaluator, score, settings)
        last = replace(trainer.policy_file(), score=loop.state.rank)
        again = partial(loop.evaluation_of, stop=stop) if launch.confirms_best else None
        verdict = best_against_last(run.best, last, again) if settings.eval.every else Verdict("")
    except (DqnError, Stopped) as error:
        reason = "Stopped" if isinstance(error, Stopped) else "Failed"
        _print_next_steps(
            f"{reason}; the run resumes from step {(loop and loop.saved_step) or first_step:,}.", run, settings
        )
        raise
    record_result(run, loop.step, score, verdict.use_best)
    more = f" steps={2 * loop.step}" if settings.steps and loop.step >= settings.steps else ""
    outcome = f"Finished at step {loop.step:,}. {evaluation}".rstrip()
    _print_next_steps(
        f"{outcome}\n{verdict.text}".rstrip(), run, settings, more, verdict.use_best, last.spec.two_player
    )
    return score


def _last_score_text(evaluator: Evaluator, score: float | None, settings: Settings) -> str:
    if isinstance(evaluator, OffPolicyEvaluator | MatchEvaluator):
        return str(evaluator.latest or "")
    return (
        ""
        if score is None
        else f"Last evaluation: {score_text(score)} over {counted(settings.eval.episodes, 'episode')}."
    )


def _callbacks(settings: Settings, launch: Launch) -> list[Callback]:
    named = [registered("callback", name).plug_in for name in settings.callbacks]
    return [*named, *launch.callbacks, *([] if settings.eval.stop_at is None else [stop_at(settings.eval.stop_at)])]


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


def _print_next_steps(
    outcome: str, run: RunFolders, settings: Settings, more_steps: str = "", use_best: bool = False, game: bool = False
) -> None:
    where = run.as_argument()
    policy = f"--checkpoint {where}" + " --best" * use_best
    look = f"dqn play {policy}" + " opponent=human" * game
    if not has_env(settings):
        look = f"dqn eval {policy} data={shlex.quote(str(settings.data.source))}"
    say(f"{outcome}\n  {look}\n  dqn train --resume {where}{more_steps}")
