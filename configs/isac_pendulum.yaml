# Plain SAC: a team of one, on Gymnasium's Pendulum.
seed: 0
env:
  name: gymnasium
  id: Pendulum-v1
  num_envs: 8
learner:
  name: isac
  gamma: 0.98
  critic_lr: 3e-3
  lr_decay_steps: 50_000
  critic_memory: false
network:
  recurrent: none
  last_action: false
replay:
  updates_per_rollout: 3
train:
  total_steps: 50_000
  rollout_length: 4
eval:
  episodes: 64
