# QMIX on SMAC's 2s3z.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 2s3z
  backend: builtin
  start: varied
  num_envs: 32
learner:
  name: qmix
  gamma: 0.99
  dueling: true
  lr: 1.5e-3
  lr_decay_steps: 2_500_000
  td_lambda: 0.7
  target_rate: 0.1
  epsilon_start: 0.6
  epsilon_end: 0.03
  epsilon_steps: 100_000
network:
  recurrent: none
  hidden: 64
  normalize_inputs: true
replay:
  capacity: 50_000
  batch_size: 32
train:
  total_steps: 2_500_000
  rollout_length: 16
  checkpoint_every: 400_000
