# Figures as SMAClite (github.com/uoe-agents/smaclite) models the units. It has no
# hydralisk: that body is from SMAC's map file and that weapon from JaxMARL's SMAX.
marine:
  {health: 45, damage: 6, cooldown: 0.61, range: 5, speed: 3.15, radius: 0.375, tag: light,
   hits_air: true}
marauder:
  {health: 125, armour: 1, damage: 10, bonus: {armoured: 10}, cooldown: 1.07, range: 6,
   speed: 3.15, radius: 0.5625, tag: armoured}
medivac:
  {health: 150, armour: 1, heals: 9, range: 4, speed: 3.5, radius: 0.75, tag: armoured,
   flies: true}
stalker:
  {health: 80, shield: 80, armour: 1, damage: 13, bonus: {armoured: 5}, cooldown: 1.34, range: 6,
   speed: 4.13, radius: 0.625, tag: armoured, hits_air: true}
zealot:
  {health: 100, shield: 50, armour: 1, damage: 8, hits: 2, cooldown: 0.86, range: 0.1,
   speed: 3.15, radius: 0.5, tag: light}
colossus:
  {health: 200, shield: 150, armour: 1, damage: 10, bonus: {light: 5}, hits: 2, cooldown: 1.07,
   range: 7, beam: [2.8, 0.3], speed: 3.15, radius: 1.0, tag: armoured}
zergling:
  {health: 35, regeneration: 0.38, damage: 5, cooldown: 0.497, range: 0.1, speed: 4.13,
   radius: 0.375, tag: light}
baneling:
  {health: 30, regeneration: 0.38, damage: 80, cooldown: 1, range: 0.25, blast: 2.2, speed: 3.15,
   radius: 0.375}
hydralisk:
  {health: 80, regeneration: 0.38, damage: 12, cooldown: 0.59, range: 5, speed: 3.15,
   radius: 0.625, tag: light, hits_air: true}
spine_crawler:
  {health: 300, regeneration: 0.38, armour: 2, damage: 25, bonus: {armoured: 5}, cooldown: 1.32,
   range: 7, scan: 10, speed: 0, radius: 0.5, tag: armoured}
