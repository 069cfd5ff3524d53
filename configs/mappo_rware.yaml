# MAPPO on the Multi-Robot Warehouse. Set env.id for the other tasks.
seed: 0
env:
  name: rware
  id: rware-tiny-4ag-v2
  team_reward: sum
  num_envs: 128
learner:
  name: mappo
  lr: 2e-3
  critic_lr: 2e-3
  lr_decay_steps: 6_000_000
  td_lambda: 0.95
  entropy: 0.02
  epochs: 2
  minibatches: 4
network:
  recurrent: none
  hidden: 64
  critic_hidden: 64
train:
  total_steps: 6_000_000
  rollout_length: 32
  checkpoint_every: 1_000_000
  log_every: 50_000
eval:
  every: 500_000
  episodes: 128
  greedy: false  # as in EPyMARL. A greedy agent without memory can pace to and fro for ever
