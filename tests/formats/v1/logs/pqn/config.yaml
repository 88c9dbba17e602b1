# Chosen for this machine: device=cpu, layout=nchw, precision=fp32, threads=1, sparse=False, graphs=False
steps: 100
minutes: null
seed: 0
device: auto
name: pqn
display: false
env:
  id: CartPole-v1
  count: 2
  history: 1
  size: null
  rescale: false
  max_steps: null
  mask: true
  sticky: null
  frame_skip: 4
  noop_max: 30
  fire: true
  action_names:
  - left
  - right
  kwargs: {}
network:
  name: auto
  layers: 4N-relu
  width: 1
  layer_norm: true
output:
  dueling: false
  distribution: scalar
  atoms: 51
  v_min: -10.0
  v_max: 10.0
  noisy: false
  noise: 0.5
agent:
  name: pqn
  kind: pqn
  gamma: 0.99
  n_step: 1
  double: false
  munchausen: false
  munchausen_alpha: 0.9
  munchausen_tau: 0.03
  clip_reward: false
  life_terminal: true
  batch_size: 4
  learn_start: 1000
  train_every: 4
  updates: 1
  target_every: 500
  tau: 1.0
  loss: mse
  huber_delta: 1.0
  max_grad_norm: 10.0
  optimizer: adam
  optimizer_eps: 1.0e-08
  rmsprop_decay: 0.95
  lr: 0.001
  lr_end_scale: 0.02
  lr_steps: 500000
  shift: 0
  rollout: 8
  epochs: 4
  trace_lambda: 0.95
  epsilon:
    start: 1.0
    end: 0.05
    steps: 100000
replay:
  capacity: 100000
  compress: false
  prioritized: false
  alpha: 0.5
  beta: 0.4
  beta_steps: null
log:
  every: 100
eval:
  every: 50000
  episodes: 1
  epsilon: 0.0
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
