seed: 0
env:
  name: pettingzoo
  map: 3m
  backend: builtin
  python: null
  id: cameras_env:Cameras
  kwargs: {}
  num_envs: 2
  workers: 0
  timeout: 60.0
  team_reward: mean
learner:
  name: maddpg
  sharing: group
  reward: team
  gamma: 0.95
  optimizer: adam
  lr: 0.001
  critic_lr: 0.001
  lr_decay_steps: 0
  lr_end_factor: 0.1
  max_grad_norm: 10.0
  epsilon_start: 1.0
  epsilon_end: 0.05
  epsilon_steps: 20000
  target_every: 1
  target_rate: 0.05
  td_lambda: 0.0
  noise: 0.1
  temperature: 1.0
  output_penalty: 0.001
  critic_memory: false
  critic_input: state
network:
  recurrent: none
  hidden: 4
  critic_hidden: 4
  agent_id: true
  last_action: true
  normalize_inputs: false
  encoder: null
  actor: null
  critic: null
  precision: float32
replay:
  capacity: 8
  batch_size: 2
  updates_per_rollout: 1
  overlap: false
  warmup_steps: 0
  burn_in: 0
  priority: 0.0
  priority_correction: 0.6
  counterfactual: []
train:
  total_steps: 12
  rollout_length: 2
  checkpoint_every: 200000
  keep_checkpoints: 1
  log_every: 2000
  compile: graph
  init_from: null
eval:
  episodes: 3
  every: 200000
  greedy: true
distribute:
  replicas: auto
callbacks: []
