# @package _global_
# DQN (Mnih et al., 2015). Periods are in agent steps.
preset:
  image:
    agent: {batch_size: 32, lr: 1e-4, learn_start: 5_000, target_every: 1_000, epsilon: {steps: 100_000}}
  atari: # Dopamine's DQN with Adam (Castro et al., 2018)
    replay: {capacity: 1_000_000}
    agent:
      lr: 6.25e-5
      optimizer_eps: 1.5e-4
      loss: mse
      learn_start: 20_000
      target_every: 8_000
      epsilon: {end: 0.01, steps: 250_000}
