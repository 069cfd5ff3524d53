# COMA on SMAC's 2s3z.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 2s3z
  backend: builtin
  start: varied
  num_envs: 32
learner:
  name: coma
  gamma: 0.99
  lr: 2e-3
  critic_lr: 3e-3
  lr_decay_steps: 2_500_000
  td_lambda: 0.9
  target_rate: 0.5
  dueling: true
  split_critic: false  # these settings were chosen with one network, and the return in place of Q
  return_share: 1.0
  entropy: 0.02
  epsilon_start: 0.2
  epsilon_end: 0.01
  epsilon_steps: 200_000
network:
  recurrent: none
  hidden: 64
  critic_hidden: 64
  normalize_inputs: true
train:
  total_steps: 2_500_000
  rollout_length: 32
eval:
  episodes: 256
