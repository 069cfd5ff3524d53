# COMA on SMAC's 3m.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 3m
  backend: builtin
  start: varied
  num_envs: 32
learner:
  name: coma
  gamma: 0.99
  lr: 2e-3
  critic_lr: 3e-3
  lr_decay_steps: 800_000
  td_lambda: 0.7
  critic_steps: 3  # the actor learns from the critic alone, which must keep up
  target_rate: 0.5
  entropy: 0.04
  epsilon_start: 0.2
  epsilon_end: 0.01
  epsilon_steps: 200_000
network:
  recurrent: gru
  hidden: 64
  critic_hidden: 64
  normalize_inputs: true
train:
  total_steps: 800_000
  rollout_length: 32
eval:
  episodes: 256
  every: 200_000
