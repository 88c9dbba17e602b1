# Chosen for this machine: device=cpu, layout=nchw, precision=fp32, threads=1, sparse=False, graphs=False
steps: 100
minutes: null
seed: 0
device: auto
name: cartpole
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
  layer_norm: false
output:
  dueling: true
  distribution: c51
  atoms: 3
  v_min: 0.0
  v_max: 200.0
  noisy: true
  noise: 0.5
agent:
  name: rainbow
  kind: q
  gamma: 0.99
  n_step: 10
  double: true
  munchausen: false
  munchausen_alpha: 0.9
  munchausen_tau: 0.03
  clip_reward: false
  life_terminal: true
  batch_size: 4
  learn_start: 20
  train_every: 10
  updates: 1
  target_every: 30
  tau: 1.0
  loss: huber
  huber_delta: 1.0
  max_grad_norm: 10.0
  optimizer: adam
  optimizer_eps: 1.0e-08
  rmsprop_decay: 0.95
  lr: 0.002
  lr_end_scale: 0.02
  lr_steps: 50000
  shift: 0
  rollout: 32
  epochs: 2
  trace_lambda: 0.65
  epsilon:
    start: 0.0
    end: 0.0
    steps: 0
replay:
  capacity: 40
  compress: false
  prioritized: true
  alpha: 0.5
  beta: 0.4
  beta_steps: 100
log:
  every: 100
eval:
  every: 10000
  episodes: 1
  epsilon: 0.0
  max_steps: 5
checkpoint:
  every: 25000
  minutes: 5.0
  keep: 2
  replay: true
compute:
  layout: auto
  precision: auto
  threads: null
  sparse: null
  graphs: null
