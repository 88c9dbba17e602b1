# @package _global_
# SARSA(lambda) (Rummery and Niranjan, 1994): each rollout is learned from once, and then forgotten.
preset:
  base:
    env: {count: 16}
    network: {layer_norm: true}
    agent: {kind: sarsa, loss: mse, max_grad_norm: 10, rollout: 8, epochs: 1, batch_size: 64, trace_lambda: 0.8}
  vector:
    steps: 200_000
    network: {layers: 64N-relu-64N-relu}
    eval: {every: 25_000}
    agent: {lr: 2e-3, lr_end_scale: 0.02, epsilon: {steps: 40_000}}
  planes:
    steps: 1_000_000
    eval: {every: 100_000}
    agent: {lr_end_scale: 0.02, epsilon: {steps: null}}
  image:
    agent: {lr: 2.5e-4, epsilon: {end: 0.01, steps: 100_000}}
  CliffWalking-v1:
    steps: 100_000
    network: {layers: linear, layer_norm: false}
    agent: {lr: 0.5, max_grad_norm: null, epsilon: {start: 0.1, end: 0.1, steps: 0}}
