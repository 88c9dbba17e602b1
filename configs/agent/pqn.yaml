# @package _global_
# PQN (Gallici et al., 2025): many envs and lambda returns, with no replay.
preset:
  base:
    network: {layer_norm: true}
    agent: {kind: pqn, optimizer: radam, loss: mse, max_grad_norm: 10}
  vector:
    steps: 500_000
    env: {count: 32}
    network: {layers: 128N-relu-128N-relu}
    log: {every: 5_000}
    eval: {every: 50_000}
    checkpoint: {every: 100_000}
    agent:
      optimizer: adam
      rollout: 32
      batch_size: 128
      epochs: 4
      trace_lambda: 0.95
      lr: 1e-3
      lr_end_scale: 0.02
      lr_steps: 500_000
      epsilon: {end: 0.05, steps: 100_000}
  planes:
    steps: 2_000_000
    env: {count: 32}
    log: {every: 5_000}
    eval: {every: 100_000}
    checkpoint: {every: 250_000}
    agent: {rollout: 16, batch_size: 64, lr: 5e-4, lr_end_scale: 0.02, lr_steps: 2_000_000, epsilon: {steps: 200_000}}
  image:
    env: {count: 16}
    log: {every: 5_000}
    agent: {rollout: 16, batch_size: 64, lr: 2.5e-4, epsilon: {end: 0.01, steps: 100_000}}
  atari:
    steps: 50_000_000
    env: {count: 128}
    log: {every: 20_000}
    eval: {every: 1_000_000}
    checkpoint: {every: 1_000_000}
    agent: {rollout: 32, batch_size: 128, epsilon: {end: 0.001, steps: null}}
  CartPole-v1:
    steps: 200_000
    network: {layers: 64N-relu-64N-relu}
    agent: {lr: 2e-3, lr_steps: 200_000, epochs: 2, epsilon: {end: 0.02, steps: 40_000}}
