# COMA on SMAC's 3m, with branches six steps deep to train its Q values.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 3m
  backend: builtin
  num_envs: 8
learner:
  name: coma
  gamma: 0.95
  lr: 2e-3
  critic_lr: 3e-3
  lr_decay_steps: 50_000
  critic_steps: 2
  target_rate: 0.5
  return_share: 0.25
  entropy: 0.15
  epsilon_end: 0.01
  epsilon_steps: 20_000
network:
  recurrent: none
  critic_hidden: 64
replay:
  counterfactual:
    - branch: {weight: 1, depth: 6, actions: 2}
train:
  total_steps: 50_000
  rollout_length: 32
eval:
  every: 5_000
  greedy: false  # a greedy team plays nearly the same battle every time, and wins all or none
