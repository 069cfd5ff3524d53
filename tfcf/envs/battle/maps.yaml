# Armies, spawn points and step limits of SMAC (Samvelyan et al., 2019).
3m:
  limit: 60
  terrain: band
  allies: [{at: [9, 16], units: {marine: 3}}]
  enemies: [{at: [23, 16], units: {marine: 3}}]
  attack_point: [9, 16]
8m:
  limit: 120
  terrain: band
  allies: [{at: [9, 16], units: {marine: 8}}]
  enemies: [{at: [23, 16], units: {marine: 8}}]
  attack_point: [9, 16]
25m:
  limit: 150
  terrain: band
  allies: [{at: [9, 16], units: {marine: 25}}]
  enemies: [{at: [23, 16], units: {marine: 25}}]
  attack_point: [9, 16]
5m_vs_6m:
  limit: 70
  terrain: band
  allies: [{at: [9, 16], units: {marine: 5}}]
  enemies: [{at: [23, 16], units: {marine: 6}}]
  attack_point: [9, 16]
8m_vs_9m:
  limit: 120
  terrain: band
  allies: [{at: [9, 16], units: {marine: 8}}]
  enemies: [{at: [23, 16], units: {marine: 9}}]
  attack_point: [9, 16]
10m_vs_11m:
  limit: 150
  terrain: band
  allies: [{at: [9, 16], units: {marine: 10}}]
  enemies: [{at: [23, 16], units: {marine: 11}}]
  attack_point: [9, 16]
27m_vs_30m:
  limit: 180
  terrain: band
  allies: [{at: [9, 16], units: {marine: 27}}]
  enemies: [{at: [23, 16], units: {marine: 30}}]
  attack_point: [9, 16]
2s3z:
  limit: 120
  terrain: band
  allies: [{at: [9, 16], units: {stalker: 2, zealot: 3}}]
  enemies: [{at: [23, 16], units: {stalker: 2, zealot: 3}}]
  attack_point: [9, 16]
  enemy_type_order: [zealot, stalker]
3s5z:
  limit: 150
  terrain: band
  allies: [{at: [9, 16], units: {stalker: 3, zealot: 5}}]
  enemies: [{at: [23, 16], units: {stalker: 3, zealot: 5}}]
  attack_point: [9, 16]
  enemy_type_order: [zealot, stalker]
3s5z_vs_3s6z:
  limit: 170
  terrain: band
  allies: [{at: [9, 16], units: {stalker: 3, zealot: 5}}]
  enemies: [{at: [23, 16], units: {stalker: 3, zealot: 6}}]
  attack_point: [9, 16]
  enemy_type_order: [zealot, stalker]
1c3s5z:
  limit: 180
  terrain: band
  allies: [{at: [9, 16], units: {colossus: 1, stalker: 3, zealot: 5}}]
  enemies: [{at: [23, 16], units: {colossus: 1, stalker: 3, zealot: 5}}]
  attack_point: [9, 16]
3s_vs_3z:
  limit: 150
  terrain: square
  allies: [{at: [9, 16], units: {stalker: 3}}]
  enemies: [{at: [23, 16], units: {zealot: 3}}]
  attack_point: [9, 16]
3s_vs_4z:
  limit: 200
  terrain: square
  allies: [{at: [9, 16], units: {stalker: 3}}]
  enemies: [{at: [23, 16], units: {zealot: 4}}]
  attack_point: [9, 16]
3s_vs_5z:
  limit: 250
  terrain: square
  allies: [{at: [9, 16], units: {stalker: 3}}]
  enemies: [{at: [23, 16], units: {zealot: 5}}]
  attack_point: [9, 16]
2m_vs_1z:
  limit: 150
  terrain: square
  allies: [{at: [13, 12], units: {marine: 1}}, {at: [19, 12], units: {marine: 1}}]
  enemies: [{at: [16, 19], units: {zealot: 1}}]
  attack_point: [16, 12]
2s_vs_1sc:
  limit: 300
  terrain: pentagon
  allies: [{at: [11.12, 10.34], units: {stalker: 1}}, {at: [16.98, 10.37], units: {stalker: 1}}]
  enemies: [{at: [13.92, 20.04], units: {spine_crawler: 1}}]
  attack_point: [13.92, 20.04]
MMM:
  limit: 150
  terrain: band
  allies: [{at: [9, 16], units: {medivac: 1, marine: 7, marauder: 2}}]
  enemies: [{at: [23, 16], units: {medivac: 1, marine: 7, marauder: 2}}]
  attack_point: [9, 16]
MMM2:
  limit: 180
  terrain: band
  allies: [{at: [9, 16], units: {medivac: 1, marine: 7, marauder: 2}}]
  enemies: [{at: [23, 16], units: {medivac: 1, marine: 8, marauder: 3}}]
  attack_point: [9, 16]
6h_vs_8z:
  limit: 150
  terrain: square
  allies: [{at: [14.6, 9.49], units: {hydralisk: 6}}]
  enemies: [{at: [14.41, 16.76], units: {zealot: 8}}]
  attack_point: [14.6, 9.49]
corridor:
  limit: 400
  terrain: corridor
  allies: [{at: [19.04, 19.12], units: {zealot: 6}}]
  enemies: [{at: [27.91, 28.24], units: {zergling: 24}}]
  attack_point: [4.47, 4.33]
so_many_baneling:
  limit: 100
  terrain: diagonal
  allies: [{at: [11.47, 12.02], units: {zealot: 7}}]
  enemies: [{at: [27.91, 28.24], units: {baneling: 32}}]
  attack_point: [4.47, 4.33]
2c_vs_64zg:
  limit: 400
  terrain: ravine
  allies: [{at: [16, 16], units: {colossus: 2}}]
  enemies: [{at: [16, 9], units: {zergling: 64}}]
  attack_point: [16, 16]
bane_vs_bane:
  limit: 200
  terrain: octagon
  allies: [{at: [16, 11], units: {zergling: 20}}, {at: [16, 8], units: {baneling: 4}}]
  enemies: [{at: [16, 24], units: {baneling: 4}}, {at: [16, 21], units: {zergling: 20}}]
  attack_point: [16, 8]
