"""What `agent=fast` takes from the length of an Atari run."""

from pathlib import Path

import pytest

from dqn_cli.config.layers import new_settings, resolve
from dqn_cli.config.search_path import SearchPath

USUAL = (400_000, 0.98, 300_000)


@pytest.fixture(autouse=True)
def older_processor(monkeypatch):
    monkeypatch.setattr("dqn_cli.config.length.cpu_has_bf16", lambda: False)


def chosen(settings):
    return settings.agent.lr_steps, settings.agent.gamma, settings.replay.capacity


@pytest.mark.parametrize(
    ("typed", "cores", "expected"),
    [
        ("", 2, USUAL),
        ("steps=1_000_000", 2, USUAL),
        ("minutes=9", 2, USUAL),
        ("minutes=600 steps=500_000", 2, USUAL),
        ("steps=3_000_000", 2, (3_000_000, 0.99, 1_000_000)),
        ("minutes=40", 2, (2_400_000, 0.99, 1_000_000)),
        ("minutes=40 steps=9_000_000", 1, (1_200_000, 0.99, 1_000_000)),
        ("minutes=40", 16, (3_600_000, 0.99, 1_000_000)),
        ("steps=3_000_000 agent.gamma=0.9 agent.lr_steps=50", 2, (50, 0.9, 1_000_000)),
    ],
)
def test_a_longer_run_gets_a_longer_view_and_schedule(typed, cores, expected, monkeypatch):
    monkeypatch.setattr("dqn_cli.config.length.usable_cores", lambda: cores)
    assert chosen(new_settings(f"env=Pong-v5 agent=fast device=cpu {typed}".split())) == expected


def test_a_recent_processor_plans_for_more_steps_in_the_same_minutes(monkeypatch):
    monkeypatch.setattr("dqn_cli.config.length.usable_cores", lambda: 2)
    typed = ["env=Pong-v5", "agent=fast", "device=cpu", "minutes=16"]
    assert chosen(new_settings(typed)) == USUAL
    monkeypatch.setattr("dqn_cli.config.length.cpu_has_bf16", lambda: True)
    assert chosen(new_settings(typed)) == (2_560_000, 0.99, 1_000_000)


def test_other_envs_keep_their_tuning():
    assert new_settings(["env=Acrobot-v1", "agent=fast", "steps=3_000_000"]).replay.capacity < 1_000_000


def test_a_users_own_tuning_holds_in_a_long_run():
    Path("mine/agent").mkdir(parents=True)
    Path("mine/agent/own.yaml").write_text(
        "# @package _global_\ndefaults: [fast]\npreset: {atari: {agent: {gamma: 0.9, lr_steps: 70}}}"
    )
    settings = resolve(["env=Pong-v5", "agent=own", "steps=3_000_000"], SearchPath(config_dir=Path("mine"))).settings
    assert chosen(settings) == (70, 0.9, 1_000_000)


def test_a_stored_run_repeats_its_choice_on_a_machine_with_other_cores(dqn, monkeypatch):
    monkeypatch.setattr("dqn_cli.config.length.usable_cores", lambda: 2)
    stored = dqn("train env=Pong-v5 agent=fast device=cpu minutes=20 --cfg job").out
    Path("config.yaml").write_text(stored)
    monkeypatch.setattr("dqn_cli.config.length.usable_cores", lambda: 1)
    assert "lr_steps: 1200000" in dqn("train --config config.yaml --cfg job").out
