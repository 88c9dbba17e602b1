"""Whole runs with the device's replay: on CPU tensors, on fake CUDA tensors, and as recorded graphs."""

import random

import pytest
import torch

from benchmarks.checks.soak import soak
from dqn_cli.data.device_replay.replay import DeviceReplay
from dqn_cli.device.compute import Compute
from dqn_cli.device.cuda_graphs import CudaGraphed
from dqn_cli.run.preflight import smoke_test
from dqn_cli.run.trainer import Trainer
from tests.device.gpu_doubles import FakeCuda, Graph, cuda_interface
from tests.helpers import TINY, brief, comparable, differences, outcome, settings_for

ON, OFF = "compute.device_replay=true", "compute.device_replay=false"
SMALL = "env.count=3 agent.train_every=3 network.layers=8N-relu eval.every=0"
PRIORITIES = "replay.prioritized=true replay.beta_steps=150"
COCKPIT = (
    f"env=tests.device.envs:Cockpit-v0 {brief('dqn')} {SMALL} env.history=2 agent.shift=1 agent.n_step=3 "
    "network.layers=2C3-relu-8N-relu"
)
DOORS = f"env=tests.toy_envs:Doors-v0 {brief('dqn')} {SMALL} {PRIORITIES} agent.updates=2"
PENDULUM = f"env=Pendulum-v1 env.max_steps=5 {brief('td3')} {SMALL} agent.updates=3"


def trained(overrides, compute, steps=20):
    trainer = Trainer(settings_for(overrides), compute)
    for _ in range(steps):
        trainer.step()
    return trainer


def learned(trainer):
    learner = trainer.learner
    return comparable([learner.network.state_dict(), learner.metrics.take_sums(), trainer.replay.state_dict()])


def test_uniform_sampling_learns_the_hosts_bits_under_shifts_and_a_capped_penalty():
    host, device = (trained(COCKPIT, Compute(device_replay=on), 26) for on in (False, True))
    assert device.agent.scaling.reward_scale().slope < 1
    assert learned(device) == learned(host)


def test_a_run_moves_between_the_two_replays(dqn):
    dqn(f"train {TINY} steps=150 name=host")
    assert "replay on the device" in dqn(f"train {TINY} {ON} steps=112 name=moved").out
    for steps, setting in ((130, OFF), (150, ON)):
        dqn(f"train --resume moved steps={steps} {setting}")
    assert differences(outcome("host"), outcome("moved")) == ["agent"]  # which names its path


def test_a_killed_run_keeps_its_bits(tmp_path):
    settings = f"{TINY} {ON} {PRIORITIES} env.count=4 env.max_steps=9 agent.n_step=3 replay.capacity=100 steps=400"
    assert soak(f"{settings} checkpoint.every=160", 1, tmp_path, random.Random(0), longest_wait=0)[0] == []


@pytest.mark.parametrize(
    ("overrides", "checked"),
    [(f"{COCKPIT} {PRIORITIES}", False), (DOORS, True), (PENDULUM, False)],
    ids=["fields", "masks", "td3"],
)
def test_a_steps_updates_are_one_graph_that_replays_as_eager_calls_run(overrides, checked, monkeypatch):
    replays, replay = [], Graph.replay
    monkeypatch.setattr(Graph, "replay", lambda graph: replays.append(1) or replay(graph))
    with cuda_interface():
        eager = trained(overrides, Compute(device_replay=True))
        graphed = trained(overrides, Compute(device_replay=True, graphs=True, checked=checked))
        assert len(replays) >= 3
        assert learned(graphed) == learned(eager)
        calls, call = [], CudaGraphed.__call__
        monkeypatch.setattr(CudaGraphed, "__call__", lambda *arguments: calls.append(1) or call(*arguments))
        graphed.learner.update(graphed.source, 4)
    assert len(calls) == 1 and graphed.learner.updates == eager.learner.updates + 4


@pytest.mark.parametrize("agent", ["dqn", "double", "iqn"])
def test_a_graph_that_samples_its_batches_together_learns_what_one_at_a_time_does(agent, monkeypatch):
    overrides = COCKPIT.replace(brief("dqn"), brief(agent)) + " agent.updates=3"
    sizes, gather = [], DeviceReplay.gather
    monkeypatch.setattr(DeviceReplay, "gather", lambda *inputs: sizes.append(len(inputs[1])) or gather(*inputs))
    networks = []
    for most in (16, 32):
        monkeypatch.setattr("dqn_cli.learners.learner.MOST_SAMPLED", most)
        sizes.clear()
        with cuda_interface():
            networks.append(trained(overrides, Compute(device_replay=True, graphs=True)).learner.network)
        assert set(sizes) == {16, most}
    torch.testing.assert_close(*(each.state_dict() for each in networks), atol=1e-6, rtol=0)


def test_graphs_follow_the_table_of_last_frames_when_it_grows():
    overrides = f"{TINY} env.max_steps=3 agent.learn_start=2 agent.train_every=1"
    with cuda_interface():
        eager, graphed = (trained(overrides, Compute(device_replay=True, graphs=on), 40) for on in (False, True))
    assert graphed.source.version > 2 and learned(graphed) == learned(eager)


def test_a_users_code_gets_one_graph_for_each_update():
    with cuda_interface():
        learner = trained(DOORS, Compute(device_replay=True, graphs=True, checked=True, users_code=True), 12).learner
    assert learner.updates and not learner._sampling_functions


@pytest.mark.parametrize("overrides", [f"{COCKPIT} {PRIORITIES}", DOORS], ids=["fields", "masks"])
def test_storing_and_learning_read_nothing_back_from_fake_cuda_tensors(overrides):
    with cuda_interface(), FakeCuda() as card:
        trainer = trained(overrides, Compute(torch.device("meta"), graphs=True, device_replay=True), 10)
        updates = trainer.learner.updates
        for _ in range(5):
            trainer.collector.send()
            trainer.collector.receive()
            reads = card.reads
            trainer.learner.update(trainer.source, 2)  # which first stores that step
            assert card.reads == reads
        trainer.take_means()
    assert card.reads > reads and trainer.learner.updates == updates + 10


def test_a_failed_check_leaves_the_hosts_replay_or_is_an_error_if_forced(dqn, monkeypatch):
    gather = DeviceReplay.gather
    monkeypatch.setattr(DeviceReplay, "gather", lambda *inputs: gather(*inputs)._replace(reward=torch.zeros(16)))
    assert "Try compute.device_replay=false" in dqn(f"train {TINY} {ON}", code=1).err
    paths = [Compute(device_replay=True), Compute(no_device_replay="it failed")]
    monkeypatch.setattr(smoke_test, "paths_for", lambda *_: paths)
    result = dqn(f"train {TINY} --dry-run")
    assert "differ from the host's in `reward`" in result.err and "main memory because it failed" in result.out


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [("agent=drqn", "sequences"), ("agent=pqn", "has no replay"), ("replay.capacity=1000000000000", "would take")],
)
def test_it_is_refused_where_it_cannot_be(dqn, overrides, reason):
    assert reason in dqn(f"train {overrides} {ON}", code=2).err
