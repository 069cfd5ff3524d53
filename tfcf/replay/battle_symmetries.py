"""The symmetries of a SMAC map, from the layout of its vectors alone, so for any backend."""

import numpy as np

from tfcf.config.schema import EnvConfig
from tfcf.envs.battle.layout import FIRST_MOVE, FIRST_TARGET, MOVES, SURROUNDINGS, Block, Layout
from tfcf.envs.battle.maps import BattleMap, load_map, map_names
from tfcf.envs.battle.options import BattleOptions
from tfcf.replay.relabeling import Symmetry
from tfcf.replay.spread_symmetries import mates_order, swaps
from tfcf.spec import EnvSpec


def battle_symmetries(env: EnvConfig, spec: EnvSpec) -> dict[str, list[Symmetry]]:
    """None for a layout that is not known: SMACv2's, or that of a map that only the game has."""
    shipped = env.map.lower() in {name.lower() for name in map_names()}
    if env.backend == "smacv2" or not (shipped or env.backend == "builtin"):
        return {}
    battle_map = load_map(env.map)
    known = {key: value for key, value in env.kwargs.items() if key in BattleOptions.model_fields}
    options = BattleOptions(**known)
    layout = Layout(battle_map, options)
    sizes = (layout.observation_size, layout.state_size, layout.num_actions)
    if sizes != (spec.observation_size, spec.state_size, spec.num_actions):
        return {}
    allies, enemies = np.arange(len(layout.ally_types)), np.arange(len(layout.enemy_types))
    # The pathing grid is sampled from a unit's cell, which mirrors only under whole offsets.
    samples = options.obs_pathing_grid or options.obs_terrain_height
    axes = [] if samples and options.move_amount % 1 else _mirror_axes(battle_map)
    # A healer's actions name the allies up to the last patient, so healers keep their places.
    kinds = [i if i in layout.healers else kind for i, kind in enumerate(layout.ally_types)]
    return {
        "enemies": [_symmetry(layout, allies, order) for order in swaps(layout.enemy_types)],
        "allies": [_symmetry(layout, order, enemies) for order in swaps(kinds)],
        "mirror": [_symmetry(layout, allies, enemies, axis) for axis in axes],
    }


def _mirror_axes(battle_map: BattleMap) -> list[int]:
    """Those, of x and y, along which the terrain and the enemy's goal are their own images."""
    walkable = battle_map.walkable.T
    return [
        axis
        for axis in (0, 1)
        if np.array_equal(walkable, np.flip(walkable, axis))
        and 2 * battle_map.attack_point[axis] == walkable.shape[axis]
    ]


def _symmetry(
    layout: Layout, allies: np.ndarray, enemies: np.ndarray, axis: int | None = None
) -> Symmetry:
    """Unit `allies[i]` becomes ally i, `enemies[j]` enemy j, and the `axis` is reversed."""
    flip = np.where(np.arange(2) == axis, -1, 1)
    negated = () if axis is None else ("xy"[axis], "d" + "xy"[axis])
    moves, around = (
        np.array([offsets.index(tuple(flip * offset)) for offset in offsets])
        for offsets in (list(MOVES.values()), list(SURROUNDINGS))
    )
    # For each ally: the old action that each new one stands for.
    actions = np.tile(np.arange(layout.num_actions), (len(allies), 1))
    actions[:, FIRST_MOVE:FIRST_TARGET] = FIRST_MOVE + moves
    for agent, row in enumerate(actions):
        targets = (allies if agent in layout.healers else enemies)[: len(row) - FIRST_TARGET]
        row[FIRST_TARGET : FIRST_TARGET + len(targets)] = FIRST_TARGET + targets

    def move_block(vector: np.ndarray, block: Block, order: np.ndarray, who: np.ndarray) -> None:
        """Reorders the rows, where row r then shows ally `who[r]`, if it shows last actions."""
        rows = vector[block.indices()][order]
        moved = rows.copy()
        for column, feature in enumerate(block.features):
            kind, _, number = feature.partition("_")
            if feature in negated:
                moved[:, column] *= -1
            elif feature in MOVES:
                moved[:, column] = rows[:, moves[column]]
            elif kind in ("pathing", "height"):
                moved[:, column] = rows[:, column - int(number) + around[int(number)]]
            elif kind == "action":
                sources = column - int(number) + actions[who, int(number)]
                moved[:, column] = rows[np.arange(len(rows)), sources]
        vector[block.indices()] = moved

    def observations(rows: np.ndarray) -> np.ndarray:
        blocks, everyone = layout.observation, np.arange(len(allies))
        for agent, vector in enumerate(rows):
            mates = np.delete(everyone, agent)
            move_block(vector, blocks["move"], np.arange(1), mates)
            move_block(vector, blocks["enemies"], enemies, mates)
            move_block(vector, blocks["allies"], mates_order(allies, agent), mates)
        return rows

    def state(vector: np.ndarray) -> np.ndarray:
        if not layout.state:
            return observations(vector.reshape(len(allies), -1)[allies]).ravel()
        for name, order in (("allies", allies), ("enemies", enemies), ("last_actions", allies)):
            move_block(vector, layout.state[name], order, np.arange(len(allies)))
        return vector

    return Symmetry(
        observations, state, lambda table: np.take_along_axis(table, actions, 1), allies.tolist()
    )
