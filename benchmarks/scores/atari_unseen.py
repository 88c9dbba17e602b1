"""`make atari-unseen`: `agent=fast` for one budget on games outside the 26, as a share of stock DQN after 2.5M steps.

Results go into atari_unseen.csv beside this file. Arguments choose some of the games.
"""

import statistics
import sys
from pathlib import Path

from benchmarks.scores.timed_games import GOAL_STEPS, OUTSIDE_THE_26, SEED, STOCK, TimedGames, cells_of
from dqn_cli.study.published import human_normalized

if __name__ == "__main__":
    timed = TimedGames(Path(__file__).with_suffix(".csv"), [(game, SEED) for game in OUTSIDE_THE_26])
    timed.play_missing(sys.argv[1:])
    print("| Game | Minutes | Steps | Score | Stock DQN | Share | Games cut off |\n" + "|---" * 7 + "|")
    shares = []
    for (game, _), row in timed.rows().items():
        ours, stock = float(row["score"]), STOCK[game][GOAL_STEPS]
        shares.append(human_normalized(f"{game}-v5", ours) / human_normalized(f"{game}-v5", stock))
        print(f"| {game} | {cells_of(row, stock)} | {shares[-1]:.2f} | {row['cut_off']} |")
    print(f"\nThe median share of {len(shares)} games is {statistics.median(shares):.2f}.")
