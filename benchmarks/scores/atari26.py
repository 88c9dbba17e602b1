"""`make atari26`: `agent=fast` on the 26 games of Atari 100k for one budget each, against stock DQN's published curve.

Results go into atari26.csv beside this file, so it can be stopped and continued. Arguments choose some of the games.
"""

import sys
from pathlib import Path

from benchmarks.scores.atari26_report import draw, print_table
from benchmarks.scores.timed_games import OUTSIDE_THE_26, SEED, STOCK, TimedGames

FIGURE = Path("logs/atari26.png")

if __name__ == "__main__":
    runs = [(game, SEED) for game in STOCK if game not in OUTSIDE_THE_26]
    timed = TimedGames(Path(__file__).with_suffix(".csv"), runs)
    timed.play_missing(sys.argv[1:])
    by_game = {game: row for (game, _), row in timed.rows().items()}
    print_table(by_game)
    FIGURE.parent.mkdir(exist_ok=True)
    draw(by_game, FIGURE)
    print(f"\nThe figure is {FIGURE}.")
