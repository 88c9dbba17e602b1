"""`make atari-unseen`: `agent=fast` for one budget on games outside the 26, as a share of stock DQN after 2.5M steps.

Results go into atari_unseen.csv beside this file. Arguments choose some of the games.
"""

import statistics
import sys
from pathlib import Path

from benchmarks.scores.timed_games import SEED, STOCK, TimedGames
from dqn_cli.study.published import human_normalized

# Every untuned game of the other 31 on which stock DQN then has 0.2 of the human score. A share of less is noise.
GAMES = (
    *("BeamRider", "Enduro", "FishingDerby", "IceHockey", "NameThisGame", "Phoenix", "Robotank", "Tennis"),
    *("Tutankham", "VideoPinball", "WizardOfWor"),
)
STOCK_STEPS = 2_500_000

if __name__ == "__main__":
    timed = TimedGames(Path(__file__).with_suffix(".csv"), [(game, SEED) for game in GAMES])
    timed.play_missing(sys.argv[1:])
    print("| Game | Minutes | Steps | Score | Stock DQN | Share | Games cut off |\n" + "|---" * 7 + "|")
    shares = []
    for (game, _), row in timed.rows().items():
        ours, stock = float(row["score"]), STOCK[game][STOCK_STEPS]
        shares.append(human_normalized(f"{game}-v5", ours) / human_normalized(f"{game}-v5", stock))
        scores = f"{ours:,.1f} | {stock:,.1f} | {shares[-1]:.2f}"
        print(f"| {game} | {row['minutes']} | {int(row['steps']):,} | {scores} | {row['cut_off']} |")
    print(f"\nThe median share of {len(shares)} games is {statistics.median(shares):.2f}.")
