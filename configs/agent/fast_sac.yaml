# @package _global_
# SAC with small normalised networks, made for a CPU. The default for continuous actions.
preset:
  base:
    replay: {capacity: 1_000_000}
    agent:
      kind: sac
      loss: mse
      target_every: 1
      tau: 0.02
      actor_every: 2
      action_entropy_start: 0.2 # with less noise at first, a body settles for a poor gait
      action_entropy: -1.5
      weight_decay: 0.1
      lr_end_scale: 0.1
  vector:
    env: {count: 4}
    network: {layers: 128N-ln-relu-128N-ln-relu}
    agent: {batch_size: 128, lr: 2e-3, train_every: 1, learn_start: 2_000, temperature: 0.03}
    eval: {every: 20_000} # ten episodes of a MuJoCo body are 10,000 steps
  planes:
    replay: {capacity: 100_000}
    agent: {batch_size: 64, lr: 3e-4, train_every: 4, target_every: 4}
  image:
    replay: {capacity: 100_000}
    agent: {batch_size: 64, lr: 3e-4, train_every: 4, target_every: 4, learn_start: 5_000}
  # The cost of a fall must reach the steps that led to it. Elsewhere, a longer view only slows learning.
  terminating:
    agent: {n_step: 3}
