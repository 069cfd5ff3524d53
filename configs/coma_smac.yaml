# COMA on SMAC's 3m. The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 3m
  backend: builtin
  num_envs: 64
learner:
  name: coma
network:
  recurrent: gru
  hidden: 64
train:
  total_steps: 2000000
  rollout_length: 32
eval:
  episodes: 256
