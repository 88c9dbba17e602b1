"""CQL, IQL and cloning: worked values, known optima, and what the defaults take from a log."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch

import dqn_cli
from dqn_cli.data.batch import Batch
from dqn_cli.data.logged.loading import load_dataset
from dqn_cli.data.logged.variety import measure_variety
from dqn_cli.device.compute import Compute
from dqn_cli.run.offline.trainer import OfflineTrainer
from tests.helpers import settings_for
from tests.logged.tables import SMALL, fork, write

pytestmark = pytest.mark.usefixtures("quick_models")


def algorithm_for(settings):
    """Each network's outputs are its last biases, which are 0."""
    trainer = OfflineTrainer(settings_for(f"data={fork(10)} {SMALL} {settings}"), Compute())
    algorithm = trainer.learner.algorithm
    for network in algorithm.main_networks():
        for parameter in network.parameters():
            parameter.data.zero_()
    return algorithm


def set_bias(layer, *values):
    layer.bias.data.copy_(torch.tensor(values))


def batch_of(actions, reward=1.0, discount=0.5):
    obs, mask, ones = torch.zeros(len(actions), 1, 1), torch.ones(len(actions), 2, dtype=bool), torch.ones(len(actions))
    return Batch(obs, mask, torch.tensor(actions), reward * ones, discount * ones, obs, mask, ones)


def test_cloning_minimises_the_cross_entropy():
    algorithm = algorithm_for("agent=bc")
    set_bias(algorithm.network.head, 0.0, math.log(3))
    assert algorithm.loss(batch_of([0, 1])).per_sample.tolist() == pytest.approx([math.log(4), math.log(4 / 3)])


def test_cql_adds_a_penalty_to_the_td_error():
    algorithm = algorithm_for("agent=cql output=normal agent.caution=2 agent.support=0")
    set_bias(algorithm.network.heads[0], 1.0, 1 + math.log(3))
    set_bias(algorithm.target_network.heads[0], 99.0, 4.0)  # the online network prefers the second: y = 1 + 4 / 2
    expected = [2**2 + 2 * math.log(4), (2 - math.log(3)) ** 2 + 2 * math.log(4 / 3)]
    assert algorithm.loss(batch_of([0, 1])).per_sample.tolist() == pytest.approx(expected)
    # Counts of 3 + 1 and 0 + 1 make rarities of 0.4 and 1.6 times their mean; a fifth is shared evenly.
    assert algorithm.log_prior(batch_of([0, 0, 0])).exp().tolist() == pytest.approx([0.52, 1.48])


def test_cql_neither_takes_nor_bootstraps_from_an_action_that_the_log_lacks():
    algorithm = algorithm_for("agent=cql output=normal")
    set_bias(algorithm.network.heads[0], 1.0, 2.0)
    set_bias(algorithm.target_network.heads[0], 6.0, 99.0)
    set_bias(algorithm.network.behaviour.head, 0.0, -9.0)
    batch = batch_of([0])
    assert algorithm.target(batch).item() == 1 + 6 / 2
    assert algorithm.network.scores(batch.obs, torch.zeros(1, 0))[0].argmax() == 0
    assert algorithm.target(batch._replace(next_mask=torch.tensor([[False, True]]))).item() == 1 + 99 / 2


def test_cql_keeps_to_the_usual_action_in_states_made_up_from_several_rows():
    algorithm = algorithm_for("agent=cql output=normal")
    set_bias(algorithm.network.heads[0], 1.0, 4.0)
    set_bias(algorithm.network.behaviour.head, 2.0, 0.0)
    assert algorithm.departure(algorithm.network, torch.zeros(1, 1, 1)).item() == 3
    log = write("two.csv", episode=[0] * 4, x=range(4), kind=list("abab"), action=[0, 1] * 2, reward=range(4))
    network = OfflineTrainer(settings_for(f"data={log} {SMALL}"), Compute()).learner.network
    obs = torch.tensor([[[5.0, 1, 0]], [[6, 0, 1]]])
    assert network.recombined(obs).tolist() == [[[5, 0, 1]], [[6, 1, 0]]]


def test_iql_fits_an_expectile_and_weights_its_imitation():
    algorithm = algorithm_for("agent=iql agent.expectile=0.75 agent.greed=1")
    set_bias(algorithm.network.value.head, 2.0)  # y = 1 + 2 / 2, and both critics say 0
    set_bias(algorithm.target_network.critics[0].head, 1.0, 99.0)
    set_bias(algorithm.target_network.critics[1].head, 99.0, 5.0)  # advantages of -1 and 3: one deviation each way
    weights = np.array([1 / math.e, math.e]) / math.cosh(1)
    expected = 2 * 2**2 + np.array([0.25 * 1, 0.75 * 9]) + weights * math.log(2)
    assert algorithm.loss(batch_of([0, 1])).per_sample.tolist() == pytest.approx(expected)


@pytest.mark.parametrize(("agent", "first_action"), [("cql", 1), ("iql", 1), ("bc", 0)])
def test_value_learning_waits_for_the_larger_reward_that_the_log_mostly_missed(agent, first_action):
    run = dqn_cli.train(f"data={fork()}", f"agent={agent}", "steps=120", "eval.every=0", *SMALL.split())
    assert run.policy.act([0]) == first_action
    if agent == "cql":
        assert run.policy.act([1]) == 1
        assert run.policy.q_values([1])[1] == pytest.approx(300, rel=0.15)


def test_continuous_actions_get_iql_which_finds_the_peak_that_cloning_does_not():
    rng = np.random.default_rng(0)
    x, action = rng.uniform(-1, 1, 600), rng.normal(0, 1, 600)
    log = write(episode=range(600), x=x, action=action, reward=-((action - 1) ** 2), terminated=[1] * 600)
    runs = [
        dqn_cli.train(f"data={log}", "steps=150", "eval.every=0", *SMALL.split(), *own) for own in ([], ["agent=bc"])
    ]
    assert runs[0].policy.settings.agent.name == "iql"
    assert [run.policy.act([0.0]).item() for run in runs] == pytest.approx([1, 0], abs=0.3)


def bandit(peak):
    """The logged rule is 0, with noise of 0.1. Each decision is an episode."""
    rng = np.random.default_rng(0)
    x, action = rng.uniform(-1, 1, 600), rng.normal(0, 0.1, 600)
    return write(episode=range(600), x=x, action=action, reward=-abs(action - peak), terminated=[1] * 600)


def test_the_tether_holds_an_action_to_its_reach_and_fits_the_rule_and_its_noise():
    network = OfflineTrainer(settings_for(f"data={bandit(1)} {SMALL} agent.reach=3"), Compute()).learner.network
    tether, obs = network.tether, torch.zeros(3, 1, 1)
    tether.rule.head.weight.data.zero_()
    set_bias(tether.rule.head, 0.5)
    tether.noise.data.fill_(0.1)
    actions = torch.tensor([[-1.0], [0.6], [1.0]])
    assert tether(obs, actions)[:, 0].tolist() == pytest.approx([0.2, 0.6, 0.8])
    assert tether.loss(obs, actions).tolist() == pytest.approx([1.5**2 + 1.4**2, 0.1**2, 0.5**2 + 0.4**2])


@pytest.mark.parametrize(
    ("typed", "is_held"), [("", False), ("agent.reach=2", True), ("data.held_out=0", True)], ids=str
)
def test_the_last_policy_goes_free_if_a_model_finds_that_better_and_no_reach_was_typed(typed, is_held):
    run = dqn_cli.train(f"data={bandit(1)}", "steps=150", "eval.every=0", *f"{SMALL} {typed}".split())
    assert run.policy.network.tether.held == is_held
    assert (run.policy.act([0.0]).item() < 0.18) == is_held  # twice the mean distance is 0.16


def test_a_run_that_is_extended_is_tethered_again_and_learns_as_an_unbroken_one(dqn):
    settings = f"data={bandit(1)} {SMALL} agent.lr_steps=100 eval.every=0 checkpoint.every=70"
    dqn(f"train {settings} steps=100 name=whole")
    dqn(f"train {settings} steps=60 name=parts")
    assert not dqn_cli.load_policy("parts").network.tether.held
    dqn("train --resume parts steps=100")
    assert dqn_cli.load_policy("checkpoints/parts/step-70").network.tether.held
    whole, parts = (dqn_cli.load_policy(name).network.state_dict() for name in ("whole", "parts"))
    assert all(torch.equal(whole[key], parts[key]) for key in whole)


def test_caution_follows_the_variety_of_the_log(dqn, monkeypatch):
    monkeypatch.setattr("dqn_cli.data.logged.variety.UPDATES", 150)
    rng, cautions = np.random.default_rng(0), []
    x = rng.uniform(-1, 1, 3000)
    for flipped in (0, 0.2):
        log = write(episode=np.arange(3000) // 10, x=x, action=1 * ((x > 0) ^ (rng.random(3000) < flipped)), reward=x)
        log = Path(log).rename(f"{flipped}.csv")
        settings = settings_for(f"data={log}")
        assert measure_variety(load_dataset(settings.data, settings.env)).share == pytest.approx(flipped, abs=0.05)
        assert ("too little variety" in dqn(f"train data={log} --dry-run").err) == (not flipped)
        cautions.append(settings.agent.caution)
    assert cautions == pytest.approx([1, 20 / 600], rel=0.3)
    assert settings_for("data=0.csv agent=iql").agent.greed == 0
    assert settings_for("data=0.csv agent.caution=0.5").agent.caution == 0.5


def test_an_outlier_and_a_huge_penalty_set_no_scale():
    rng = np.random.default_rng(0)
    x, reward = rng.normal(5, 2, 2000), rng.uniform(0.5, 1, 2000)
    x[700], reward[1209] = 99_999, -1e6
    log = write(episode=np.arange(2000) // 10, x=x, action=rng.integers(2, size=2000), reward=reward)
    trainer = OfflineTrainer(settings_for(f"data={log} data.held_out=0 {SMALL}"), Compute())
    trainer.step()
    norm, scaling = trainer.learner.network.torso.inputs.norms[0], trainer.agent.scaling
    assert (norm.mean.item(), norm.variance.sqrt().item()) == pytest.approx((5, 2), abs=0.3)
    ordinary, penalty = scaling.reward_in_value_units(np.float32([1, -1e6]))
    assert ordinary > 0.1
    assert -10.1 < penalty < -10 * ordinary
