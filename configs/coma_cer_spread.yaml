# COMA on spread with six agents, where one action hardly shows in the return.
# Branches train the Q values and the actor.
seed: 0
env:
  name: spread
  kwargs: {N: 6}
  num_envs: 8
learner:
  name: coma
  gamma: 0.9
  lr: 3e-3
  critic_lr: 3e-3
  lr_decay_steps: 80_000
  critic_steps: 6
  target_rate: 0.5
  entropy: 0.15
  epsilon_start: 0
  epsilon_end: 0
  split_critic: false  # the branches show this critic the actions' differences
  return_share: 1.0  # counts only without the branches
network:
  recurrent: none
  last_action: false
  normalize_inputs: true
  critic_hidden: 128
replay:
  counterfactual:
    - branch: {feeds: all, weight: 1000, depth: 8, actions: 2}
train:
  total_steps: 80_000
  rollout_length: 26
eval:
  every: 8_000
