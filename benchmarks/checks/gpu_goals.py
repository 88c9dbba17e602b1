"""The speeds and scores that a GPU should reach. `scale` shortens the runs, and then no goal applies."""

import statistics
from contextlib import closing

from benchmarks.runs import series, start_dqn
from benchmarks.scores.learning import evaluation
from benchmarks.timing.contestants import Ours, OursAndEmulators, Remote, Theirs
from benchmarks.timing.speed import BREAKOUT, SB3_ATARI, WARM_UP, compare

ROUNDS = 5
TIMES_SB3, SHARE_OF_EMULATORS = 10, 0.7
FAST_MINUTES, FAST_SCORE = 5, 200
DQN_STEPS, DQN_SCORE = 2_500_000, 48


def steps_per_round(device, scale):
    return max(1, round(scale * (160 if device == "cpu" else 1600)))


def verdict(measured, goal, device, scale):
    if device == "cpu" or scale != 1:
        return f"the goal of {goal} is for a GPU and runs of full length"
    return f"the goal of {goal} is {'met' if measured >= goal else 'MISSED'}"


def speed(device, scale):
    """Speed beside Stable-Baselines3"""
    remotes = {
        "SB3": Remote(Theirs, "ALE/Breakout-v5", device=device, **SB3_ATARI),
        "dqn": Remote(Ours, f"{BREAKOUT} device={device}"),
    }
    ratio = compare("Breakout", remotes, steps=steps_per_round(device, scale), rounds=ROUNDS)["dqn"]
    return f"{ratio:.1f} times; {verdict(ratio, TIMES_SB3, device, scale)}"


def emulators(device, scale):
    """`agent=fast` beside its emulators with no learner"""
    nearly_greedy = "agent.epsilon.start=0.01 agent.epsilon.end=0.01"  # random actions would skip the network
    fast = f"env=Breakout-v5 agent=fast minutes={FAST_MINUTES} agent.learn_start={WARM_UP} {nearly_greedy}"
    steps, speeds = 20 * steps_per_round(device, scale), []
    with closing(Remote(OursAndEmulators, f"{fast} device={device}")) as remote:
        for count in (WARM_UP + steps, *[steps] * ROUNDS):
            speeds.append((remote.steps_per_second(count), remote.ask("catch_up") / remote.seconds))
    print("\n| Round | `agent=fast`, steps/s | The emulators alone | Share |\n|---|---|---|---|")
    for number, (ours, alone) in enumerate(speeds[1:], 1):
        print(f"| {number} | {ours:,.0f} | {alone:,.0f} | {ours / alone:.2f} |")
    share = statistics.median(ours / alone for ours, alone in speeds[1:])
    return f"{share:.2f} of their speed; {verdict(share, SHARE_OF_EMULATORS, device, scale)}"


def fast_score(device, scale):
    """`agent=fast` on Breakout after five minutes"""
    _train(f"agent=fast minutes={FAST_MINUTES * scale} device={device} name=fast")
    scored = evaluation("fast", max(1, round(30 * scale)))
    return f"{scored['mean']:.0f} at step {scored['step']:,}; {verdict(scored['mean'], FAST_SCORE, device, scale)}"


def dqn_score(device, scale):
    """`agent=dqn` on Breakout after 2.5M steps"""
    steps = round(DQN_STEPS * scale)
    _train(f"agent=dqn steps={steps} device={device} name=dqn")
    games = series("dqn", "episode/return")
    # Dopamine's figure is also the mean training game of the last 250,000 steps.
    score = statistics.fmean([score for step, score in games if step > 0.9 * steps] or [games[-1][1]])
    return f"{score:.0f} in the last tenth's training games; {verdict(score, DQN_SCORE, device, scale)}"


def _train(arguments):
    process = start_dqn(f"train env=Breakout-v5 eval.every=0 {arguments}")
    output = process.communicate()[0]
    assert process.returncode == 0 and "smoke test failed" not in output, output[-2000:]
    print(*(f"- {line}" for line in output.splitlines() if line.startswith(("device ", "replay "))), sep="\n")
