"""`make test-ray`: a sweep on a real Ray cluster of two nodes, on loopback, with usage reporting off."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import psutil
import pytest

from tests.helpers import TINY, differences, outcome, start_dqn

os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on any system, this keeps Ray on loopback
    RAY_worker_niceness="0",  # or a busy machine would starve the jobs
)
cluster_utils = pytest.importorskip("ray.cluster_utils")
SWEEP = f"train -m {TINY} name=study"


@pytest.fixture(scope="module")
def on_ray():
    """The overrides that send jobs there. Each node has one core and one pretend GPU."""
    node = {"num_cpus": 1, "num_gpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 10**8}
    # Even with reporting off, the dashboard's process asks cloud metadata addresses where it is. Jobs do not need it.
    with mock.patch("ray._private.node.Node.start_api_server"):
        cluster = cluster_utils.Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
    cluster.add_node(**node)
    half_a_gpu = "+hydra.launcher.ray.remote.num_gpus=0.5"
    yield f"hydra/launcher=ray hydra.launcher.ray.init.address={cluster.address} {half_a_gpu}"
    cluster.shutdown()


def process_of(job):
    """The Ray worker that holds the job's lock."""
    lock = str(Path(f"checkpoints/study/{job}/.lock").resolve())
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if lock in (file.path for file in process.open_files()):
                return process
    return None


def test_a_killed_worker_loses_nothing_and_a_failed_job_stops_no_other(dqn, on_ray):
    grid = "steps=4000 agent.gamma=0.9,0.99,2,0.5"
    process = start_dqn(f"{SWEEP} {grid} {on_ray}")
    while not any(Path("checkpoints/study/3").glob("step-*00")):
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.05)
    process_of(3).kill()
    output = process.communicate(timeout=600)[0]
    assert process.returncode != 0 and "1 failure(s)" in output and "Traceback" not in output, output
    launches = [Path(f"logs/study/{job}/launches.jsonl").read_text().splitlines() for job in (0, 1, 3)]
    assert [len(lines) for lines in launches] == [1, 1, 2]
    assert json.loads(launches[2][1])["step"] > 0
    dqn(f"train {TINY} steps=4000 agent.gamma=0.5 name=whole")
    assert differences(outcome("whole"), outcome("study/3")) == []

    again = start_dqn(f"{SWEEP} {grid.replace(',2', '')} {on_ray}")
    assert again.wait(timeout=600) == 0
    assert Path("logs/study/sweep.log").read_text().count("skipped") == 3
