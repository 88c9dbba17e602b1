"""`agent.policy_average`: the policy is a third network, whose span grows with the run."""

import numpy as np
import pytest
import torch

from dqn_cli.policy import Policy
from tests.helpers import trainer_for
from tests.unit.test_agents import COUNT, constant
from tests.unit.test_learner import STATES, Table, learner_of


def test_the_average_spans_its_share_of_the_updates_so_far():
    learner = learner_of(lr=0.0, policy_average=0.5)
    average = learner.algorithm.saved_network.heads[0].bias
    # The spans are 1, 1, 1.5 and 2 updates. Then a round of four, at a span of 4, keeps (3/4)^4 of the gap.
    for count, weight, expected in [(1, 5, 5), (1, 3, 3), (1, 6, 5), (1, 9, 7), (4, 7 + 256, 7 + 256 - 81)]:
        constant(learner.network, [float(weight), 0])
        learner.update(Table(), count)
        assert average.tolist() == pytest.approx([expected, 0])


def test_it_changes_no_update_and_reaches_the_optimal_values():
    plain, averaging = learner_of(), learner_of(policy_average=0.1)
    for learner in (plain, averaging):
        for _ in range(40):
            learner.update(Table(), 5)
            learner.sync_target()
    assert all(map(torch.equal, plain.network.parameters(), averaging.network.parameters()))
    np.testing.assert_allclose(averaging.algorithm.saved_network.q_values(STATES), [[3, 4], [4, 8]], atol=1e-3)


@pytest.mark.usefixtures("plain_defaults")
def test_it_is_the_saved_policy_and_does_not_play():
    trainer = trainer_for(f"{COUNT} agent.policy_average=0.1 agent.learn_start=0 agent.epsilon.start=0")
    algorithm = trainer.learner.algorithm
    for network in (algorithm.network, algorithm.target_network):
        constant(network, [1.0, 0])
    constant(algorithm.saved_network, [0.0, 1])
    assert trainer.agent.actor.act(np.ones((1, 1, 1), np.float32), np.ones((1, 2), bool)) == 0
    assert Policy(trainer.policy_file()).q_values([1]).tolist() == [0, 1]
    latest = trainer.envs.latest
    assert trainer.agent.scaling._greedy(trainer.collector.experience(latest, np.array([0]), latest))
