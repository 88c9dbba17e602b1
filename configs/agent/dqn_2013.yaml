# @package _global_
# DQN as in Mnih et al. (2013): no target network.
# The paper gives no learning rate, RMSProp constants or warm-up; those are the 2015 paper's.
preset:
  base:
    agent: {optimizer: rmsprop, optimizer_eps: 9.765625e-6, loss: mse, target_every: 0, batch_size: 32}
  vector:
    env: {count: 10}
    network: {layers: 128N-ln-relu-128N-ln-relu}
    agent: {lr: 5e-4, lr_end_scale: 0.02, lr_steps: 100_000, batch_size: 64}
  image:
    network: {layers: 16C8s4-relu-32C4s2-relu-256N-relu}
    agent: {lr: 2.5e-4, epsilon: {end: 0.1, steps: 100_000}}
  atari:
    steps: 10_000_000
    env: {count: 1}
    replay: {capacity: 1_000_000}
    eval: {epsilon: 0.05}
    agent: {train_every: 1, learn_start: 50_000, life_terminal: false, epsilon: {steps: 1_000_000}}
  CartPole-v1:
    steps: 40_000
    network: {layers: std-64N-ln-relu-64N-ln-relu} # the pole's angle is tiny beside the other inputs
    agent: {n_step: 3, batch_size: 128, lr: 2e-3, lr_steps: 40_000, train_every: 5, epsilon: {steps: 6_000}}
