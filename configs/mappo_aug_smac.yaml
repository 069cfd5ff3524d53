# MAPPO on SMAC's 2s3z, also trained on a mirrored copy of each rollout.
# The built-in backend is a simulator: its scores are not StarCraft II scores.
seed: 0
env:
  name: smac
  map: 2s3z
  backend: builtin
  start: varied
  num_envs: 32
learner:
  name: mappo
  lr: 2e-3
  critic_lr: 2e-3
  lr_decay_steps: 1_500_000
  td_lambda: 0.9
  entropy: 0.02
  epochs: 2
  minibatches: 4
network:
  recurrent: none
  critic_hidden: 64
  normalize_inputs: true
replay:
  counterfactual:
    - symmetry: {use: [mirror], feeds: all}
train:
  total_steps: 400_000
  rollout_length: 32
eval:
  episodes: 128
  every: 40_000
