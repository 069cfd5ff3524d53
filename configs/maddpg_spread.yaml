# MADDPG on the built-in spread, with discrete actions. A random team scores about -27.
seed: 0
env:
  name: spread
  num_envs: 128
learner:
  name: maddpg
  gamma: 0.85
  lr: 3e-3
  critic_lr: 4e-3
  lr_decay_steps: 3_500_000
  td_lambda: 0.8
  target_rate: 0.3
  epsilon_start: 0.3
  epsilon_end: 0.1
  epsilon_steps: 1_000_000
  output_penalty: 0.002
network:
  recurrent: none
  hidden: 64
  critic_hidden: 128
  last_action: false
  normalize_inputs: true
replay:
  capacity: 30_000
  batch_size: 64
train:
  total_steps: 3_500_000
  rollout_length: 6
  checkpoint_every: 500_000
eval:
  episodes: 1024
  every: 500_000
