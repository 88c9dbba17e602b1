"""Learning rules. A paper is a preset of settings; a new class is needed only when the order of work changes."""

from collections.abc import Callable

from dqn_cli.agents.a3c import A3cAgent
from dqn_cli.agents.base import Agent
from dqn_cli.agents.ddpg import DdpgAgent
from dqn_cli.agents.pqn import PqnAgent
from dqn_cli.agents.q import QAgent
from dqn_cli.agents.recurrent import RecurrentAgent
from dqn_cli.core.compute import Compute
from dqn_cli.core.records import EnvSpec
from dqn_cli.core.settings import Settings

_BY_KIND: dict[str, Callable[[Settings, EnvSpec, Compute], Agent]] = {
    "q": QAgent,
    "pqn": PqnAgent,
    "sarsa": PqnAgent,
    "ddpg": DdpgAgent,
    "a3c": A3cAgent,
}


def make_agent(settings: Settings, spec: EnvSpec, compute: Compute) -> Agent:
    return (RecurrentAgent if settings.network.memory else _BY_KIND[settings.agent.kind])(settings, spec, compute)
