# COMA on SMAC's 3m.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 3m
  backend: builtin
  start: varied
  num_envs: 64
learner:
  name: coma
  gamma: 0.99
  lr: 2e-3
  critic_lr: 3e-3
  lr_decay_steps: 1_200_000
  td_lambda: 0.9
  target_rate: 0.5
  dueling: true
  return_share: 1.0  # with 0, the team stays at the blind team's level
  entropy: 0.04  # with twice as much it wins more, but a blind team can too: see docs/results.md
  epsilon_start: 0.2
  epsilon_end: 0.01
  epsilon_steps: 200_000
network:
  recurrent: gru
  hidden: 64
  critic_hidden: 64
  normalize_inputs: true
train:
  total_steps: 1_200_000
  rollout_length: 32
eval:
  episodes: 256
  every: 300_000
