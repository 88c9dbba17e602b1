"""The slower variations of tests/runs/test_learning.py: more presets, more layers, pixels, and the controls."""

from pathlib import Path

import numpy as np
import pytest

import dqn_cli
from benchmarks.scores.offline_tasks import TASKS, write_log
from tests.runs.known_optima import (
    ACTOR_CRITIC,
    AIM,
    BEACON,
    DEEP_SEA,
    GAMBLE,
    Q_STAR,
    RANDOM_PLAY,
    RECALL,
    REPLAY,
    check_categorical_distribution,
    mean_score,
    q_table,
    trained,
)

pytestmark = pytest.mark.long


def test_centred_rmsprop_reaches_the_fixed_point():
    trainer = trained(f"{GAMBLE} {RANDOM_PLAY} {REPLAY} agent=dqn_2015 agent.huber_delta=5")
    assert q_table(trainer) == pytest.approx(np.array(Q_STAR), rel=0.05)


@pytest.mark.parametrize("layers", ["bn-32N-bn-relu-32N-bn-relu", "64N-relu-64N-relu-drop(0.5)"])
@pytest.mark.usefixtures("plain_defaults")
def test_batch_norm_and_dropout_reach_the_fixed_point(layers):
    trainer = trained(f"{GAMBLE} {RANDOM_PLAY} {REPLAY} agent.loss=mse network.layers={layers}")
    assert q_table(trainer) == pytest.approx(np.array(Q_STAR), rel=0.07)


def test_ddpg_with_batch_norm_finds_the_best_action():
    assert mean_score(trained(f"{AIM} agent=ddpg network.layers=bn-32N-bn-relu-32N-bn-relu")) >= 0.95


@pytest.mark.parametrize("agent", ["c51", "rainbow_efficient"])
def test_categorical_agents_recover_the_return_distribution(agent):
    check_categorical_distribution(agent)


def test_epsilon_greedy_misses_the_treasure_that_deep_exploration_finds():
    assert mean_score(trained(f"{DEEP_SEA} network.layers=32N-relu agent.epsilon.steps=3000"), 1) <= 0


def test_the_cue_cannot_be_recalled_without_memory():
    assert mean_score(trained(f"{RECALL} agent.train_every=20")) < 0.4


@pytest.mark.parametrize(
    "agent",
    [
        "agent=rainbow agent.learn_start=200 agent.train_every=8",
        "agent=iqn agent.learn_start=200 agent.train_every=8 agent.epsilon.steps=800",
        "agent=dqn network=impala agent.learn_start=200 agent.train_every=16 agent.epsilon.steps=800",
        f"{ACTOR_CRITIC} steps=3000 agent.lr=2e-3",
    ],
)
def test_agents_learn_from_pixels(agent):
    assert mean_score(trained(f"{BEACON} {agent}")) >= 0.95


def test_a_policy_from_a_good_pendulum_log_does_not_spin():
    write_log(TASKS["pendulum"], Path("log.csv"))
    run = dqn_cli.train("data=log.csv", "eval.every=0")
    assert dqn_cli.evaluate(run, 30, env="Pendulum-v1")["mean"] > -200
