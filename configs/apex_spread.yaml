# Ape-X on the built-in spread, with 128 actors. A random team scores about -27.
seed: 0
env:
  name: spread
  num_envs: 128
learner:
  name: apex
  gamma: 0.9
  lr: 5e-3
  lr_decay_steps: 500_000
  lr_end_factor: 0.02
  target_rate: 0.1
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
