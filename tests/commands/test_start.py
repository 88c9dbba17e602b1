"""What a start leaves out, so as to be quick. `make bench ARGS=start` times it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.checks.gpu_check import check_all
from dqn_cli.envs.adapters.atari import AtariEnvs
from tests.helpers import DQN, series


def test_a_run_imports_no_library_that_it_does_not_use():
    command = [sys.executable, "-X", "importtime", *DQN[1:], "train", "env=Breakout-v5", "env.count=1", "steps=8"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0 and "Finished at step 8" in run.stdout, run.stderr[-2000:]
    imported = set(re.findall(r"\| +([\w.]+)$", run.stderr, re.M))
    assert {"ale_py", "hydra"} <= imported
    assert not imported & {"imageio_ffmpeg", "pygame", "matplotlib", "scipy", "sympy", "torch._dynamo", "optuna", "ray"}


def test_the_envs_are_built_once_beside_one_for_the_smoke_test(dqn, monkeypatch):
    built, build = [], AtariEnvs.__init__
    monkeypatch.setattr(
        AtariEnvs, "__init__", lambda self, request: built.append(request.settings.count) or build(self, request)
    )
    assert "last evaluation is left out" in dqn("train env=Breakout-v5 env.count=3 steps=8").out
    assert built == [1, 3]


def test_an_untrained_run_still_gets_an_evaluation_that_is_short(dqn):
    dqn("train steps=10 name=run")
    assert len(series("run", "eval/return")) == 1


@pytest.mark.long
def test_the_device_check_passes_on_a_cpu_and_reports_what_fails():
    assert check_all(["device=cpu", "only=resume", "agents=td3,nothing", "report=report.md"]) == 1
    report = Path("report.md").read_text()
    assert "- td3: ok, the same bits" in report and "- nothing: FAILED" in report and "torch 2." in report
