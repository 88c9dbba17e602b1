"""To format 3: the source of batches, the update schedule and the metrics each save their own state."""

import torch

from dqn_cli.core.records import State


def migrate_state(state: State) -> State:
    agent, tally = dict(state["agent"]), dict(state["tally"])
    agent["source"] = agent.pop("rollout", {})
    if agent["source"] and "mask" not in agent["source"]:  # format 1 kept none; this broadcasts to all actions
        agent["source"] = {**agent["source"], "mask": torch.ones(1, 1, 1, dtype=torch.bool)}
    agent["schedule"] = {"done_to": agent.pop("learned_to")} if "learned_to" in agent else {}
    agent["metrics"] = tally.pop("sums")
    return {**state, "agent": agent, "tally": tally}
