# MASAC on the built-in spread, with continuous actions.
seed: 0
env:
  name: spread
  kwargs: {continuous_actions: true}
  num_envs: 128
learner:
  name: masac
  gamma: 0.85
  lr: 3e-3
  critic_lr: 4e-3
  lr_decay_steps: 300_000
  target_rate: 0.3
  alpha: 0.02
network:
  recurrent: none
  hidden: 64
  critic_hidden: 128
  last_action: false
  normalize_inputs: true
replay:
  capacity: 30_000
  batch_size: 64
train:
  total_steps: 300_000
  rollout_length: 6
  checkpoint_every: 500_000
eval:
  episodes: 1024
  every: 500_000
