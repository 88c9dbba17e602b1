# Hydra composes what the user chose and gave. dqn_cli/config/layers.py then lays that over the presets.
defaults:
  - schema
  - families
  - _self_
  - network: auto
  - output: null # the agent's own
  - agent: dqn
  - optional env: CartPole-v1 # any Gymnasium id, with or without a file
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

env:
  id: ${hydra:runtime.choices.env}
agent:
  name: ${hydra:runtime.choices.agent}
network:
  name: ${hydra:runtime.choices.network}

# A run makes its own folders, once its checks have passed.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: logs
    subdir: .
