"""The scales of inputs and values, and how outliers are kept from setting them."""

import math

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dqn_cli.data.replay import Replay
from dqn_cli.learners.input_statistics import OutlierFilter
from dqn_cli.learners.value_scale import Cap, ValueScale
from dqn_cli.networks.base import Network
from dqn_cli.networks.inputs import RunningNorm
from dqn_cli.settings.schema import ReplaySettings
from tests.helpers import one_step, trainer_for, vector_spec
from tests.runs.known_optima import q_table, trained

NO = np.array([False])


class Raise(gym.Env):
    """Pays 10 and then 35, whatever is done."""

    observation_space, action_space = gym.spaces.Discrete(2), gym.spaces.Discrete(2)

    def __init__(self, size=1.0):
        self.size, self.state = size, 0

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        before, self.state = self.state, 1
        return 1, self.size * (10, 35)[before], bool(before), False, {}


gym.register("Raise-v0", Raise, max_episode_steps=10)


def fitted(values, envs=8):
    """A norm of one entry that has seen these values."""
    norm = RunningNorm({"shape": (1,)})
    outliers = OutlierFilter(norm)
    for frames in np.float32(values).reshape(-1, envs, 1):
        outliers.see(frames)
    return lambda *inputs: norm(torch.tensor(inputs)).tolist()


def normal(count=2000):
    return np.random.default_rng(0).normal(size=count)


@given(st.sampled_from([1e-7, 1.0, 1e6]), st.floats(-100, 100), st.sampled_from([1, 8]))
def test_clean_inputs_of_any_scale_get_their_own_mean_and_deviation(scale, offset, envs):
    values = scale * (offset + normal(200))
    assert fitted(values, envs)(values.mean(), values.mean() + values.std()) == pytest.approx([0, 1], abs=1e-3)


@pytest.mark.parametrize("constant", [0.0, 5.0, -1e6])
def test_an_entry_that_never_varied_is_ignored(constant):
    assert fitted([constant] * 80)(constant + 1e-6, constant + 100) == [0, 0]


@pytest.mark.parametrize("code", [9999, -999, 3e38])
@pytest.mark.parametrize("where", [[0], [1000], slice(7, None, 50), slice(None, None, 3)])
def test_a_code_for_no_reading_does_not_set_the_scale_and_can_still_be_told(code, where):
    values = normal()
    values[where] = code
    assert fitted(values)(-1, 1, code) == pytest.approx([-1, 1, math.copysign(10, code)], abs=0.3)


def test_spikes_of_all_sizes_do_not_hide_a_switch():
    values = (normal() > 0).astype(float)
    values[::100] = np.linspace(1e3, 1e5, 20)
    assert fitted(values)(0, 1) == pytest.approx([-1, 1], abs=0.1)


def test_a_rare_flag_is_no_outlier():
    values = np.zeros(2000)
    values[50::100] = 1
    assert fitted(values)(1) == pytest.approx([math.sqrt(99)], abs=0.01)  # (1 - p) / sqrt(p * (1 - p))


def network_of(agent):
    return trainer_for(f"env=tests.unusual_envs:Match-v0 agent={agent}").learner.algorithm.network.eval()


def scale_after(rewards, length=10, gamma=1.0, greedy=False):
    network = Network.__new__(Network)
    torch.nn.Module.__init__(network)
    network.register_buffer("largest_return", torch.zeros(()))
    scale = ValueScale([network], 1, gamma)
    for step, reward in enumerate(rewards, 1):
        scale.see(np.array([float(reward)]), np.array([step % length == 0]), True, lambda: np.array([greedy]))
    return scale


@pytest.mark.parametrize("agent", ["dqn output=dueling", "qrdqn output.noisy=true"])
def test_the_unit_is_a_tenth_of_the_largest_return_and_values_survive_its_growth(agent):
    network, obs = network_of(agent), torch.ones(1, 1, 1)
    scale = ValueScale([network], 1, 0.5)
    scale.see(np.array([-4.0]), NO, False, None)
    before = network.true_scores(obs, obs)[0]
    scale.see(np.array([-8.0]), ~NO, True, None)
    scale.see(np.array([-9.0]), NO, True, None)
    assert scale.unit == 1  # 8 + 0.5 * 4, and then a new episode
    torch.testing.assert_close(network.true_scores(obs, obs)[0], before)


def test_a_process_that_follows_takes_the_shared_unit_and_leaves_it_alone():
    network = network_of("a3c")
    leader, follower = ValueScale([network], 1, 0.5), ValueScale([network], 1, 0.5)
    follower.follows = True
    leader.see(np.array([20.0]), NO, True, None)
    follower.see(np.array([50.0]), NO, True, None)
    assert follower.unit == leader.unit == network.value_unit().item() == 2


def test_a_rollouts_returns_are_in_the_unit_that_holds_when_it_ends():
    trainer = trainer_for(
        "env=tests.unit.test_scaling:Raise-v0 agent=pqn env.count=1 "
        "agent.rollout=2 agent.batch_size=2 agent.gamma=0.5 agent.trace_lambda=0"
    )
    trainer.learner.updates = 1  # so the network's values count as learned
    trainer.learner.algorithm.act_and_value = lambda *_: (np.zeros(1, int), np.float32([4]))
    trainer.step()  # pays 10, so the unit is 1
    trainer.step()  # its state is worth 4, and it pays 35 and ends: the largest return is 40, and the unit 4
    trainer.schedule.take_due()
    assert sorted(trainer.source.sample(2).returns.tolist()) == [(10 + 0.5 * 4) / 4, 35 / 4]


@pytest.mark.parametrize("agent", ["pqn", "sarsa"])
@pytest.mark.parametrize("size", [1e-4, 1e4])
def test_agents_without_a_replay_learn_true_values_whatever_the_rewards_scale(agent, size):
    trainer = trained(
        f"env=tests.unit.test_scaling:Raise-v0 env.kwargs.size={size:f} agent={agent} agent.gamma=0.5 steps=4000 "
        "env.count=8 agent.rollout=4 agent.batch_size=16 agent.lr=1e-2 agent.lr_steps=4000"
    )
    assert q_table(trainer) / size == pytest.approx(np.array([[27.5, 27.5], [35, 35]]), rel=0.03)


def test_sacs_temperature_suits_normalised_values():
    assert network_of("sac agent.normalize_values=false").log_alpha.exp().item() == pytest.approx(1)
    assert network_of("sac").log_alpha.exp().item() == pytest.approx(0.01)


@pytest.mark.parametrize(
    "rewards",
    [[-1e6] + [1] * 599, [1] * 599 + [-1e6], [1, 1, -1e6] * 200, [1] * 300 + [1e6] + [1] * 299],
    ids=["first", "last", "a third of all", "one gain"],
)
def test_a_reward_that_dwarfs_the_rest_is_learned_at_a_cap(rewards):
    scale = scale_after(rewards)
    assert scale.unit == pytest.approx(1.2)  # a tenth of 12 ordinary rewards
    assert scale.scaled(np.float32([1, 3, -1e6])) * 1.2 == pytest.approx([1, 3, -12])


@pytest.mark.parametrize(
    "rewards",
    [[1, 1, -30] * 200, ([-0.001] * 9 + [1e4]) * 60, [-1000, -1000, 0.001] * 200, -np.logspace(6, -6, 600)],
    ids=["a moderate penalty", "a large goal", "a cost of most steps", "costs of all sizes"],
)
def test_rewards_that_are_the_task_itself_are_learned_as_they_are(rewards):
    assert scale_after(rewards).cap is None


def test_a_penalty_that_is_avoided_weighs_little():
    trainer = trainer_for("env=tests.runs.test_outliers:Gauge-v0 env.kwargs.risk=1")
    for _ in range(40):
        trainer.step()
    batch = trainer.source.sample(64)
    assert batch.weight.tolist() == pytest.approx([0.05 if reward < 0 else 1 for reward in batch.reward])
    assert batch.reward.min() == pytest.approx(-10)


def test_a_lesser_penalty_stays_the_lesser():
    assert Cap(4, 1004, 14, 14).applied(np.float32([-3, -104, -1004])).tolist() == [-3, -5, -14]


def test_a_penalty_costs_more_than_never_finishing():
    assert scale_after(([-1] * 9 + [-1e6]) * 60, gamma=0.99).cap.limit > 100


def test_the_cap_rises_until_a_gamble_that_the_policy_keeps_taking_loses():
    gamble = ([1] * 99 + [-1e6]) * 50
    explored, chosen = scale_after(gamble), scale_after(gamble, greedy=True)
    assert (explored.cap.limit, explored.least_summed_reward) == (12, -12)
    assert 99 < chosen.cap.limit < 400 and chosen.least_summed_reward == math.inf


@pytest.mark.parametrize(("least", "returns"), [(-math.inf, [-23, -48]), (-10, [2, 2]), (math.inf, [1, 2])])
def test_an_n_step_return_ends_before_a_penalty(least, returns):
    replay = Replay(ReplaySettings(capacity=9), vector_spec(), 1, 3, gamma=0.5, seed=0)
    replay.least_summed_reward = lambda: least
    replay.begin(one_step(0))
    for frame, reward in enumerate([1, 2, -100], 1):
        replay.add(np.zeros(1, int), np.float32([reward]), ~NO, one_step(frame))
    assert replay.batch(np.arange(3)).reward.tolist() == [*returns, -100]
