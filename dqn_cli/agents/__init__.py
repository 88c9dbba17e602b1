"""Learning rules. A paper is a preset of settings; a new class is needed only when the order of work changes."""

from dqn_cli.agents.base import Agent
from dqn_cli.agents.pqn import PqnAgent
from dqn_cli.agents.q import QAgent
from dqn_cli.core.compute import Compute
from dqn_cli.core.records import EnvSpec
from dqn_cli.core.settings import Settings


def make_agent(settings: Settings, spec: EnvSpec, compute: Compute) -> Agent:
    return (PqnAgent if settings.agent.kind == "pqn" else QAgent)(settings, spec, compute)
