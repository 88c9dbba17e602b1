# @package _global_
# DQN as in Mnih et al. (2015), with centred RMSProp.
# Their RMSProp has an epsilon of 0.01 on a loss summed over 32; on the mean it is 0.01 / 32^2.
preset:
  base:
    agent: {optimizer: rmsprop_centered, optimizer_eps: 9.765625e-6, batch_size: 32}
  vector:
    env: {count: 10}
    network: {layers: 128N-ln-relu-128N-ln-relu}
    agent: {lr: 5e-4, lr_end_scale: 0.02, lr_steps: 100_000, batch_size: 64, target_every: 200}
  image:
    agent: {lr: 2.5e-4, learn_start: 5_000, target_every: 1_000, epsilon: {end: 0.1, steps: 100_000}}
  atari:
    steps: 50_000_000
    env: {count: 1}
    replay: {capacity: 1_000_000}
    eval: {epsilon: 0.05}
    agent: {learn_start: 50_000, target_every: 10_000, epsilon: {steps: 1_000_000}}
  CartPole-v1:
    steps: 40_000
    network: {layers: std-64N-ln-relu-64N-ln-relu} # the pole's angle is tiny beside the other inputs
    agent: {n_step: 3, batch_size: 128, lr: 2e-3, lr_steps: 40_000, train_every: 5, target_every: 50, epsilon: {steps: 6_000}}
