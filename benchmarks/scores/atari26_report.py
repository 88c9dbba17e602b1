"""The table and the figure of `make atari26`."""

import statistics

import numpy as np
from matplotlib.figure import Figure

from benchmarks.scores.timed_games import BUDGET_STEPS, GOAL_STEPS, STOCK, TUNED_ON, cells_of, marked, middles_of_spans
from dqn_cli.study.figure import COLOURS
from dqn_cli.study.published import human_normalized
from dqn_cli.study.statistics import interquartile_mean

MIDDLES = {"Median": statistics.median, "Interquartile mean": lambda scores: interquartile_mean(np.array(scores))}


def normalized(scores):
    return [human_normalized(f"{game}-v5", float(score)) for game, score in scores.items()]


def print_table(rows):
    print("| Game | Minutes | Steps | Score | Stock DQN | Human-normalised | Stock DQN |\n" + "|---" * 7 + "|")
    for game, row in sorted(rows.items(), key=lambda item: (item[0] in TUNED_ON, item[0])):
        stock = STOCK[game][GOAL_STEPS]
        shares = " | ".join(f"{normalized({game: score})[0]:.2f}" for score in (row["score"], stock))
        print(f"| {marked(game)} | {cells_of(row, stock)} | {shares} |")
    print(f"\n| Games | {' | '.join(f'{name} | Stock DQN' for name in MIDDLES)} |\n" + "|---" * 5 + "|")
    for title, games in (("All", list(rows)), ("Not tuned on", [game for game in rows if game not in TUNED_ON])):
        sides = [{game: rows[game]["score"] for game in games}, {game: STOCK[game][GOAL_STEPS] for game in games}]
        cells = [f"{middle(normalized(side)):.2f}" for middle in MIDDLES.values() for side in sides if games]
        print(f"| {title}: {len(games)} | {' | '.join(cells)} |")


def draw(rows, path):
    budget = statistics.median(float(row["minutes"]) for row in rows.values())
    spans = zip(*(row["training"].split() for row in rows.values()), strict=True)
    training = [dict(zip(rows, scores, strict=True)) for scores in spans]
    final = {game: row["score"] for game, row in rows.items()}
    stock = {budget * steps / BUDGET_STEPS: {game: STOCK[game][steps] for game in rows} for steps in STOCK["Pong"]}
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    for axes, (name, middle) in zip(figure.subplots(1, 2), MIDDLES.items(), strict=True):
        ours, theirs = ([middle(normalized(scores)) for scores in each] for each in (training, stock.values()))
        axes.plot(middles_of_spans(budget), ours, color=COLOURS[0], label="fast: training games")
        axes.plot(budget, middle(normalized(final)), "o", color=COLOURS[0], label="fast: final checkpoint")
        axes.plot(list(stock), theirs, "s-", color=COLOURS[1], label="Stock DQN: 1M, 2.5M and 5M steps")
        axes.set(title=f"{name} of {len(rows)} games", xlabel="Wall time for each game (minutes)", xscale="log")
        axes.set(ylabel="Human-normalised score", ylim=(0, None))
        axes.xaxis.set_major_formatter("{x:,g}")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*figure.axes[0].get_legend_handles_labels(), frameon=False, loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=150)
