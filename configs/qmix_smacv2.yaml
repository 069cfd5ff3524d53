# QMIX on SMACv2's protoss_5_vs_5. Set env.map for the other scenarios.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: protoss_5_vs_5
  backend: builtin
  start: varied
  num_envs: 64
learner:
  name: qmix
  gamma: 0.99
  dueling: true
  lr: 1.5e-3
  lr_decay_steps: 5_000_000
  td_lambda: 0.7
  target_rate: 0.1
  epsilon_start: 0.6
  epsilon_end: 0.05
  epsilon_steps: 100_000
network:
  recurrent: none
  entities: true
  entity_hidden: 16
  normalize_inputs: true
replay:
  capacity: 50_000
  batch_size: 64
train:
  total_steps: 5_000_000
  rollout_length: 16
  checkpoint_every: 1_000_000
eval:
  every: 500_000
