"""What a run writes down about itself: config.yaml, a line of launches.jsonl each time it starts, and its result."""

import json
import platform
import sys
from dataclasses import asdict
from importlib.metadata import version

import psutil
import torch
import yaml

from dqn_cli import __version__
from dqn_cli.core.compute import Compute
from dqn_cli.core.settings import Settings
from dqn_cli.store.files import write_bytes
from dqn_cli.store.folders import RunFolders


def config_text(settings: Settings) -> str:
    return yaml.safe_dump(asdict(settings), sort_keys=False, allow_unicode=True)


def record_result(run: RunFolders, step: int, score: float | None) -> None:
    write_bytes(run.result, json.dumps({"step": step, "score": score}).encode())


def record_launch(run: RunFolders, settings: Settings, compute: Compute, step: int) -> None:
    run.logs.mkdir(parents=True, exist_ok=True)
    run.result.unlink(missing_ok=True)
    chosen = {**asdict(compute), "device": str(compute.device)}
    # A comment, because the settings keep `auto` so that they also suit the next machine.
    header = f"# Chosen for this machine: {', '.join(f'{key}={value}' for key, value in chosen.items())}\n"
    write_bytes(run.config, (header + config_text(settings)).encode())
    launch = {
        "step": step,
        "command": ["dqn", *sys.argv[1:]],
        "compute": chosen,
        "versions": {
            "dqn": __version__,
            "python": platform.python_version(),
            **{package: version(package) for package in ("torch", "numpy", "gymnasium", "ale-py")},
        },
        "hardware": {
            "system": platform.platform(),
            "cores": psutil.cpu_count(logical=False),
            "cpu_instructions": torch.backends.cpu.get_cpu_capability(),
            "gpu": torch.cuda.get_device_name(compute.device) if compute.device.type == "cuda" else None,
        },
    }
    with (run.logs / "launches.jsonl").open("a", encoding="utf-8") as file:
        print(json.dumps(launch), file=file)
