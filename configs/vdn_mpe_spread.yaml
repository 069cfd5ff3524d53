# VDN on mpe2's own spread, for when real steps are dear: the control for vdn_cer_mpe_spread.
# Needs the `mpe` extra. A random team scores about -27.
seed: 0
env:
  name: pettingzoo
  id: mpe2.simple_spread_v4
  num_envs: 16
learner:
  name: vdn
  gamma: 0.9
  dueling: true
  lr: 3e-3
  lr_decay_steps: 60_000
  td_lambda: 0.2
  target_rate: 0.1
  epsilon_steps: 20_000
network:
  recurrent: none
  last_action: false
  normalize_inputs: true
  layer_norm: true
replay:
  capacity: 64_000
  batch_size: 16
  updates_per_rollout: 128  # each step is replayed 128 times
train:
  total_steps: 60_000
  rollout_length: 26
eval:
  episodes: 256
  every: 10_000
