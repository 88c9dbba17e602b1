"""`make atari-long`: `agent=fast` for six budgets, against stock DQN after 50M steps.

Results go into atari_long.csv beside this file. Arguments choose some of the games.
"""

import sys
from pathlib import Path

from benchmarks.scores.timed_games import SEED, TimedGames, cells_of, marked

BUDGETS = 6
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

if __name__ == "__main__":
    runs = [(game, SEED) for game in STOCK_AT_50M] + [("Breakout", SEED + 1), ("Pong", SEED + 1)]
    timed = TimedGames(Path(__file__).with_suffix(".csv"), runs, BUDGETS)
    timed.play_missing(sys.argv[1:])
    print("| Game | Seed | Minutes | Steps | Score | Stock DQN | Games cut off |\n" + "|---" * 7 + "|")
    for (game, seed), row in timed.rows().items():
        print(f"| {marked(game)} | {seed} | {cells_of(row, STOCK_AT_50M[game])} | {row['cut_off']} |")
