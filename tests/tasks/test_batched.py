"""A gymnasium.vector.VectorEnv, stepped whole."""

import json
from contextlib import closing
from statistics import fmean

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import given
from hypothesis import strategies as st

import dqn_cli
from dqn_cli.core.errors import UserError
from dqn_cli.envs.batched.arrays import encode_batch
from dqn_cli.envs.make import make_envs
from dqn_cli.envs.spaces.encoding import encode
from dqn_cli.envs.spaces.observations import describe
from dqn_cli.settings.schema import EnvSettings
from tests.helpers import brief, differences, metrics, outcome, quick, series, settings_for, start_dqn, trainer_for
from tests.tasks.batched_envs import MODES, Counters, Targets

MODULE = "tests.tasks.batched_envs"
COUNTERS, TARGETS = f"env={MODULE}:BatchedCounters-v0 env.count=4", f"env={MODULE}:BatchedTargets-v0 env.count=8"
SMALL = "network.layers=16N-relu compute.compile=false"
UNTRAINED = f"{SMALL} agent.learn_start=1000 eval.every=0"


def stepped(overrides, steps):
    with closing(trainer_for(overrides)) as trainer:
        for _ in range(steps):
            trainer.step()
    return trainer


def check_returns(batch, n_step):
    """At gamma 0.5, against what `Counters` pays."""
    (env, count), reached = batch.obs[:, -1].T, batch.next_obs[:, -1, 1]
    steps = np.minimum(n_step, 2 + env - count)
    whole = (reached == count + steps) | (batch.discount == 0)  # the others are the newest, and still lack steps
    assert (steps > 0).all() and whole.mean() > 0.9
    assert (batch.reward == 2 - 2 * 0.5**steps)[whole].all()
    terminated = (count + steps == 2 + env) & (env % 2 == 0)
    assert (batch.discount == np.where(terminated, 0, 0.5**steps))[whole].all()
    assert (batch.obs[:, 0, 1] == np.maximum(count - 1, 0)).all()


@pytest.mark.parametrize(
    "case",
    [
        *(f"env.kwargs.mode={mode}" for mode in MODES),
        "env.kwargs.declares=false",
        "env.kwargs.declares=false env.kwargs.mode=SameStep",
        "replay.prioritized=true",
    ],
)
def test_a_replay_holds_only_real_steps(case):
    overrides = f"{COUNTERS} {UNTRAINED} {case} env.history=2 agent.gamma=0.5 agent.n_step=3 replay.capacity=200"
    batch, _ = stepped(overrides, 90).replay.sample(2000)
    check_returns(batch, 3)
    assert len(np.unique(batch.obs[:, -1], axis=0)) == 2 + 3 + 4 + 5


@pytest.mark.long
@pytest.mark.parametrize("prioritized", ["true", "false"])
def test_a_replay_on_the_device_holds_only_real_steps(prioritized):
    overrides = f"{COUNTERS} {UNTRAINED} compute.device_replay=true replay.prioritized={prioritized}"
    env, count = stepped(overrides, 60).source.sample(500).obs[:, -1].T
    assert (count < 2 + env).all()


def test_a_sequence_gives_no_weight_to_a_reset():
    trainer = stepped(f"{COUNTERS} {UNTRAINED} agent=drqn agent.sequence=4 agent.burn_in=2", 60)
    batch = trainer.source.sample(50)
    env, count = batch.obs[:, -1].T
    assert (batch.weight == (count < 2 + env)).all() and not batch.weight.all()
    assert batch.extras["begins"].ravel()[count == 0].all()
    loss = trainer.learner.gradient_step(batch._replace(reward=batch.reward + 1e6 * (1 - batch.weight)))[0]
    assert loss < 100


@pytest.mark.parametrize("mode", MODES)
def test_a_rollout_holds_only_real_steps(mode):
    settings = "agent=pqn agent.rollout=30 agent.batch_size=8 agent.gamma=0.5 agent.trace_lambda=1"
    trainer = stepped(f"{COUNTERS} {SMALL} {settings} agent.normalize_values=false env.kwargs.mode={mode}", 30)
    trainer.source.finish(1.0, iter([slice(None)]))
    batch = trainer.source.sample(120)
    env, count = batch.obs[:, -1].T
    assert len(env) == 120 and (count < 2 + env).all()
    assert (batch.returns == 2 - 2 * 0.5 ** (2 - count))[env == 0].all()


@pytest.mark.parametrize("mode", MODES)
def test_episodes_are_logged_as_means_and_evaluated_evenly(dqn, mode):
    dqn(f"train {COUNTERS} {UNTRAINED} env.kwargs.mode={mode} log.every=200 steps=200 name=run")
    rows = [row for row in metrics("run") if "episode/count" in row]
    assert all(row["episode/return"] == row["episode/length"] == row["info/count"] for row in rows)
    steps, spent = rows[-1]["step"] // 4, mode == "NextStep"
    assert sum(row["episode/count"] for row in rows) == sum((steps + spent) // (n + spent) for n in (2, 3, 4, 5))
    assert len(rows) <= 200 // 20
    result = dqn_cli.evaluate("run", 12, env=lambda: Counters(4, mode))
    assert sorted(result["returns"]) == sorted(result["lengths"]) == sorted([2, 3, 4, 5] * 3)
    assert result["info"] == {"count": 3.5} and sum(result["cut_off"]) == 6
    assert max(dqn_cli.evaluate("run", 8, env=lambda: Counters(4, mode), max_steps=3)["lengths"]) == 3


def test_a_few_episodes_are_a_fair_sample_of_a_large_batch(dqn):
    dqn(f"train {COUNTERS} {UNTRAINED} steps=8 name=run")
    assert 25 < dqn_cli.evaluate("run", 10, env=lambda: Counters(100))["mean"] < 75  # the first ten give 6.5


@pytest.mark.parametrize("mode", MODES)
def test_a_limit_holds_though_the_constructor_takes_none(mode):
    trainer = stepped(f"env={MODULE}:BatchedLimited-v0 {UNTRAINED} env.kwargs.mode={mode} agent.n_step=1", 60)
    batch, _ = trainer.replay.sample(1000)
    (env, count), reached = batch.obs[:, -1].T, batch.next_obs[:, -1, 1]
    assert set(env) == {0, 1, 2, 3} and count.max() == 2 and (reached == count + 1)[env > 0].all()
    assert (batch.discount[env > 0] > 0).all()


def test_an_id_with_both_kinds_is_batched_only_when_asked():
    assert not settings_for("env=CartPole-v1 env.count=4").env.batched
    env = settings_for("env=CartPole-v1 env.batched=true env.count=2048 env.max_steps=7").env
    with closing(make_envs(env, 0, trains=True)) as envs:
        assert env.resume_by == "snapshot" and envs.batch.env.max_episode_steps == 7 and len(envs.latest.obs) == 2048


@pytest.mark.parametrize("mode", MODES)
def test_separate_envs_keep_their_last_observations_and_masks(mode):
    trainer = stepped(f"env={MODULE}:BatchedSeparate-v0 {UNTRAINED} agent.n_step=1 env.kwargs.mode={mode}", 40)
    batch, _ = trainer.replay.sample(300)
    count, reached = batch.obs[:, -1].argmax(1), batch.next_obs[:, -1].argmax(1)
    assert set(count) == {0, 1, 2} and (reached == count + 1).all() and batch.discount.all()
    assert (batch.action == count % 2).all() and (batch.next_mask.argmax(1) == reached % 2).all()


def test_a_large_batch_gets_a_longer_run_and_shorter_rollouts():
    batch = "env=CartPole-v1 agent=pqn env.count=256"
    plain, large, typed = map(settings_for, (batch, f"{batch} env.batched=true", f"{batch} env.batched=true steps=9"))
    assert (plain.steps, plain.agent.epsilon.steps, plain.agent.rollout) == (200_000, 40_000, 32)
    assert (large.steps, large.agent.epsilon.steps, large.agent.rollout) == (1_000_000, 200_000, 16)
    assert (typed.steps, typed.agent.epsilon.steps) == (9, 40_000)


SPACES = [
    spaces.Box(-2, 2, (3,), np.float64),
    spaces.Box(0, 255, (5,), np.uint8),
    spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 4]), spaces.MultiBinary(2)]),
    spaces.Box(0, 255, (6, 6, 3), np.uint8),
    spaces.Box(0, 1, (4, 5), np.float32),
    spaces.Box(0, 255, (90, 90, 3), np.uint8),
    spaces.Dict(map=spaces.Box(0, 3, (2, 5, 5), np.int64), level=spaces.Discrete(3)),
]


@given(st.sampled_from(SPACES), st.integers(1, 4), st.booleans(), st.integers(0, 99))
def test_a_batch_is_encoded_as_its_observations_are(space, count, rescale, seed):
    encoding, batched = describe(space, EnvSettings(rescale=rescale)), batch_space(space, count)
    batched.seed(seed)
    obs = batched.sample()
    frames = encode_batch(encoding, obs, count)
    assert frames.dtype == encoding["dtype"] and frames.flags.c_contiguous
    assert np.array_equal(frames, [encode(encoding, each) for each in iterate(batched, obs)])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (f"{COUNTERS} env.workers=2", "Leave env.workers"),
        (f"{COUNTERS} env.repeat=2", "repeat actions itself"),
        (f"{COUNTERS} agent=a3c", "agent=pqn"),
        (f"{COUNTERS} env.batched=false", "is a batched env"),
        (f"{COUNTERS} env.kwargs.num_envs=6", "holds 6 envs"),
        (f"{COUNTERS} env.wrappers=[Autoreset]", "is for single envs"),
        ("env=CartPole-v1 env.wrappers=[DictInfoToList]", "is for batched envs"),
        ("env=Acrobot-v1 env.batched=true", "no vector_entry_point"),
        (f"env={MODULE}:BatchedMisfiled-v0", "register it with vector_entry_point"),
        (f"{COUNTERS} env.kwargs.fault=transposed env.kwargs.at=1", "a row for each of 4 envs"),
        (f"{COUNTERS} 'env.kwargs.fault=one reward' env.kwargs.at=1", "one number for each"),
        (f"{COUNTERS} 'env.kwargs.fault=four values' env.kwargs.at=1", "must return obs, rewards"),
        (f"{COUNTERS} 'env.kwargs.fault=no final' env.kwargs.mode=SameStep", "final_obs"),
    ],
)
def test_what_cannot_work_is_refused(dqn, tmp_path, settings, cause):
    assert cause in dqn(f"train {settings} {SMALL}", code=2).err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("fault", "cause"), [("nan obs", "holds NaN"), ("nan reward", "reward of nan")])
def test_a_nan_stops_the_run(dqn, fault, cause):
    assert (
        cause in dqn(f"train {COUNTERS} {UNTRAINED} 'env.kwargs.fault={fault}' env.kwargs.at=60 steps=400", code=1).err
    )


def test_a_run_whose_env_raised_goes_on_from_that_step(dqn):
    dqn(f"train {COUNTERS} {UNTRAINED} env.kwargs.fault=raises env.kwargs.at=60 steps=400 name=broken", code=1)
    assert "new episode" not in dqn("train --resume broken env.kwargs.fault=null").err
    dqn(f"train {COUNTERS} {UNTRAINED} steps=400 name=whole")
    assert series("broken", "episode/return") == series("whole", "episode/return")


RESUMES = [("pqn", "own"), ("dqn", "hidden"), ("rainbow", "global"), ("drqn", "own"), ("sarsa", "hidden")]


@pytest.mark.parametrize("case", quick(RESUMES, lambda case: case in RESUMES[:2]), ids=str)
def test_a_resumed_run_equals_an_unbroken_one(dqn, monkeypatch, case):
    monkeypatch.setattr("dqn_cli.envs.adapters.batched.steps_between_snapshots", lambda size: 7)
    monkeypatch.setattr("dqn_cli.envs.adapters.batched.LEAST_BETWEEN_SNAPSHOTS", 7)
    agent, chance = case
    train = f"train {TARGETS} {brief(agent)} {SMALL} env.kwargs.chance={chance} env.history=2"
    train += " replay.beta_steps=150" * (agent == "rainbow") + " replay.capacity=128" * (agent == "drqn")
    said = dqn(f"{train} steps=240 name=whole").err
    assert ("cannot be saved in mid-episode" in said) == (chance == "hidden")
    dqn(f"{train} steps=104 name=parts")
    dqn("train --resume parts steps=240")
    assert not differences(outcome("whole"), outcome("parts"))


@pytest.mark.long
@pytest.mark.parametrize("chance", ["own", "hidden"])
def test_a_killed_run_ends_with_the_bits_of_an_unbroken_one(dqn, chance):
    train = f"train {TARGETS} agent=pqn {SMALL} env.kwargs.chance={chance} env.kwargs.kill_at=450 steps=5000"
    assert start_dqn(f"{train} checkpoint.every=1000 name=killed").wait() == -9
    dqn("train --resume killed")
    dqn(f"{train} name=whole")
    assert not differences(outcome("whole"), outcome("killed"))


@pytest.mark.long
@pytest.mark.parametrize(("kind", "way"), [("sync", "snapshot"), ("async", "replay")])
def test_gymnasiums_own_batches_resume_exactly(kind, way):
    def make():
        env = gymnasium.make_vec("CartPole-v1", 3, vectorization_mode=kind)
        return gymnasium.wrappers.vector.NormalizeReward(gymnasium.wrappers.vector.NormalizeObservation(env))

    def lengthen(event):
        if event.step == 300 and "train/lr" in event.metrics:
            event.set_env(length=0.7)

    options = {"env": make, "callbacks": [lengthen]}
    settings = f"{brief('dqn')} {SMALL} eval.every=0".split()
    whole = dqn_cli.train(*settings, "steps=1200", "name=whole", **options)
    dqn_cli.train("steps=1200", resume=dqn_cli.train(*settings, "steps=900", "name=parts", **options), **options)
    assert not differences(outcome("whole"), outcome("parts"))
    assert dqn_cli.load_policy(whole).settings.env.resume_by == way
    assert series("whole", "episode/return") == series("whole", "episode/length")


def test_an_env_that_cannot_be_restored_says_so_at_the_start(dqn):
    train = f"train {TARGETS} {UNTRAINED} env.kwargs.chance=unseeded steps=80 name=run"
    assert "cannot be restored in mid-episode" in dqn(f"{train} --dry-run").err
    dqn(train)
    assert "Finished at step 160" in "".join(dqn("train --resume run steps=160")[1:])


def test_a_callback_changes_the_env_and_wrappers_apply():
    def raise_pay(event):
        event.set_env(pay=5.0)

    settings = f"{UNTRAINED} env.wrappers=[{MODULE}:Doubling,NormalizeReward] steps=200 log.every=100 name=run"
    dqn_cli.train(*settings.split(), env=Counters(4), callbacks=[raise_pay])
    assert series("run", "episode/return")[-1][1] == pytest.approx(10 * series("run", "episode/length")[-1][1])


def test_an_env_is_never_shared_between_training_and_evaluation():
    env = Counters(4)
    with pytest.raises(UserError, match="same env each time"):
        dqn_cli.train(env=lambda: env)
    env.counts = env.obs[:, 1]
    with pytest.raises(UserError, match="views of others"):
        dqn_cli.train(env=env)


@pytest.mark.long
def test_an_env_of_which_only_one_may_exist_is_closed_for_evaluation():
    class Only(Targets):
        is_open = False

        def __init__(self):
            assert not Only.is_open
            Only.is_open = True
            super().__init__(8)

        def close_extras(self):
            Only.is_open = False

    settings = f"{brief('pqn')} {SMALL} steps=240".split()
    dqn_cli.train(*settings, "name=only", env=Only)
    dqn_cli.train(*settings, "name=many", env=lambda: Targets(8))
    assert outcome("only")["weights"] == outcome("many")["weights"]


@pytest.mark.long
def test_a_run_is_played_exported_swept_and_scored_on_a_single_env(dqn, tmp_path):
    dqn(f"train -m {COUNTERS} {UNTRAINED} steps=40 seed=1,2 name=sweep")
    dqn(f"train {COUNTERS} {UNTRAINED} steps=40 name=run")
    assert "return 2 in 2 steps" in dqn("play --checkpoint run --episodes 2 --video game.gif").out
    dqn("export --checkpoint run --out run.onnx")
    dqn(f"train env=CartPole-v1 env.batched=true {UNTRAINED} env.wrappers=[NormalizeObservation] steps=400 name=pole")
    assert dqn_cli.load_policy("pole").normalizer is not None
    assert dqn_cli.evaluate("pole", 3, env=lambda: gymnasium.make("CartPole-v1"))["mean"] > 5
    dqn(f"train env=CartPole-v1 {UNTRAINED} steps=10 name=single")
    assert dqn_cli.evaluate("single", 3, env=lambda: gymnasium.make_vec("CartPole-v1", 2))["mean"] > 5


@pytest.mark.long
@pytest.mark.parametrize("agent", ["dqn", "pqn", "drqn"])
def test_it_learns_the_true_values(dqn, agent):
    """Best play earns 1 a step and goes on three times in four, so at gamma 0.5 it is worth 1 / (1 - 0.375)."""
    dqn(
        f"train {TARGETS} agent={agent} agent.gamma=0.5 steps=16000 agent.epsilon.steps=3000 agent.epsilon.end=0.01 "
        "agent.lr_steps=16000 agent.lr_end_scale=0.02 network.layers=32N-relu name=run"
    )
    result = json.loads(dqn("eval --checkpoint run --json").out)
    assert result["returns"] == result["lengths"]
    policy = dqn_cli.load_policy("run")
    values = [policy.q_values({"target": each + 1, "noise": np.full(2, 0.5)})[each] for each in range(3)]
    assert fmean(values) == pytest.approx(1.6, abs=0.15)


@pytest.mark.long
def test_pictures_fields_and_grouped_actions_with_a_mask_method():
    class Board(gymnasium.Env):
        observation_space = spaces.Dict(board=spaces.Box(0, 255, (8, 8, 3), np.uint8), level=spaces.Discrete(2))
        action_space = spaces.MultiDiscrete([2, 3], start=[1, 0])

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return {"board": np.zeros((8, 8, 3), np.uint8), "level": 0}, {}

        def step(self, action):
            assert action.tolist() == [2, 1]
            return {"board": np.ones((8, 8, 3), np.uint8), "level": 1}, 1.0, False, self.np_random.random() < 0.3, {}

        def action_masks(self):
            return np.array([0, 1, 0, 1, 0])

    def make():
        return gymnasium.vector.SyncVectorEnv([Board] * 3, autoreset_mode="SameStep")

    result = dqn_cli.evaluate(dqn_cli.train(*brief("dqn").split(), "steps=90", env=make), 2, env=make)
    assert result["returns"] == result["lengths"]


@pytest.mark.long
def test_it_learns_continuous_actions_in_torch(dqn):
    dqn(f"train env={MODULE}:BatchedTorch-v0 env.count=16 agent=td3 network.layers=64N-relu steps=4000 name=run")
    assert dqn_cli.evaluate("run")["mean"] > -0.15  # random play scores -0.67
