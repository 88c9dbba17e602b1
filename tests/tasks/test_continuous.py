import random
from pathlib import Path

import pytest
import yaml

from benchmarks.checks.soak import soak
from dqn_cli.config import tuning
from dqn_cli.config.layers import new_settings
from dqn_cli.core.errors import UserError
from tests.helpers import trainer_for
from tests.runs.known_optima import mean_score, trained
from tests.unit.test_other_agents import AIM, transitions


@pytest.mark.parametrize(
    ("typed", "agent"),
    [
        ("env=Pendulum-v1", "fast_sac"),
        ("env=Pendulum-v1 agent.temperature=0.5", "fast_sac"),
        ("env=Pendulum-v1 agent=td3", "td3"),
        ("env=Acrobot-v1", "dqn"),
    ],
)
def test_the_agent_follows_the_action_space_unless_one_is_typed(typed, agent):
    assert new_settings(typed.split()).agent.name == agent


def test_a_chosen_agent_has_the_settings_of_a_typed_one_and_the_env_is_tried_once(monkeypatch):
    typed, tried, probe = new_settings(["env=Pendulum-v1", "agent=fast_sac"]), [], tuning.probe_either_kind
    monkeypatch.setattr(tuning, "probe_either_kind", lambda env: tried.append(env.id) or probe(env))
    assert new_settings(["env=Pendulum-v1"]) == typed
    assert tried == ["Pendulum-v1"]


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("env=tests.toy_envs:Aim-v0", 3),
        ("env=tests.toy_envs:Aim-v0 agent.n_step=2", 2),
        ("env=Pendulum-v1 env.max_steps=5", 1),  # a time limit is no termination
    ],
)
def test_returns_are_longer_where_random_play_ends_an_episode(typed, expected):
    assert new_settings(typed.split()).agent.n_step == expected


@pytest.mark.parametrize(
    ("typed", "step", "target"),
    [
        ("agent=sac", 500, -2),
        ("", 0, 0.4),
        ("", 500, -1.3),
        ("", 2000, -3),
        ("agent.action_entropy=-3 agent.action_entropy_start=null", 0, -6),
        ("agent.action_entropy_steps=500", 500, -3),
        ("agent.target_entropy=-3", 0, -3),
    ],
)
def test_the_temperature_follows_the_entropys_distance_from_its_target(typed, step, target):
    learner = trainer_for(f"{AIM} steps=1000 {typed}").learner  # an action has two entries
    learner.algorithm.follow_schedules(step)
    loss = learner.algorithm.actor_loss(transitions([[1.0, 0]], [[5.0, 0]]))
    loss.per_sample.backward()
    assert learner.network.log_alpha.grad.item() == pytest.approx(loss.metrics["entropy"].item() - target, abs=1e-5)


@pytest.mark.parametrize("compiled", ["false", pytest.param("true", marks=pytest.mark.long)])
def test_updates_see_the_target_entropy_move(compiled):
    brief = f"{AIM} env.count=1 agent.learn_start=2 agent.batch_size=8 compute.compile={compiled}"
    ends = []
    for target in (0.6, -20):  # both start from 0.6
        moving = f"agent.action_entropy_start=0.6 agent.action_entropy={target} agent.action_entropy_steps=40"
        trainer = trainer_for(f"{brief} {moving}")
        for _ in range(60):
            trainer.step()
        ends.append(trainer.learner.network.log_alpha.item())
    assert ends[1] < ends[0] - 0.01


def test_the_actor_learns_at_every_second_update():
    trainer = trainer_for(f"{AIM} env.count=1 agent.learn_start=1 agent.batch_size=2")
    for _ in range(11):
        trainer.step()
    assert (trainer.learner.updates, trainer.learner.state_dict()["actor_optimizer"]["steps"][0]) == (10, 5)


@pytest.mark.parametrize("typed", ["env=CartPole-v1 agent=sac", "env=Pendulum-v1 agent.target_entropy=-1"])
def test_an_entropy_for_each_entry_is_refused_where_it_would_do_nothing(typed):
    with pytest.raises(UserError, match=r"agent\.target_entropy"):
        new_settings([*typed.split(), "agent.action_entropy=-2"])


@pytest.mark.long
def test_each_job_of_a_sweep_gets_the_agent_for_its_env(dqn):
    dqn("train -m env=CartPole-v1,Pendulum-v1 steps=8 eval.every=0 name=both")
    configs = [yaml.safe_load(path.read_text()) for path in Path("logs/both").glob("*/config.yaml")]
    assert {each["env"]["id"]: each["agent"]["name"] for each in configs} == {
        "CartPole-v1": "dqn",
        "Pendulum-v1": "fast_sac",
    }


@pytest.mark.long
def test_the_defaults_find_the_best_action_in_a_lopsided_range():
    assert mean_score(trained("env=tests.toy_envs:Aim-v0 steps=4000")) >= 0.95


@pytest.mark.long
def test_a_killed_mujoco_run_ends_with_the_bits_of_an_unbroken_one(tmp_path):
    settings = "env=Hopper-v5 steps=1600 agent.learn_start=200 checkpoint.every=300 eval.every=0 compute.compile=true"
    assert soak(settings, 4, tmp_path, random.Random(0))[0] == []
