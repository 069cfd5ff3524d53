# VDN on SMAC's 3m.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 3m
  backend: builtin
  start: varied
  num_envs: 32
learner:
  name: vdn
  gamma: 0.97  # at 0.99, overrated values can teach the team to run out the clock
  lr: 1.5e-3
  lr_decay_steps: 1_600_000
  td_lambda: 0.8
  target_rate: 0.1
  epsilon_start: 0.6
  epsilon_end: 0.03
  epsilon_steps: 400_000
network:
  recurrent: gru
  hidden: 64
  normalize_inputs: true
replay:
  capacity: 50_000
  batch_size: 32
train:
  total_steps: 1_600_000
  rollout_length: 32
  checkpoint_every: 400_000
