# @package _global_
# DRQN (Hausknecht and Stone, 2015): an LSTM in place of the frame stack, with R2D2's burn-in.
preset:
  base:
    env: {history: 1}
    agent: {batch_size: 16, max_grad_norm: 10}
  vector:
    steps: 50_000
    env: {count: 10}
    network: {layers: 64N-relu-64N-ln-relu, memory: 64}
    agent: {n_step: 3, train_every: 20, lr: 3e-3, lr_end_scale: 0.02, target_every: 200, epsilon: {steps: 10_000}}
  planes:
    network: {layers: 16C3z-relu-128N-relu-128N-relu, memory: 128}
    agent: {n_step: 3, train_every: 32, target_every: 1_000, epsilon: {steps: 50_000}}
  image:
    network: {layers: 32C8s4-relu-64C4s2-relu-64C3-relu, memory: 512}
    agent:
      batch_size: 8
      train_every: 16
      lr: 1e-4
      learn_start: 5_000
      target_every: 1_000
      epsilon: {steps: 100_000}
  atari:
    replay: {capacity: 400_000}
    agent: {learn_start: 20_000, epsilon: {end: 0.01, steps: null}}
