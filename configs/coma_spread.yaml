# COMA on the built-in spread. A random team scores about -27.
seed: 0
env:
  name: spread
  num_envs: 24
learner:
  name: coma
  gamma: 0.9
  lr: 3e-3
  critic_lr: 3e-3
  lr_decay_steps: 2_000_000
  target_rate: 0.5
  epsilon_start: 0
  epsilon_end: 0
  td_lambda: 0.3  # short returns hold less of the team-mates' noise
  critic_steps: 2
network:
  recurrent: none
  hidden: 64
  last_action: false
  normalize_inputs: true
  critic_hidden: 64
train:
  total_steps: 2_000_000
  rollout_length: 26
  checkpoint_every: 500_000
eval:
  episodes: 1024
  every: 500_000
