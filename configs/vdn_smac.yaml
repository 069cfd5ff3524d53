# VDN on SMAC's 3m.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 3m
  backend: builtin
  num_envs: 16
learner:
  name: vdn
  lr: 1e-3
  lr_decay_steps: 700_000
  td_lambda: 0.6
  target_rate: 0.1
  epsilon_end: 0.02
  epsilon_steps: 100_000
network:
  recurrent: gru
  hidden: 64
replay:
  capacity: 50_000
  batch_size: 32
train:
  total_steps: 700_000
  rollout_length: 32
