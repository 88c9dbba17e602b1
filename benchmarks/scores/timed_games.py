"""`agent=fast` on Atari games for a number of budgets, with results that are kept as they come.

A budget is the wall time that Stable-Baselines3 takes for 25,000 Breakout steps on this machine.
"""

import csv
import statistics
import sys
import zlib
from pathlib import Path

from benchmarks.runs import metrics, start_dqn
from benchmarks.scores.learning import evaluation
from benchmarks.timing.race import stock_steps_per_second
from dqn_cli.config.layers import new_settings
from dqn_cli.settings.schema import Settings, learning_settings
from dqn_cli.study.published import random_and_human

TUNED_ON = (
    *("Alien", "Amidar", "BankHeist", "BattleZone", "Boxing", "Breakout", "Freeway", "Gopher", "Jamesbond"),
    *("MsPacman", "Pong", "Qbert", "Seaquest", "SpaceInvaders"),
)
# Every untuned game of the other 31 on which stock DQN has 0.2 of the human score at GOAL_STEPS. Less is noise.
OUTSIDE_THE_26 = (
    *("BeamRider", "Enduro", "FishingDerby", "IceHockey", "NameThisGame", "Phoenix", "Robotank", "Tennis"),
    *("Tutankham", "VideoPinball", "WizardOfWor"),
)
SEED = 7  # which tuning never used
BUDGET_STEPS, GOAL_STEPS = 25_000, 2_500_000  # of stock DQN: the time that `fast` gets, and the score that it aims at
SPANS = 5  # of the time, in each of which the training games are averaged
FIELDS = ("game", "preset", "seed", "minutes", "steps", "score", "cut_off", "training")

_LINES = Path(__file__).with_name("atari_stock.csv").read_text().splitlines()
STOCK = {
    row.pop("game"): {int(steps): float(score) for steps, score in row.items()}
    for row in csv.DictReader(line for line in _LINES if not line.startswith("#"))
}


def preset_fingerprint(*overrides):
    """Of its departures from the plain defaults, so that a comment or a new setting does not change it."""
    settings = new_settings(["env=Pong-v5", "agent=fast", *overrides])
    own, plain = (learning_settings(each) for each in (settings, Settings(agent=type(settings.agent)())))
    return f"{zlib.crc32(repr(sorted(item for item in own.items() if item[1] != plain.get(item[0]))).encode()):08x}"


def training_curve(game, rows, minutes):
    """A span in which no game ended keeps the score before it."""
    curve, seconds = [random_and_human(f"{game}-v5")[0]], 60 * minutes / SPANS
    for span in range(SPANS):
        scores = [
            row["episode/return"] for row in rows if "episode/return" in row and row["seconds"] // seconds == span
        ]
        curve.append(statistics.fmean(scores) if scores else curve[-1])
    return " ".join(f"{score:.1f}" for score in curve[1:])


def middles_of_spans(minutes):
    return [minutes * (span + 0.5) / SPANS for span in range(SPANS)]


def marked(game):
    return game + " (tuned on)" * (game in TUNED_ON)


def cells_of(row, stock_score):
    """The columns that every table has: minutes, steps, our score and stock DQN's."""
    return f"{row['minutes']} | {int(row['steps']):,} | {float(row['score']):,.1f} | {stock_score:,.1f}"


class TimedGames:
    def __init__(self, results, runs, budgets=1):
        """`runs` are pairs of a game and a seed, and `results` is their CSV file."""
        self._results, self._runs, self._budgets = results, runs, budgets
        self._preset = preset_fingerprint(*["steps=1e9"] * (budgets > 1))

    def rows(self):
        """Those of today's preset, by game and seed."""
        rows = csv.DictReader(self._results.read_text().splitlines()) if self._results.exists() else ()
        return {(row["game"], int(row["seed"])): row for row in rows if row["preset"] == self._preset}

    def play_missing(self, chosen):
        """Of the `chosen` games, or of all if none is."""
        games, done = dict.fromkeys(game for game, _ in self._runs), self.rows()
        if unknown := set(chosen) - games.keys():
            sys.exit(f"{min(unknown)} is not one of the games: {', '.join(games)}.")
        if left := [run for game in chosen or games for run in self._runs if run[0] == game and run not in done]:
            speed = statistics.median(stock_steps_per_second("Breakout-v5") for _ in range(3))
            for game, seed in left:
                self._play(game, seed, round(self._budgets * BUDGET_STEPS / speed / 60, 2))

    def _play(self, game, seed, minutes):
        """A game that was interrupted starts again, since its time must be that of one launch."""
        name = next(name for n in range(1000) if not Path("logs", name := f"{self._results.stem}/{game}-{n}").exists())
        process = start_dqn(f"train env={game}-v5 agent=fast minutes={minutes} seed={seed} eval.every=0 name={name}")
        output = process.communicate()[0]
        assert process.returncode == 0, output
        scored, curve = evaluation(name), training_curve(game, metrics(name), minutes)
        outcome = scored["step"], round(scored["mean"], 1), sum(scored["cut_off"]), curve
        values = (game, self._preset, seed, minutes, *outcome)
        rows = self.rows() | {(game, seed): dict(zip(FIELDS, values, strict=True))}
        with self._results.open("w", newline="") as file:
            writer = csv.DictWriter(file, FIELDS, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows[each] for each in sorted(rows))
