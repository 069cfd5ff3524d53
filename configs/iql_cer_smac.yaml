# IQL on SMAC's 3m with branches ten steps deep, for when real steps are dear.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 3m
  backend: builtin
  start: varied
  num_envs: 16
learner:
  name: iql
  gamma: 0.97
  dueling: true
  lr: 1e-3
  lr_decay_steps: 100_000
  td_lambda: 0.5
  target_rate: 0.1
  epsilon_start: 0.6
  epsilon_end: 0.05
  epsilon_steps: 10_000
network:
  recurrent: none
  normalize_inputs: true
replay:
  capacity: 16_000  # a branch is played once, so its return ages
  batch_size: 16
  updates_per_rollout: 8
  counterfactual:
    - branch: {stage: insert, weight: 10, depth: 10, actions: 3}
train:
  total_steps: 100_000
  rollout_length: 32
eval:
  every: 10_000
