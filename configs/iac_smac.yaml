# Independent actor-critic on SMAC's 3m.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 3m
  backend: builtin
  start: varied
  num_envs: 32
learner:
  name: iac
  critic: v
  gamma: 0.99
  lr: 2e-3
  critic_lr: 2e-3
  lr_decay_steps: 1_500_000
  td_lambda: 0.9
  entropy: 0.08
network:
  recurrent: gru
  hidden: 64
  normalize_inputs: true
train:
  total_steps: 1_500_000
  rollout_length: 32
