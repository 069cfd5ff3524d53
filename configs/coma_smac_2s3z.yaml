# COMA on SMAC's 2s3z.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 2s3z
  backend: builtin
  num_envs: 32
learner:
  name: coma
  gamma: 0.98
  lr: 1.5e-3
  critic_lr: 3e-3
  lr_decay_steps: 3_000_000
  td_lambda: 0.9
  target_rate: 0.5
  dueling: true
  return_share: 0.8
  entropy: 0.01
  epsilon_start: 0.2
  epsilon_end: 0.01
  epsilon_steps: 200_000
network:
  recurrent: gru
  hidden: 64
  critic_hidden: 64
train:
  total_steps: 3_000_000
  rollout_length: 32
eval:
  episodes: 256
