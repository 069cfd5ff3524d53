# PPO with a team of one, on Gymnasium's CartPole.
seed: 0
env:
  name: gymnasium
  id: CartPole-v1
  num_envs: 32
learner:
  name: ippo
  lr_decay_steps: 150_000
network:
  recurrent: none
  last_action: false
train:
  total_steps: 150_000
  rollout_length: 32
eval:
  episodes: 64
