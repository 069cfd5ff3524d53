# IQL on spread with every action branched, four steps deep.
# For when real steps are dear: it makes many updates for each.
seed: 0
env:
  name: spread
  num_envs: 16
learner:
  name: iql
  gamma: 0.9
  dueling: true
  lr: 3e-3
  lr_decay_steps: 150_000
  target_rate: 0.1
  epsilon_steps: 20_000
network:
  recurrent: none
  last_action: false
  normalize_inputs: true
replay:
  capacity: 150_000
  batch_size: 16
  updates_per_rollout: 16
  counterfactual:
    - branch: {weight: 10, depth: 4, stage: insert}
train:
  total_steps: 150_000
  rollout_length: 26
eval:
  episodes: 512
  every: 15_000
