seed: 0
env:
  name: spread
  map: 3m
  backend: builtin
  python: null
  id: null
  kwargs:
    N: 2
    max_cycles: 5
  num_envs: 2
  workers: 0
  timeout: 60.0
  team_reward: mean
learner:
  critic_input: state
  critic_memory: false
  name: mappo
  sharing: none
  reward: team
  gamma: 0.99
  optimizer: adam
  lr: 0.001
  critic_lr: 0.001
  lr_decay_steps: 0
  lr_end_factor: 0.1
  max_grad_norm: 10.0
  epsilon_start: 0.0
  epsilon_end: 0.0
  epsilon_steps: 100000
  target_every: 1
  target_rate: 0.05
  td_lambda: 0.95
  entropy: 0.01
  normalize_advantages: true
  normalize_values: true
  critic_steps: 1
  epochs: 2
  minibatches: 2
  chunk_length: 2
  clip: 0.2
  dual_clip: null
  joint_ratio: false
  value_clip: null
  huber_delta: 10.0
network:
  recurrent: lstm
  hidden: 4
  critic_hidden: 4
  agent_id: true
  last_action: true
  normalize_inputs: true
  encoder: null
  actor: null
  critic: null
  precision: float32
replay:
  capacity: 100000
  batch_size: 32
  updates_per_rollout: 1
  overlap: false
  warmup_steps: 1000
  burn_in: 0
  priority: 0.0
  priority_correction: 0.6
  counterfactual: []
train:
  total_steps: 20
  rollout_length: 4
  checkpoint_every: 200000
  keep_checkpoints: 1
  log_every: 10000
  compile: graph
  init_from: null
eval:
  episodes: 4
  every: 200000
  greedy: true
distribute:
  replicas: auto
callbacks: []
