# QMIX on Level-Based Foraging. Set env.id for the other tasks.
seed: 0
env:
  name: lbf
  id: Foraging-2s-10x10-3p-3f-v3
  kwargs: {old_food_rule: true}  # the published scores rest on it
  team_reward: sum
  num_envs: 32
learner:
  name: qmix
  gamma: 0.95
  dueling: true
  lr: 7e-4
  lr_decay_steps: 2_000_000
  td_lambda: 0.3
  target_rate: 0.05
  epsilon_steps: 200_000
network:
  recurrent: gru
  hidden: 64
replay:
  capacity: 100_000
  batch_size: 32
  updates_per_rollout: 3
train:
  total_steps: 2_000_000
  rollout_length: 16
  checkpoint_every: 1_000_000
  log_every: 50_000
eval:
  every: 250_000
  episodes: 1024
  greedy: false  # as in the published scores, 5% of the actions stay random
