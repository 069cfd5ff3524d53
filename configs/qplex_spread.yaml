# QPLEX on the built-in spread, with qmix_spread's settings in a shorter run.
# A random team scores about -27.
seed: 0
env:
  name: spread
  num_envs: 128
learner:
  name: qplex
  gamma: 0.9
  lr: 5e-3
  lr_decay_steps: 500_000
  lr_end_factor: 0.02
  dueling: true
  td_lambda: 0.6
  target_rate: 0.1
  epsilon_start: 0.5
  epsilon_end: 0.1
  epsilon_steps: 375_000
network:
  recurrent: none
  hidden: 64
  last_action: false
  normalize_inputs: true
replay:
  capacity: 100_000
  batch_size: 128
train:
  total_steps: 500_000
  rollout_length: 6
  checkpoint_every: 500_000
eval:
  episodes: 1024
  every: 500_000
