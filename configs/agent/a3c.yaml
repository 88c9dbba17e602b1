# @package _global_
# A3C (Mnih et al., 2016). Each worker steps several envs, which costs far less per step than one.
preset:
  base:
    env: {count: 8}
    log: {every: 5_000}
    agent:
      kind: a3c
      rollout: 5
      trace_lambda: 1
      optimizer_eps: 1e-5
      max_grad_norm: 1
      epsilon: {start: 0, end: 0, steps: 0}
  vector:
    steps: 150_000
    network: {layers: 64N-tanh-64N-tanh}
    eval: {every: 50_000}
    agent: {rollout: 8, trace_lambda: 0.95, lr: 2e-3, lr_end_scale: 0.02, entropy: 0.001}
  planes:
    steps: 1_000_000
    eval: {every: 100_000}
    agent: {lr: 1e-3}
  image:
    network: {layers: 16C8s4-relu-32C4s2-relu-256N-relu}
    agent: {lr: 7e-4}
  CartPole-v1:
    steps: 100_000
    agent: {gamma: 0.98, reward_scale: 0.1}
  Pendulum-v1:
    steps: 400_000
    env: {count: 16, rescale: true}
    agent: {gamma: 0.95, reward_scale: 0.05, lr: 3e-3, trace_lambda: 0.8, entropy: 0}
