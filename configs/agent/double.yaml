# @package _global_
# Double DQN (van Hasselt et al., 2016), with dqn's settings so that the two differ in the target alone.
defaults: [dqn]
preset:
  base:
    agent: {double: true}
