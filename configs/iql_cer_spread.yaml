# IQL on spread with every action branched, for when real steps are dear: many updates for each.
seed: 0
env:
  name: spread
  num_envs: 16
learner:
  name: iql
  gamma: 0.9
  dueling: true
  lr: 3e-3
  lr_decay_steps: 120_000
  target_rate: 0.1
  epsilon_steps: 20_000
network:
  recurrent: none
  last_action: false
  normalize_inputs: true
replay:
  capacity: 50_000
  batch_size: 16
  updates_per_rollout: 4
  counterfactual:
    - branch: {weight: 10}
train:
  total_steps: 120_000
  rollout_length: 26
eval:
  every: 20_000
