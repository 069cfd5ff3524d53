# COMA on mpe2's own spread, stepped in two worker processes. Needs the `mpe` extra.
seed: 0
env:
  name: pettingzoo
  id: mpe2.simple_spread_v4
  num_envs: 32
  workers: 2
learner:
  name: coma
  gamma: 0.9
  lr: 2e-3
  critic_lr: 3e-3
  target_rate: 0.5
  epsilon_start: 0
  epsilon_end: 0
  dueling: true
  split_critic: false  # these settings were chosen with one network, and the return in place of Q
  return_share: 1.0
  critic_memory: false
network:
  recurrent: none
  hidden: 64
  last_action: false
  normalize_inputs: true
  critic_hidden: 64
train:
  total_steps: 300_000
  rollout_length: 26
