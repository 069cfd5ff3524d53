# Three marines and a sniper hold a gap against zerglings.
#
#   python -m tfcf.run --config coma_smac --set env.map=examples/custom_map.yaml
limit: 80
unit_types:
  sniper: {health: 60, damage: 20, cooldown: 1.5, range: 6, speed: 2.8, radius: 0.45, tag: light}
allies:
  - {at: [5, 5], units: {sniper: 1, marine: 3}}
enemies:
  - {at: [20, 5], units: {zergling: 7}}
terrain: |
  ########################
  #.........####.........#
  #.........####.........#
  #..........##..........#
  #......................#
  #......................#
  #..........##..........#
  #.........####.........#
  #.........####.........#
  ########################
