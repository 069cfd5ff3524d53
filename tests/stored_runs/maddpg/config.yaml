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
    continuous_actions: true
  num_envs: 2
  workers: 0
  timeout: 60.0
  team_reward: mean
learner:
  name: maddpg
  sharing: group
  reward: team
  gamma: 0.99
  optimizer: adam
  lr: 0.001
  critic_lr: 0.001
  lr_decay_steps: 0
  lr_end_factor: 0.1
  max_grad_norm: 10.0
  epsilon_start: 1.0
  epsilon_end: 0.05
  epsilon_steps: 100000
  target_every: 1
  target_rate: 0.05
  td_lambda: 0.0
  noise: 0.1
  temperature: 1.0
  output_penalty: 0.001
  critic_memory: false
  critic_input: state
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
  capacity: 32
  batch_size: 2
  updates_per_rollout: 2
  overlap: true
  warmup_steps: 0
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
