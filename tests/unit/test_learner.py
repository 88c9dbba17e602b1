"""The learner on hand-made sources of batches, with no env and no replay."""

import numpy as np
import pytest
import torch

from dqn_cli.algorithms.q_learning import QLearning
from dqn_cli.core.errors import NotFinite
from dqn_cli.core.schedules import Clock
from dqn_cli.data.batch import Batch, BatchSource
from dqn_cli.device.backend import Backend
from dqn_cli.device.compute import Compute
from dqn_cli.learners.following import TargetNetwork
from dqn_cli.learners.learner import Learner, make_optimizers
from dqn_cli.learners.metrics import MOST_UNREAD, UpdateMetrics
from dqn_cli.networks.q_network import QNetwork
from dqn_cli.settings.schema import NetworkSettings, OutputSettings
from tests.helpers import trainer_for, vector_spec
from tests.toy_envs import Aim

STATES = torch.eye(2)[:, None]


class Table(BatchSource):
    """Every transition of a task with two states, at gamma 0.5. Action 0 stays, and action 1 moves on.

    Staying pays 1 in the first state and 0 in the second. Moving on pays 0, and then 8 as the episode ends.
    """

    def __init__(self):
        self.errors = []

    def sample(self, size):
        row, legal = torch.arange(size) % 4, torch.ones(size, 2, dtype=torch.bool)
        state, action, next_state = torch.tensor([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]])[row].T
        reward, discount = torch.tensor([[1, 0.5], [0, 0.5], [0, 0.5], [8, 0]])[row].T
        weight, extras = torch.tensor([1, 0, 0, 0.5])[row], {"row": row}
        fields = STATES[state], legal, action, reward, discount, STATES[next_state], legal, weight
        return Batch(*fields, index=10 + row, extras=extras)

    def update_priorities(self, index, error):
        self.errors.append(dict(zip(index.tolist(), error.tolist(), strict=True)))


def learner_of(kind=QLearning, compute=Compute(), clock=None, targets_ahead=False, **settings):  # noqa: B008
    """A linear network, whose Q values start at 0."""
    network = QNetwork(NetworkSettings(layers="linear"), OutputSettings(), vector_spec(features=2), compute).ready()
    for parameter in network.parameters():
        parameter.detach().zero_()
    settings = kind.Settings(**{"optimizer": "sgd", "lr": 0.5, "loss": "mse", **settings})
    algorithm = kind(settings, network, 1, np.random.default_rng(0))
    parts = make_optimizers(algorithm), Backend(compute), clock or Clock()
    return Learner(algorithm, *parts, batch_size=4, target=TargetNetwork(algorithm), targets_ahead=targets_ahead)


@pytest.mark.parametrize("sampled_together", [False, True])
def test_the_learner_finds_the_optimal_values_from_a_hand_made_source(sampled_together):
    learner, source = learner_of(targets_ahead=sampled_together), Table()
    source.independent_rows = sampled_together
    for _ in range(30):
        learner.update(source, 5)
        learner.sync_target()
    # Backwards from the 8: staying beside it and moving towards it are worth 4, and staying first 1 + 4 / 2.
    np.testing.assert_allclose(learner.network.q_values(STATES).detach(), [[3, 4], [4, 8]], atol=1e-3)
    assert learner.updates == 150


def test_a_prioritised_source_weights_the_loss_and_gets_each_rows_error_under_its_index():
    learner, source = learner_of(lr=0.0), Table()
    source.prioritized = True
    learner.update(source, 2)
    assert source.errors == [{10: 1, 11: 0, 12: 0, 13: 8}] * 2
    assert learner.metrics.take_means()["train/loss"] == (1 + 0.5 * 8**2) / 4


@pytest.mark.parametrize("sampled_together", [False, True])
def test_a_loss_gets_the_sources_extras(sampled_together):
    class Counting(QLearning):
        def loss(self, batch):
            assert batch.extras["row"].tolist() == [0, 1, 2, 3]
            return super().loss(batch).with_metric("row", batch.extras["row"])

    learner, source = learner_of(Counting), Table()
    source.independent_rows = sampled_together
    learner.update(source, 3)
    assert learner.metrics.take_means()["train/row"] == 1.5


def test_the_rate_follows_the_clock_that_it_was_given():
    clock = Clock(steps=75)
    learner = learner_of(clock=clock, lr_end_scale=0.0, lr_steps=100)
    learner.update(Table(), 1)
    # The rate is 0.5 / 4. Action 1's errors are 0 and 8, so its bias has the gradient -2 * 8 / 4.
    assert learner.network.heads[0].bias[1].item() == 0.125 * 4


def test_the_target_follows_weights_that_a_users_code_has_replaced():
    learner = learner_of(compute=Compute(users_code=True), tau=0.5)
    learner.network.heads[0].bias.data = torch.tensor([4.0, 8])
    learner.sync_target(2)
    assert learner.algorithm.target_network.heads[0].bias.tolist() == [3, 6]


class OnGpu:
    """A result that counts how often it is read back."""

    reads = 0

    def __init__(self, *values):
        self._values = torch.tensor(values)

    def cpu(self):
        self.reads += 1
        return self._values


def test_a_gpus_metrics_are_read_only_when_they_are_logged_each_in_the_unit_of_its_time():
    units = iter([1.0, 10])
    metrics, results = UpdateMetrics(torch.device("cuda"), units.__next__), [OnGpu(1.0, 2, 5), OnGpu(3.0, 4, np.nan)]
    for result in results:
        metrics.add(["loss", "q_mean", "mine"], result)
    assert [result.reads for result in results] == [0, 0]
    assert metrics.take_means() == {"train/loss": 2, "train/q_mean": (2 + 40) / 2, "train/mine": 5}
    assert metrics.take_means() == {}


def test_a_gpus_broken_loss_is_noticed_before_a_save_and_without_one():
    def after_a_nan():
        metrics = UpdateMetrics(torch.device("cuda"))
        metrics.add(["loss"], OnGpu(np.nan))
        return metrics

    with pytest.raises(NotFinite, match="the loss is nan"):
        after_a_nan().state_dict()
    with pytest.raises(NotFinite, match="the loss is nan"):
        metrics = after_a_nan()
        for _ in range(MOST_UNREAD):
            metrics.add(["loss"], OnGpu(1.0))


def test_an_env_is_never_sent_a_nan():
    trainer = trainer_for("env=tests.toy_envs:Aim-v0 network.layers=linear agent=ddpg agent.learn_start=0")
    trainer.learner.network.head.bias.data[1] = np.nan
    Aim.received.clear()
    with pytest.raises(NotFinite, match="the agent chose an action that holds NaN"):
        trainer.step()
    assert not Aim.received
