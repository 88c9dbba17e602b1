"""`make ingredients`: what each part of `agent=fast` is worth on Breakout, as a Markdown table. Arguments are seeds.

A run that the same code and settings made is resumed or reused.
"""

import statistics
import sys

from benchmarks.runs import series
from benchmarks.scores.learning import trained

STEPS, SCORED_FROM = 100_000, 70_000
DENSE = "256N-ln-relu-128N-ln-relu"
CHANGES = {
    "None": "",
    "No pooling": f"network.layers=diff-std-16C6s3-relu-{DENSE}",
    "Positions without relations (`SP6`)": f"network.layers=diff-std-16C6s3-relu-SP6-{DENSE}",
    "No `diff-std`": f"network.layers=16C6s3-relu-RP6-{DENSE}",
    "One-step returns": "agent.n_step=1",
    "Uniform replay": "replay.prioritized=false",
    "Plain values": "output.distribution=scalar",
    "Random actions of one step": "agent.epsilon.repeat=1",
    "No advantage learning": "agent.advantage_learning=0",
    "Playing by the newest weights": "agent.act_with_target=false",
}


def late_score(change, seed):
    name = trained(f"env=Breakout-v5 agent=fast steps={STEPS} {change}", seed)
    return statistics.fmean(score for step, score in series(name, "episode/return") if step > SCORED_FROM)


if __name__ == "__main__":
    seeds = sys.argv[1:] or ["1"]
    print(f"| Change | Seeds {', '.join(seeds)} | Mean |\n|---|---|---|")
    for label, change in CHANGES.items():
        scores = [late_score(change, seed) for seed in seeds]
        each = ", ".join(f"{score:.1f}" for score in scores)
        print(f"| {label} | {each} | {statistics.fmean(scores):.1f} |", flush=True)
