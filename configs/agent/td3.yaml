# @package _global_
# TD3 (Fujimoto et al., 2018): DDPG with two critics, a delayed actor and smoothed targets.
defaults: [ddpg]
preset:
  base:
    agent: {critics: 2, actor_every: 2, target_every: 2, noise: {kind: gaussian, scale: 0.1, target: 0.2}}
  Pendulum-v1:
    agent: {tau: 0.02}
