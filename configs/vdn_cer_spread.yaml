# vdn_cer_mpe_spread with exact branches, on the built-in spread: what a perfect model would give.
seed: 0
env:
  name: spread
  num_envs: 16
learner:
  name: vdn
  gamma: 0.9
  dueling: true
  lr: 3e-3
  lr_decay_steps: 40_000
  td_lambda: 0.2
  target_rate: 0.1
  epsilon_steps: 10_000
network:
  recurrent: none
  last_action: false
  normalize_inputs: true
  layer_norm: true
replay:
  capacity: 64_000
  warmup_steps: 4_000
  batch_size: 12
  updates_per_rollout: 56
  counterfactual:
    - branch: {actions: 1, depth: 3, weight: 30}
train:
  total_steps: 40_000
  rollout_length: 26
eval:
  episodes: 256
  every: 10_000
