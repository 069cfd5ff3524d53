# MAPPO on the package lbforaging, with batches large enough to train near its own speed.
# mappo_lbf plays the built-in copy, which is far faster.
seed: 0
env:
  name: gymnasium
  id: lbforaging:Foraging-2s-10x10-3p-3f-v3
  team_reward: sum
  num_envs: 128
  workers: 2
learner:
  name: mappo
  lr: 2e-3
  critic_lr: 2e-3
  lr_decay_steps: 4_000_000
  td_lambda: 0.8
  entropy: 0.01
  epochs: 2
  minibatches: 4
  critic_memory: false
network:
  recurrent: none
  hidden: 64
  critic_hidden: 64
train:
  total_steps: 4_000_000
  rollout_length: 32
  checkpoint_every: 1_000_000
  log_every: 50_000
eval:
  every: 500_000
  episodes: 1024
  greedy: false  # as in EPyMARL. A greedy agent without memory can pace to and fro for ever
