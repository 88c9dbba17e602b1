# Chosen for this machine: device=cpu, layout=nhwc, precision=fp32, threads=2, sparse=True, graphs=False
steps: 100
minutes: null
seed: 0
device: auto
name: breakout
display: false
env:
  id: Breakout-v5
  count: 2
  history: 4
  size: 12
  rescale: false
  max_steps: null
  mask: true
  sticky: null
  frame_skip: 4
  noop_max: 30
  fire: true
  action_names: null
  kwargs: {}
network:
  name: auto
  layers: 2C4s4-relu-4N-relu
  width: 1
  layer_norm: false
output:
  dueling: false
  distribution: scalar
  atoms: 51
  v_min: -10.0
  v_max: 10.0
  noisy: false
  noise: 0.5
agent:
  name: dqn
  kind: q
  gamma: 0.99
  n_step: 1
  double: false
  munchausen: false
  munchausen_alpha: 0.9
  munchausen_tau: 0.03
  clip_reward: true
  life_terminal: true
  batch_size: 4
  learn_start: 20
  train_every: 4
  updates: 1
  target_every: 30
  tau: 1.0
  loss: mse
  huber_delta: 1.0
  max_grad_norm: null
  optimizer: adam
  optimizer_eps: 1.0e-08
  rmsprop_decay: 0.95
  lr: 0.0001
  lr_end_scale: 1.0
  lr_steps: null
  shift: 0
  rollout: 32
  epochs: 2
  trace_lambda: 0.65
  epsilon:
    start: 1.0
    end: 0.01
    steps: 10
replay:
  capacity: 40
  compress: true
  prioritized: false
  alpha: 0.5
  beta: 0.4
  beta_steps: null
log:
  every: 100
eval:
  every: 250000
  episodes: 1
  epsilon: 0.01
  max_steps: 5
checkpoint:
  every: 100000
  minutes: 5.0
  keep: 2
  replay: true
compute:
  layout: auto
  precision: auto
  threads: null
  sparse: null
  graphs: null
