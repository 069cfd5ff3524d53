# IMPALA on the built-in spread, with iac_spread's settings in a shorter run.
# A random team scores about -27.
seed: 0
env:
  name: spread
  num_envs: 32
learner:
  name: impala
  gamma: 0.9
  lr: 2e-3
  critic_lr: 3e-3
  lr_decay_steps: 1_500_000
  td_lambda: 0.8
network:
  recurrent: none
  hidden: 64
  last_action: false
  normalize_inputs: true
train:
  total_steps: 1_000_000
  actor_lag: 2
  rollout_length: 26
  checkpoint_every: 500_000
eval:
  episodes: 1024
  every: 500_000
