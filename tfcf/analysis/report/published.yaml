# Scores from papers. docs/reports.md describes the format.
scores:
  - label: QMIX on StarCraft II, published
    env: {name: smac, map: protoss_5_vs_5}
    win_rate: 0.71
    source: &smacv2 >-
      Ellis et al. 2023, from the authors' data: the mean of the tests between 9 and 10 million
      steps. These are StarCraft II scores, and no measure of a team on the built-in simulator.
  - label: MAPPO on StarCraft II, published
    env: {name: smac, map: protoss_5_vs_5}
    win_rate: 0.57
    source: *smacv2
  - label: Blind MAPPO on StarCraft II, published
    env: {name: smac, map: protoss_5_vs_5}
    win_rate: 0.07
    source: *smacv2
  - label: QMIX on StarCraft II, published
    env: {name: smac, map: terran_5_vs_5}
    win_rate: 0.62
    source: *smacv2
  - label: MAPPO on StarCraft II, published
    env: {name: smac, map: terran_5_vs_5}
    win_rate: 0.53
    source: *smacv2
  - label: Blind MAPPO on StarCraft II, published
    env: {name: smac, map: terran_5_vs_5}
    win_rate: 0.12
    source: *smacv2
  - label: QMIX on StarCraft II, published
    env: {name: smac, map: zerg_5_vs_5}
    win_rate: 0.4
    source: *smacv2
  - label: MAPPO on StarCraft II, published
    env: {name: smac, map: zerg_5_vs_5}
    win_rate: 0.43
    source: *smacv2
  - label: Blind MAPPO on StarCraft II, published
    env: {name: smac, map: zerg_5_vs_5}
    win_rate: 0.07
    source: *smacv2
  - label: MAPPO, published
    env: {id: Foraging-8x8-2p-2f-coop-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 1.0
    source: &lbf >-
      Papoudakis et al. 2021, as quoted by the replication lbf_bench: the best of 41 evaluations,
      not the last, within 20 million steps for MAPPO and 2 million for QMIX.
  - label: QMIX, published
    env: {id: Foraging-8x8-2p-2f-coop-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 0.96
    source: *lbf
  - label: MAPPO, published
    env: {id: Foraging-2s-8x8-2p-2f-coop-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 0.85
    source: *lbf
  - label: QMIX, published
    env: {id: Foraging-2s-8x8-2p-2f-coop-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 1.0
    source: *lbf
  - label: MAPPO, published
    env: {id: Foraging-10x10-3p-3f-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 0.99
    source: *lbf
  - label: QMIX, published
    env: {id: Foraging-10x10-3p-3f-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 0.84
    source: *lbf
  - label: MAPPO, published
    env: {id: Foraging-2s-10x10-3p-3f-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 0.72
    source: *lbf
  - label: QMIX, published
    env: {id: Foraging-2s-10x10-3p-3f-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 0.9
    source: *lbf
  - label: MAPPO, published
    env: {id: Foraging-15x15-3p-5f-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 0.77
    source: *lbf
  - label: QMIX, published
    env: {id: Foraging-15x15-3p-5f-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 0.09
    source: *lbf
  - label: MAPPO, published
    env: {id: Foraging-15x15-4p-3f-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 0.96
    source: *lbf
  - label: QMIX, published
    env: {id: Foraging-15x15-4p-3f-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 0.15
    source: *lbf
  - label: MAPPO, published
    env: {id: Foraging-15x15-4p-5f-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 0.7
    source: *lbf
  - label: QMIX, published
    env: {id: Foraging-15x15-4p-5f-v3, team_reward: sum, kwargs.old_food_rule: true}
    return_mean: 0.25
    source: *lbf
  - label: MAPPO, published
    env: {id: rware-tiny-2ag-v2, team_reward: sum}
    return_mean: 17
    source: &rware >-
      EPyMARL's feed-forward MAPPO after 20 million steps, read to about 1 from the plots in Mava's
      repository.
  - label: MAPPO, published
    env: {id: rware-tiny-4ag-v2, team_reward: sum}
    return_mean: 42
    source: *rware
  - label: MAPPO, published
    env: {id: rware-small-4ag-v2, team_reward: sum}
    return_mean: 16
    source: *rware
