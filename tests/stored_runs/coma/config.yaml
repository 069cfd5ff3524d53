seed: 0
env:
  name: matrix
  map: 3m
  backend: builtin
  python: null
  id: null
  kwargs:
    payoff:
    - - 0
      - 1
    - - 3
      - 0
  num_envs: 8
  workers: 0
  timeout: 60.0
  team_reward: mean
learner:
  critic_input: state
  critic_memory: true
  name: coma
  sharing: group
  reward: team
  gamma: 0.99
  optimizer: adam
  lr: 0.01
  critic_lr: 0.01
  lr_decay_steps: 0
  lr_end_factor: 0.1
  max_grad_norm: 10.0
  epsilon_start: 0.5
  epsilon_end: 0.02
  epsilon_steps: 20000
  target_every: 1
  target_rate: 0.05
  td_lambda: 0.8
  entropy: 0.01
  normalize_advantages: true
  normalize_values: true
  critic_steps: 1
  dueling: false
  return_share: 0.0
network:
  recurrent: gru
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
  warmup_steps: 1000
  burn_in: 0
  priority: 0.0
  priority_correction: 0.6
  counterfactual: []
train:
  total_steps: 6000
  rollout_length: 4
  checkpoint_every: 200000
  keep_checkpoints: 2
  log_every: 2000
  compile: xla
  init_from: null
eval:
  episodes: 8
  every: 200000
  greedy: true
distribute:
  replicas: auto
callbacks: []
