"""What a user's agent, env and wrappers keep inside a worker, so that the parent can save it."""

from dqn_cli.core.records import State
from dqn_cli.core.saving.saver import steps_between_snapshots
from dqn_cli.envs.adapters.gym import GymEnvs
from dqn_cli.run.trainer import Trainer


class WorkerState:
    def __init__(self, trainer: Trainer, kept: State) -> None:
        """`kept` is what `take` gave before a resume."""
        self._trainer, self._steps_left = trainer, 0
        if kept["agent"]:
            trainer.agent.attributes.load_state_dict(kept["agent"])
        if kept["env"] and isinstance(trainer.envs, GymEnvs):
            trainer.envs.reset(kept["env"])
        if kept["agent"] or kept["env"]:
            trainer.collector.begin()

    def take_if_due(self, steps: int) -> State | None:
        """`steps` have passed since the last call."""
        self._steps_left -= steps
        return self.take() if self._steps_left <= 0 else None

    def take(self) -> State:
        envs, attributes = self._trainer.envs, self._trainer.agent.attributes
        agent, env = attributes.snapshot(), envs.snapshot() if isinstance(envs, GymEnvs) else None
        self._steps_left = steps_between_snapshots(agent.size + (env.size if env else 0))
        return {
            "agent": agent.changes,
            "network": attributes.of_saved_network(),
            "env": env and env.state,
            "wrappers": envs.learned(),
        }
