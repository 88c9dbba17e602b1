import numpy as np
import pytest
from gymnasium import spaces

from dqn_cli.envs import make
from dqn_cli.envs.adapters import atari
from dqn_cli.envs.make import make_envs
from dqn_cli.envs.spaces.encoding import encode
from dqn_cli.envs.spaces.observations import describe
from dqn_cli.settings.schema import EnvSettings
from tests.helpers import comparable, trainer_for


def step(envs, *actions):
    envs.send(np.array(actions))
    return envs.recv()


@pytest.mark.usefixtures("plain_defaults")
def test_autoreset_neither_adds_nor_splices_a_transition():
    trainer = trainer_for("env=tests.toy_envs:Count-v0 env.count=2")
    games = [game for _ in range(6) for game in trainer.step()]
    batch = trainer.replay.batch(np.arange(0, 12, 2))
    assert list(zip(batch.obs.ravel(), batch.next_obs.ravel(), strict=True)) == [(0, 1), (1, 2), (2, 3)] * 2
    assert games == [(0, 3, 3, {}, None), (1, 3, 3, {}, None)] * 2


@pytest.mark.parametrize(
    "env_id", ["Breakout-v5", "ALE/Breakout-v5", "Breakout-v4", "Breakout-v0", "BreakoutNoFrameskip-v4"]
)
def test_frames_are_skipped_exactly_once(env_id):
    envs = make_envs(EnvSettings(env_id, noop_max=0, fire=False), seed=0)
    before = envs.info["episode_frame_number"][0]
    for _ in range(100):
        step(envs, 0)
    assert envs.info["episode_frame_number"][0] - before == 400


@pytest.mark.parametrize(
    ("env_id", "sticky", "repeats"),
    [("Breakout-v5", None, True), ("Breakout-v0", None, True), ("Breakout-v4", None, False), ("Breakout-v5", 0, False)],
)
def test_actions_stick_as_the_id_means(env_id, sticky, repeats):
    envs = make_envs(EnvSettings(env_id, count=2, noop_max=0, fire=False, sticky=sticky), seed=0)
    differed = [not np.array_equal(*step(envs, action, action).obs) for action in [2, 3] * 20]
    assert any(differed) == repeats


@pytest.mark.parametrize(
    ("game", "life_terminal", "terminals"), [("Breakout", True, 5), ("Breakout", False, 1), ("Pong", True, 1)]
)
def test_a_lost_life_ends_the_bootstrap_but_not_the_game(game, life_terminal, terminals):
    trainer = trainer_for(f"env={game}-v5 env.count=1 env.size=36 agent.life_terminal={life_terminal}")
    lives = []
    while not (games := trainer.step()):
        lives.append(int(trainer.envs.info["lives"][0]))
    assert list(dict.fromkeys(lives)) == ([5, 4, 3, 2, 1] if game == "Breakout" else [0])
    assert games[0][2] == len(lives) + 1
    assert (trainer.replay.batch(np.arange(games[0][2])).discount == 0).sum() == terminals


@pytest.mark.parametrize(("sticky", "kwargs"), [(0.25, {}), (0.8, {"difficulty": 1}), (0, {})])
def test_fire_launches_the_ball_in_every_game(sticky, kwargs):
    envs = make_envs(EnvSettings("Breakout-v5", sticky=sticky, max_steps=30, kwargs=kwargs), seed=0)
    for _ in range(12):
        between_bricks_and_paddle = {step(envs, 0).obs[0, 0, 0, 40:72].tobytes() for _ in range(29)}
        assert len(between_bricks_and_paddle) > 3 and step(envs, 0).truncated[0]


def test_fire_is_held_for_two_steps_also_across_a_resume():
    settings = EnvSettings("Breakout-v5", size=8, max_steps=4)
    original, restored = make_envs(settings, seed=0), make_envs(settings, seed=1)
    for _ in range(5):
        step(original, 3)
    assert restored.restore(original.state_dict())
    for _ in range(3):
        step(restored, 2)
    assert restored.state_dict()["journals"][0]["actions"].tolist() == [1, 1, 3, 3, 1, 1, 2, 2]


def test_the_learner_sees_clipped_rewards_and_people_see_the_score():
    trainer = trainer_for("env=SpaceInvaders-v5 env.count=1 env.size=36")
    seen = []
    while not (games := trainer.step()):
        seen.append(trainer.envs.latest.reward[0])
    seen.append(trainer.envs.latest.reward[0])
    assert trainer.replay.batch(np.arange(len(seen))).reward.sum() == np.count_nonzero(seen)
    assert games[0][1] == sum(seen) >= 5 * np.count_nonzero(seen) > 0


def test_atari_stacks_in_the_replay_are_those_that_were_acted_on():
    trainer = trainer_for("env=Breakout-v5 env.count=2 env.size=42 env.max_steps=7")
    acted, reached = [], []
    for _ in range(20):
        acted.append(trainer.envs.latest.obs)
        trainer.step()
        latest = trainer.envs.latest
        reached.append(latest.final_obs if latest.ended.all() else latest.obs)
    batch = trainer.replay.batch(np.arange(40))
    assert batch.obs.shape == (40, 4, 1, 42, 42)
    assert np.array_equal(batch.obs, np.concatenate(acted))
    assert np.array_equal(batch.next_obs, np.concatenate(reached))
    assert not acted[7][:, :3].any()


def test_atari_is_restored_in_mid_game_across_reseeds(monkeypatch):
    monkeypatch.setattr(atari, "RESEED_AFTER", 100)
    settings, rng = EnvSettings("Breakout-v5", count=3, history=4, size=42), np.random.default_rng(0)
    original, restored = make_envs(settings, seed=0), make_envs(settings, seed=1, threads=2)
    for _ in range(330):
        step(original, *rng.integers(4, size=3))
    state = original.state_dict()
    assert len({len(journal["actions"]) for journal in state["journals"]} - {330}) > 1
    assert restored.restore(state)
    for actions in rng.integers(4, size=(200, 3)):
        assert comparable(step(original, *actions)[:6]) == comparable(step(restored, *actions)[:6])


@pytest.mark.parametrize(("long_journals", "least"), [(False, 50), (True, 500)])
def test_atari_is_reseeded_at_the_first_game_over_once_its_journal_is_long(long_journals, least, monkeypatch):
    monkeypatch.setattr(atari, "RESEED_AFTER", 50)
    envs = make_envs(EnvSettings("Breakout-v5", size=42, max_steps=30), seed=0, long_journals=long_journals)
    lengths = []
    for _ in range(least + 30):
        step(envs, 0)
        lengths.append(len(envs.state_dict()["journals"][0]["actions"]))
    assert least - 1 <= max(lengths) < least + 30 and lengths[-1] <= 30


def test_a_policys_view_of_the_rendered_screen_is_the_emulators_own():
    envs = make_envs(EnvSettings("Breakout-v5", history=1), seed=0, render=True)
    for action in np.random.default_rng(0).integers(4, size=250):
        step(envs, action)
        assert np.abs(encode(envs.spec.encoding, envs.render()).astype(int) - envs.latest.obs[0, 0]).max() <= 1


def encoded(space, obs, size=None):
    return encode(describe(space, EnvSettings(size=size)), obs)


def test_discrete_observations_honour_their_start():
    assert encoded(spaces.Discrete(3, start=10), 12).tolist() == [0, 0, 1]


def test_rescaling_maps_bounds_to_one_and_leaves_unbounded_entries():
    space = spaces.Box(np.float32([0, -np.inf, -3e38]), np.float32([8, np.inf, 3e38]))
    assert encode(describe(space, EnvSettings(rescale=True)), [2, 7, 9]).tolist() == [-0.5, 7, 9]


def test_a_tuple_is_one_hot_parts_side_by_side():
    frame = encode(make_envs(EnvSettings("Blackjack-v1"), 0).spec.encoding, (14, 10, 0))
    assert (len(frame), np.flatnonzero(frame).tolist()) == (45, [14, 42, 43])


def test_a_dicts_key_order_does_not_matter():
    entries = [("where", spaces.Box(-9, 9, (2,))), ("mode", spaces.Discrete(3))]
    for order in (entries, entries[::-1]):
        assert encoded(spaces.Dict(order), {"where": [7, 8], "mode": 1}).tolist() == [0, 1, 0, 7, 8]


@pytest.mark.parametrize(
    ("space", "family", "shape", "scale"),
    [
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), "planes", (3, 7, 7), 1 / 255),
        (spaces.Box(0, 255, (96, 96, 3), np.uint8), "image", (3, 84, 84), 1 / 255),
        (spaces.Box(0, 255, (3, 120, 160), np.uint8), "image", (3, 84, 84), 1 / 255),
        (spaces.Box(0, 255, (48, 64), np.uint8), "image", (1, 48, 64), 1 / 255),
        (spaces.Box(0, 1, (10, 10, 4), bool), "planes", (4, 10, 10), 1),
        (spaces.Box(0, 1, (4, 4, 16), np.uint8), "planes", (16, 4, 4), 1),
        (spaces.Box(0, 1, (2, 15, 15), np.float32), "planes", (2, 15, 15), 1),
        (spaces.Box(-5, 5, (5, 6), np.float64), "vector", (30,), 1),
    ],
)
def test_boxes_keep_their_channels_and_are_scaled_to_suit(space, family, shape, scale):
    encoding = describe(space, EnvSettings())
    frame = encode(encoding, space.high)
    assert (encoding["family"], frame.shape, encoding["scale"]) == (family, shape, scale)
    assert (frame == space.high.max()).all()


def test_channels_last_are_moved_not_reshaped():
    picture = np.zeros((7, 7, 3), np.uint8)
    picture[1, 5, 2] = 255
    assert np.argwhere(encoded(spaces.Box(0, 255, (7, 7, 3), np.uint8), picture)).tolist() == [[2, 1, 5]]


def test_another_kind_of_env_is_one_more_adapter(monkeypatch):
    adapter = make.Adapter(lambda settings: settings.id == "Mine", lambda request: (request.seed, request.threads))
    monkeypatch.setattr(make, "ADAPTERS", [adapter, *make.ADAPTERS])
    assert make_envs(EnvSettings("Mine"), 3, threads=2) == (3, 2)
    assert make_envs(EnvSettings("CartPole-v1"), 0).spec.actions == 2
