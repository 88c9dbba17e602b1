"""The agents' networks, and the layers that they are built from."""

from dqn_cli.core.compute import Compute
from dqn_cli.core.records import EnvSpec
from dqn_cli.core.settings import Settings
from dqn_cli.networks.actor_critic import ActorCritic
from dqn_cli.networks.base import Network
from dqn_cli.networks.policy_value import PolicyValue
from dqn_cli.networks.q_network import QNetwork

__all__ = ["Network", "make_network"]


def make_network(settings: Settings, spec: EnvSpec, compute: Compute) -> Network:
    network: Network
    if settings.agent.kind == "ddpg":
        network = ActorCritic(spec, settings.network, settings.agent.critics, compute)
    elif settings.agent.kind == "a3c":
        network = PolicyValue(spec, settings.network, compute)
    else:
        network = QNetwork(spec, settings.network, settings.output, compute)
    if settings.transfer.freeze:
        network.freeze_torso()
    return network
