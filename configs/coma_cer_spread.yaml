# COMA on spread with six agents, where one action hardly shows in the return.
# Branches train the Q values, and the actor follows those alone.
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
  lr_decay_steps: 100_000
  critic_steps: 2
  target_rate: 0.5
  entropy: 0.03
  epsilon_start: 0
  epsilon_end: 0
  return_share: 0.0
network:
  recurrent: none
  last_action: false
  normalize_inputs: true
  critic_hidden: 64
replay:
  counterfactual:
    - branch: {weight: 10, depth: 5, actions: 2}
train:
  total_steps: 100_000
  rollout_length: 26
eval:
  every: 20_000
