# COMA on 3m in StarCraft II itself, where each environment is a game of its own.
# Add --set env.python=~/starcraft2-venv/bin/python: see docs/starcraft.md.
# It has not been run against the game. The settings are coma_smac's, for batches a quarter the size.
seed: 0
env:
  name: smac
  map: 3m
  backend: starcraft2
  num_envs: 8
learner:
  name: coma
  gamma: 0.99
  lr: 1e-3
  critic_lr: 1.5e-3
  lr_decay_steps: 1_200_000
  td_lambda: 0.7
  critic_steps: 3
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
  total_steps: 1_200_000
  rollout_length: 32
  checkpoint_every: 50_000
eval:
  episodes: 32
  every: 100_000
  reuse_envs: true  # or evaluation would launch eight more games
