# IPPO on SMAC's 3m.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 3m
  backend: builtin
  num_envs: 64
learner:
  name: ippo
  epochs: 2
  minibatches: 4
  lr_decay_steps: 500_000
network:
  recurrent: gru
  hidden: 64
train:
  total_steps: 500_000
  rollout_length: 32
