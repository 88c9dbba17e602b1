import random
import shutil
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from benchmarks.checks.soak import soak
from tests.helpers import CONTINUOUS, TINY, brief, choices, differences, fixed_beta, outcome, series, start_dqn

COUNT = "env=tests.toy_envs:Count-v0"


def resumes_exactly(dqn, settings, stop=71, end=150):
    dqn(f"train {settings} name=whole steps={end}")
    dqn(f"train {settings} name=parts steps={stop}")
    assert "not exact" not in dqn(f"train --resume parts steps={end}").err
    assert differences(outcome("whole"), outcome("parts")) == []
    assert series("parts", "train/updates")[-1][1] >= 5


@pytest.mark.parametrize("agent", sorted(set(choices("agent")) - {"a3c"}))
def test_every_agent_resumes_exactly(dqn, agent):
    env = "Pendulum-v1 env.max_steps=9" if agent in CONTINUOUS else "tests.toy_envs:Doors-v0"
    resumes_exactly(dqn, fixed_beta(f"env={env} env.count=3 {brief(agent)}"))


@pytest.mark.parametrize(
    ("agent", "settings"),
    [
        ("pqn", "env=tests.toy_envs:Lock-v0 env.kwargs.masked=true"),
        ("drqn", "env=tests.toy_envs:Lock-v0 env.kwargs.masked=true agent.double=true output.distribution=iqn"),
        ("dqn", "env=Catch-v0 network.layers=bn-4C3-drop(0.5)-relu-8N-bn-scaledtanh agent.weight_decay=0.1"),
        ("td3", "env=Pendulum-v1 network.layers=bn-8N-bn-relu-drop(0.1) replay.prioritized=true"),
        ("ddpg", "env=tests.toy_envs:Beacon-v0 env.kwargs.continuous=true network.layers=2C8s4-bn-relu-8N-relu"),
        ("sac", "env=tests.toy_envs:Doors-v0 network.layers=4C3-relu-8N-bn-gelu replay.prioritized=true"),
        ("dqn_2015", "env=CartPole-v1 env.repeat=2 agent.rmsprop_momentum=0.9"),
    ],
)
@pytest.mark.long
def test_groups_batch_norm_and_dropout_resume_exactly(dqn, agent, settings):
    resumes_exactly(dqn, fixed_beta(f"{settings} env.count=3 {brief(agent)}"))


@pytest.mark.long
def test_atari_resumes_exactly_on_the_tuned_path(dqn):
    resumes_exactly(
        dqn, f"env=Breakout-v5 env.count=2 network=nips compute.threads=2 {brief('dqn')} eval.every=0", 101, 240
    )


def test_the_fast_preset_resumes_exactly_on_atari(dqn):
    resumes_exactly(dqn, f"env=Breakout-v5 env.count=2 {brief('fast')} eval.every=0", 101, 240)


@pytest.mark.parametrize("more", ["", "agent.normalize_values=true compute.device_replay=true"])
def test_an_averaged_policy_resumes_exactly(dqn, more):
    resumes_exactly(dqn, f"env=CartPole-v1 env.count=3 {brief('dqn')} agent.policy_average=0.5 {more}")
    assert "agent.policy_average" in dqn("train --resume parts steps=200 agent.policy_average=0", code=2).err


SWITCHES = [
    ["env=CartPole-v1", "env=tests.toy_envs:Doors-v0", "env=tests.toy_envs:Beacon-v0 env.history=2"],
    ["", "network.layers=16N-tanh", "network.layers=4C3s2-relu-8N-relu", "network=impala"],
    ["", "output=dueling"],
    ["", *(f"output.distribution={kind} output.atoms=5" for kind in ("c51", "qr", "iqn"))],
    ["", "output.noisy=true"],
    ["", "network.layer_norm=true"],
    ["", "", "agent.double=true"],
    ["", "", "agent.munchausen=true"],
    ["", "agent.n_step=3"],
    ["", "replay.prioritized=true"],
    ["", "", "agent.shift=1"],
    ["", "", "agent.tau=0.3"],
    ["", "", "agent.optimizer=radam", "agent.optimizer=rmsprop"],
]
REASONS = ("needs an image", "would have no effect", "do not combine", "needs a replay agent")


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.long
def test_any_combination_of_switches_resumes_exactly_or_is_refused(dqn, seed):
    rng = random.Random(seed)
    agent, switches = ("pqn", SWITCHES[:6]) if seed % 5 == 0 else ("qrdqn", SWITCHES)
    drawn = " ".join(rng.choice(options) for options in switches)
    settings = fixed_beta(f"env.count=3 {brief(agent)} output.distribution=scalar {drawn}")
    if refusal_expected(agent, drawn):
        message = dqn(f"train {settings}", code=2).err
        assert any(reason in message for reason in REASONS)
    else:
        resumes_exactly(dqn, settings)


def refusal_expected(agent, drawn):
    return (
        ("CartPole" in drawn and any(needs_image in drawn for needs_image in ("4C3", "impala", "shift")))
        or ("double" in drawn and "munchausen" in drawn)
        or (agent == "pqn" and "distribution" in drawn)
    )


def test_killed_runs_end_as_unbroken_ones(tmp_path):
    settings = f"{TINY} env.count=2 steps=3000 checkpoint.every=20 eval.every=300 eval.episodes=2"
    assert soak(settings, 5, tmp_path, random.Random(0), longest_wait=0.05)[0] == []


def test_neither_evaluating_nor_saving_nor_watching_changes_training(dqn, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    dqn(f"train {TINY} output.noisy=true steps=400 name=plain checkpoint.every=0")
    busy = dqn(f"train {TINY} output.noisy=true steps=400 name=busy eval.every=90 checkpoint.every=30 display=true")
    assert "display" not in busy.err
    assert differences(outcome("plain"), outcome("busy")) == ["curves"]
    assert series("plain", "train/loss") == series("busy", "train/loss")


def test_another_seed_gives_another_run(dqn):
    dqn(f"train -m {TINY} steps=200 seed=1,2 name=sweep")
    assert {"weights", "envs", "curves"} <= set(differences(outcome("sweep/0"), outcome("sweep/1")))


def test_schedules_replay_and_optimiser_carry_on(dqn):
    schedule = "agent.epsilon.end=0.1 agent.epsilon.steps=1000 agent.train_every=1 agent.learn_start=150"
    schedule += " env.normalize=false agent.normalize_values=false"  # whose statistics the target shares
    dqn(f"train {TINY} {schedule} replay.capacity=1000 steps=400 name=run")
    saved = outcome("run")
    state = torch.load("checkpoints/run/step-400/state.pt", weights_only=True)
    assert (state["agent"]["optimizer"]["steps"][0], state["replay"]["head"]["start"]) == (250, 400)
    assert saved["agent"]["target"] != saved["weights"]
    dqn("train --resume run steps=401")
    assert torch.load("checkpoints/run/step-401/state.pt", weights_only=True)["agent"]["optimizer"]["steps"][0] == 251
    assert outcome("run")["agent"]["target"] == saved["agent"]["target"]
    dqn("train --resume run steps=500")
    assert dict(series("run", "train/epsilon")[-2:]) == pytest.approx({400: 0.64, 500: 0.55})


def test_each_step_is_logged_once_after_a_kill(dqn):
    fault = "env.kwargs.fault=SIGKILL env.kwargs.at=1500"
    assert start_dqn(f"train {COUNT} {fault} {TINY} checkpoint.every=1000 steps=2000 name=run").wait() == -9
    assert series("run", "train/epsilon")[-1][0] == 1400
    dqn("train --resume run")
    # Read raw, as the loader that ignores purge markers does.
    events = [
        event for path in sorted(Path("logs/run").glob("events*")) for event in LegacyEventFileLoader(str(path)).Load()
    ]
    drawn = [event.step for event in events for value in event.summary.value if value.tag == "train/epsilon"]
    assert drawn == [step for step, _ in series("run", "train/epsilon")] == list(range(100, 2001, 100))


def test_without_a_saved_replay_the_run_says_so_and_refills_it(dqn):
    dqn(f"train {TINY} checkpoint.replay=false steps=200 name=run")
    assert "refill" in dqn("train --resume run steps=400").err
    updates = dict(series("run", "train/updates"))
    assert 0 < updates[200] == updates[300] < updates[400]


def test_an_env_that_cannot_be_replayed_starts_a_new_episode(dqn):
    dqn(f"train {COUNT} env.kwargs.fault=unseeded env.kwargs.length=50 {TINY} steps=120 name=run")
    assert "starts a new episode" in dqn("train --resume run steps=220").err
    assert series("run", "episode/length") == [(50, 50), (100, 50), (170, 50), (220, 50)]


@pytest.mark.parametrize(
    "override", ["agent.target_every=0", "env=Acrobot-v1", "output=dueling", "seed=3", "replay.capacity=9", "steps=5"]
)
def test_an_override_that_cannot_apply_is_refused_by_name(dqn, override):
    dqn(f"train {TINY} steps=10 name=run")
    assert override.partition("=")[0] in dqn(f"train --resume run {override}", code=2).err


def test_a_run_resumes_after_its_folder_has_moved(dqn):
    dqn(f"train {TINY} steps=300 name=whole")
    dqn(f"train {TINY} steps=150 name=run")
    for folder in ("logs", "checkpoints"):
        shutil.move(f"{folder}/run", f"new home/{folder}/renamed")
    dqn("train --resume 'new home/logs/renamed' steps=300")
    assert differences(outcome("whole"), outcome("renamed", "new home")) == []


@pytest.mark.usefixtures("plain_defaults")
def test_a_run_moves_between_layouts_and_precisions(dqn):
    dqn(f"train env=tests.toy_envs:Doors-v0 {brief('dqn')} compute.layout=nhwc steps=60 name=run")
    shutil.copytree("checkpoints/run", "copy")
    dqn("train --resume run steps=100")
    assert "NCHW" in dqn("train --resume copy steps=100 compute.layout=nchw").out
    same, moved = (torch.load(f"{run}/step-100/policy.pt")["weights"] for run in ("checkpoints/run", "copy"))
    torch.testing.assert_close(same, moved, atol=1e-4, rtol=0)
    assert "bf16" in dqn("train --resume copy steps=110 compute.precision=bf16").out


def test_minutes_alone_lifts_the_step_limit(dqn):
    assert "steps: null" in dqn("train minutes=1 --cfg job").out
    dqn(f"train {TINY} minutes=0.001 name=run")
    assert outcome("run")["step"] < 50_000
