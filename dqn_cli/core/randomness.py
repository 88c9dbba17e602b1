"""Seeding, and the process-wide generators that networks and some envs draw from."""

import random
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from dqn_cli.core.records import State


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A stream that is independent of the same seed's other purposes."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def global_state(device: torch.device) -> State:
    state = {"python": random.getstate(), "numpy": np.random.get_state(legacy=False), "cpu": torch.get_rng_state()}
    if device.type != "cpu":
        state[device.type] = torch.get_device_module(device).get_rng_state(device)
    return state


def restore_globals(state: State, device: torch.device) -> None:
    random.setstate(state["python"])
    twister = state["numpy"]["state"]
    np.random.set_state({**state["numpy"], "state": {**twister, "key": np.asarray(twister["key"])}})
    torch.set_rng_state(state["cpu"])
    if device.type != "cpu" and device.type in state:
        torch.get_device_module(device).set_rng_state(state[device.type], device)


@contextmanager
def globals_preserved(device: torch.device) -> Iterator[None]:
    state = global_state(device)
    try:
        yield
    finally:
        restore_globals(state, device)
