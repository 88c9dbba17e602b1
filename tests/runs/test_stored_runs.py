"""Runs that earlier releases left on the disk."""

import shutil
from pathlib import Path

import pytest
import torch
import yaml

import dqn_cli
from dqn_cli.device.compute import Compute
from dqn_cli.learning.algorithm import usable
from dqn_cli.run.trainer import Trainer
from dqn_cli.settings.schema import flatten
from dqn_cli.store.checkpoints import Checkpoints
from dqn_cli.store.folders import RunFolders
from tests.helpers import ROOT, series

SCHEDULES = ("agent.lr_steps", "agent.epsilon.steps", "replay.beta_steps")
# Each run stopped at step 100. This is the loss that the release which made it logs when it goes on to step 150.
LOSSES = {
    "v1/breakout": 0.0054525,
    "v1/cartpole": 0.81270,
    "v1/dict": 9.3177,
    "v1/drqn": 2.5822,
    "v1/pqn": 16.096,
    "v1/table": 11.022,
    "v1/td3": 6.2753,
    "v2/breakout": 0.0054525,
    "v2/cartpole": 0.81270,
    "v2/dict": 0.39425,
    "v2/own": 0.42423,
    "v2/pqn": 16.096,
    "v2/prioritized": 908.65,
    "v2/sac": 0.41812,
    "v2/sac_normalized": 0.25871,
    "v2/wrappers": 0.088373,
}


@pytest.mark.parametrize("run", LOSSES)
def test_a_stored_run_plays_and_goes_on_as_its_own_release_did(dqn, run):
    version, name = run.split("/")
    shutil.copytree(ROOT / "tests/formats" / version, ".", dirs_exist_ok=True)
    before = series(name, "train/epsilon")
    dqn(f"eval --checkpoint {name} --episodes 1 --max-steps 5")
    stored = flatten(yaml.safe_load(Path(f"logs/{name}/config.yaml").read_text()))
    unstretched = " ".join(f"{key}={stored[key]}" for key in SCHEDULES if stored.get(key))  # as that release left them
    resume = f"train --resume {name} steps=150 log.every=50 compute.precision=fp32"  # bf16 rounds as the CPU has it
    assert "not exact" not in dqn(f"{resume} {unstretched}").err
    assert series(name, "train/epsilon")[: len(before)] == before
    assert series(name, "train/loss")[-1] == (150, pytest.approx(LOSSES[run], rel=1e-3))


@pytest.mark.parametrize(("name", "env", "shape"), [("dict", "Rover", "38 float32"), ("table", "Ledger", "1x84x84")])
def test_a_transfer_encodes_observations_as_its_source_did(dqn, name, env, shape):
    source = f"transfer.checkpoint={ROOT}/tests/formats/v1/checkpoints/{name} transfer.part=all"
    assert f"input {shape}" in dqn(f"train env=tests.formats.stored_parts:Stored{env}-v0 {source} --dry-run").out


def test_a_stored_policy_gives_the_values_that_it_gave():
    policy = dqn_cli.load_policy(ROOT / "tests/formats/v1/checkpoints/cartpole")
    assert policy.q_values([0.1, 0.2, 0.3, 0.4]) == pytest.approx([95.4793, 66.4543], abs=1e-3)


@pytest.mark.parametrize(("name", "array"), [("td3", "noise"), ("drqn", "memory")])
def test_format_1s_own_arrays_and_unlogged_sums_are_carried_over(name, array):
    shutil.copytree(ROOT / "tests/formats/v1", ".", dirs_exist_ok=True)
    stored, checkpoints = torch.load(f"checkpoints/{name}/step-100/state.pt"), Checkpoints(RunFolders.named(name))
    checkpoint = checkpoints.newest_good()
    trainer = Trainer(usable(checkpoint.policy.settings), Compute())
    trainer.restore(checkpoints, checkpoint)
    assert (
        stored["agent"][array].any()
        and (getattr(trainer.learner.algorithm, array) == stored["agent"][array].numpy()).all()
    )
    assert trainer.take_means()["train/loss"] == stored["tally"]["sums"][0] / stored["tally"]["updates"]
