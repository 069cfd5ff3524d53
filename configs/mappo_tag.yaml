# MAPPO trains the three hunters of mpe2's simple_tag against a prey that moves at random.
# docs/environments.md shows how to train the prey against them.
seed: 0
env:
  name: pettingzoo
  id: mpe2.simple_tag_v4
  team: adversary
  opponents: random
  num_envs: 16
learner:
  name: mappo
network:
  recurrent: none
train:
  total_steps: 100_000
eval:
  episodes: 128
  every: 50_000
