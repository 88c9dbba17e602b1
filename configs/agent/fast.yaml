# @package _global_
# A recipe for score per minute on a CPU: small frames and a small network.
preset:
  base:
    env: {count: 16}
    output: {dueling: true}
    agent:
      n_step: 3
      loss: mse
      batch_size: 64
      train_every: 16
      target_every: 16
      tau: 0.03
      act_with_target: true
      lr: 2e-3
      lr_end_scale: 0.1
      max_grad_norm: 10
      epsilon: {end: 0.01, steps: 15_000}
  vector:
    network: {layers: std-64N-ln-relu-64N-ln-relu}
    agent: {tau: 0.2, batch_size: 128}
  planes:
    network: {layers: 16C3z-relu-128N-ln-relu-64N-relu}
  image:
    env: {size: 42}
    # Without the last ln, about half of that layer's units die on Pong.
    network: {layers: diff-std-16C6s3-relu-RP6-256N-ln-relu-128N-ln-relu}
    replay: {capacity: 300_000, compress: false}
    compute: {sparse: false}
    agent:
      gamma: 0.97
      n_step: 5
      advantage_learning: 0.5
      learn_start: 4_000
      lr: 8e-4
      lr_steps: 400_000
      lr_end_scale: 0.2
      weight_decay: 0.1
      epsilon: {steps: 30_000, repeat: 100} # with random actions of one step, Freeway never pays
  atari:
    # Half as many updates of twice the size: much of an update's cost does not depend on its size.
    env: {count: 32}
    output: {distribution: histogram, atoms: 32, v_min: -10, v_max: 50}
    replay: {prioritized: true, alpha: 0.6, beta_steps: 100_000_000} # a beta near 1 undoes what priorities gain
    agent:
      gamma: 0.98
      batch_size: 128
      train_every: 32
      target_every: 32
      tau: 0.06
      policy_average: 0.05
      lr: 1.2e-3
      weight_decay: 0.3
      epsilon: {end: 0.004} # held, so about one step in 70 is random
    compute: {split: true}
    log: {every: 5_000}
    eval: {every: 1_000_000}
  # For a run of over a million steps. A longer view learns later, and ends higher.
  atari_long:
    output: {v_max: 100}
    replay: {capacity: 1_000_000}
    agent:
      gamma: 0.99
      lr_end_scale: 0.1
      weight_decay: 0.15
      epsilon: {end: 0.002}
  CartPole-v1:
    steps: 50_000
    agent: {lr: 4e-3, tau: 0.3, lr_end_scale: 0.02}
