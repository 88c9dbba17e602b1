"""`make atari-long`: `agent=fast` for six budgets, against stock DQN after 50M steps.

Results go into atari_long.csv beside this file. Arguments choose some of the games.
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.scores.timed_games import SEED, TimedGames, cells_of, marked, middles_of_spans
from dqn_cli.study.figure import COLOURS
from dqn_cli.study.published import random_and_human

BUDGETS = 6
FIGURE = Path("logs/atari-long.png")
# The last training scores of Dopamine's JAX DQN (google/dopamine, Apache-2.0, <game>_CNN.json), a mean of 5 seeds.
STOCK_AT_50M = {
    "Breakout": 199.4,
    "Pong": 19.5,
    "Assault": 2124.5,
    "ChopperCommand": 1106.9,
    "DemonAttack": 7984.5,
    "Krull": 8323.1,
    "KungFuMaster": 22876.1,
    "UpNDown": 8978.8,
}
WITH_TWO_SEEDS = ("Breakout", "Pong")


def draw(rows, path):
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    for axes, game in zip(figure.subplots(1, len(WITH_TWO_SEEDS)), WITH_TWO_SEEDS, strict=True):
        for seed, colour in zip((SEED, SEED + 1), COLOURS, strict=False):
            if row := rows.get((game, seed)):
                minutes = float(row["minutes"])
                scores = [random_and_human(f"{game}-v5")[0], *map(float, row["training"].split())]
                axes.plot([0, *middles_of_spans(minutes)], scores, color=colour, label=f"Seed {seed}: training games")
                axes.plot(minutes, float(row["score"]), "o", color=colour, label=f"Seed {seed}: final checkpoint")
        axes.axhline(STOCK_AT_50M[game], color="0.35", linestyle="--", lw=1, label="Stock DQN after 50M steps")
        axes.set(title=game, xlabel="Wall time (minutes)", ylabel="Score", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=150)


if __name__ == "__main__":
    runs = [(game, SEED) for game in STOCK_AT_50M] + [(game, SEED + 1) for game in WITH_TWO_SEEDS]
    timed = TimedGames(Path(__file__).with_suffix(".csv"), runs, BUDGETS)
    timed.play_missing(sys.argv[1:])
    print("| Game | Seed | Minutes | Steps | Score | Stock DQN | Games cut off |\n" + "|---" * 7 + "|")
    for (game, seed), row in timed.rows().items():
        print(f"| {marked(game)} | {seed} | {cells_of(row, STOCK_AT_50M[game])} | {row['cut_off']} |")
    FIGURE.parent.mkdir(exist_ok=True)
    draw(timed.rows(), FIGURE)
    print(f"\nThe figure is {FIGURE}.")
