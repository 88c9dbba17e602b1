"""Each rule learns one task whose answer can be worked out. tests/long/test_learning.py has the variations."""

import numpy as np
import pytest
import torch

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
    SUPPORT,
    check_categorical_distribution,
    mean_score,
    outputs,
    q_table,
    trained,
)


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        ("dqn agent.loss=mse", Q_STAR),
        ("double agent.loss=mse output=dueling", Q_STAR),
        ("dqn_2013 agent.target_every=0", Q_STAR),
        ("dqn agent.loss=mse replay.prioritized=true replay.beta=1", Q_STAR),
        (f"dqn output.distribution=histogram {SUPPORT} output=dueling agent.lr=3e-3 agent.batch_size=1000", Q_STAR),
        # The best actions keep their values, and the others' gaps grow by 1 / (1 - 0.2).
        ("dqn agent.loss=mse agent.advantage_learning=0.2", [[0.9375, 1.25], [2, 0.75]]),
        # Two steps of random play: the second decision is worth (2 + 1) / 2.
        ("dqn agent.loss=mse agent.n_step=2", [[0.75, 1], [2, 1]]),
    ],
)
@pytest.mark.long
def test_scalar_rules_reach_their_fixed_points(agent, expected):
    assert q_table(trained(f"{GAMBLE} {RANDOM_PLAY} {REPLAY} agent={agent}")) == pytest.approx(
        np.array(expected), rel=0.05
    )


@pytest.mark.usefixtures("plain_defaults")
def test_munchausen_reaches_its_fixed_point():
    q, alpha, tau = np.zeros((2, 2)), 0.5, 0.5
    for _ in range(200):
        soft_value = tau * np.logaddexp(*(q / tau).T)
        bonus = alpha * np.maximum(q - soft_value[:, None], -1)
        q = bonus + np.array([np.array([0, 0.25]) + 0.5 * soft_value[1], [2, 1]])
    rule = f"agent=munchausen agent.loss=mse agent.munchausen_alpha={alpha} agent.munchausen_tau={tau}"
    assert q_table(trained(f"{GAMBLE} {RANDOM_PLAY} {REPLAY} {rule}")) == pytest.approx(q, rel=0.05)


@pytest.mark.long
def test_pqn_reaches_its_fixed_point():
    rule = "agent=pqn agent.trace_lambda=0.5 agent.rollout=20 agent.epochs=2 steps=60000"
    # Half the greedy value, 2, and half of what random play gets, 1.5.
    assert q_table(trained(f"{GAMBLE} {RANDOM_PLAY} {rule}")) == pytest.approx(
        np.array([[0.875, 1.125], [2, 1]]), rel=0.05
    )


@pytest.mark.long
def test_sarsa_values_the_policy_that_it_follows():
    rule = "agent=sarsa agent.trace_lambda=0 agent.rollout=4 steps=60000"
    assert q_table(trained(f"{GAMBLE} {RANDOM_PLAY} {rule}")) == pytest.approx(np.array([[0.75, 1], [2, 1]]), rel=0.05)


@pytest.mark.usefixtures("plain_defaults")
@pytest.mark.long
def test_discrete_sac_reaches_the_soft_fixed_point():
    rule = "agent=sac agent.lr=1e-2 agent.lr_end_scale=0 agent.tau=1 agent.target_entropy=0.6"
    network = trained(f"{GAMBLE} {REPLAY} {rule}").learner.network
    with torch.no_grad():
        q, policy, alpha = (
            network.critics(torch.eye(2)[:, None])[0],
            network(torch.eye(2)[:, None]).softmax(1),
            network.log_alpha.exp(),
        )
    soft_value = alpha * (torch.tensor([2.0, 1]) / alpha).logsumexp(0)
    torch.testing.assert_close(q, torch.tensor([[soft_value / 2, 0.25 + soft_value / 2], [2, 1]]), atol=0, rtol=0.05)
    torch.testing.assert_close(policy, (q / alpha).softmax(1), atol=0.03, rtol=0)
    assert -(policy * policy.log()).sum(1).mean() == pytest.approx(0.6, abs=0.03)


def test_deep_exploration_finds_the_treasure():
    assert mean_score(
        trained(f"{DEEP_SEA} agent=bootstrapped agent.target_every=36 agent.lr=1e-2"), 1
    ) == pytest.approx(0.99)


@pytest.mark.parametrize(
    "agent",
    [
        "ddpg network.layers=32N-relu-32N-relu",
        "td3 network.layers=32N-relu-32N-relu",
        "naf network.layers=32N-relu-32N-relu",
        "sac network.layers=32N-relu-32N-relu agent.temperature=0.05 agent.target_entropy=-5",
    ],
)
@pytest.mark.long
def test_the_best_continuous_action_is_found(agent):
    assert mean_score(trained(f"{AIM} agent={agent}")) >= 0.95


def test_memory_recalls_the_cue():
    assert mean_score(trained(f"{RECALL} agent=drqn agent.sequence=8 agent.burn_in=3")) == 1


@pytest.mark.usefixtures("plain_defaults")
def test_four_groups_of_five_are_solved_with_twenty_outputs():
    work = "agent.gamma=0 agent.lr=5e-3 agent.train_every=10 agent.epsilon.steps=3000 network.layers=32N-relu"
    trainer = trained(f"env=tests.toy_envs:Lock-v0 env.count=10 steps=6000 {work}")
    assert trainer.learner.network.heads[0].out_features == 20
    assert mean_score(trainer) == pytest.approx(1)


@pytest.mark.parametrize("agent", ["qrdqn", "iqn"])
@pytest.mark.long
def test_quantile_agents_recover_the_return_distribution(agent):
    trainer = trained(
        f"{GAMBLE} {RANDOM_PLAY} {REPLAY} agent={agent} output.atoms=8 agent.huber_delta=0.02 steps=70000"
    )
    low_and_high = outputs(trainer, torch.tensor([[0.25, 0.75]]))[:, :, [0, -1]]
    expected = torch.tensor([[[0, 2], [0.25, 2.25]], [[0, 4], [1, 1]]])
    torch.testing.assert_close(low_and_high, expected, atol=0.1, rtol=0)
    assert q_table(trainer) == pytest.approx(np.array(Q_STAR), rel=0.05)


@pytest.mark.parametrize("env", ["Aim-v0", "Lock-v0 env.kwargs.masked=true agent.entropy=0.3"])
@pytest.mark.long
def test_the_actor_critic_rule_learns_each_kind_of_action(env):
    assert mean_score(trained(f"{ACTOR_CRITIC} env=tests.toy_envs:{env}")) >= 0.95


@pytest.mark.long
def test_rainbow_recovers_the_return_distribution():
    check_categorical_distribution("rainbow")


def test_pqn_learns_from_pixels():
    assert (
        mean_score(trained(f"{BEACON} agent=pqn agent.rollout=8 agent.batch_size=32 agent.epsilon.steps=800")) >= 0.95
    )
