"""The layout of a battle's vectors, whichever backend plays it."""

from typing import NamedTuple

from tfcf.config.schema import EnvConfig
from tfcf.config.validation import validate
from tfcf.envs.battle.layout import Layout
from tfcf.envs.battle.maps import BattleMap, load_map, map_names
from tfcf.envs.battle.options import SMACV2_BENCHMARK, BattleOptions
from tfcf.envs.battle.scenarios import SCENARIOS
from tfcf.spec import EnvSpec


class KnownBattle(NamedTuple):
    map: BattleMap
    options: BattleOptions
    layout: Layout


def known_battle(env: EnvConfig, spec: EnvSpec) -> KnownBattle | None:
    """None for a map or a flag that only the game has."""
    shipped = env.map.lower() in {name.lower() for name in (*map_names(), *SCENARIOS)}
    if not (shipped or env.backend == "builtin"):
        return None
    battle_map = load_map(env.map)
    if env.backend == "smacv2" and not battle_map.pool:
        return None
    flags = {
        key: value
        for key, value in env.kwargs.items()
        if key in BattleOptions.model_fields and key.startswith(("obs_", "state_", "move_"))
    }
    defaults = SMACV2_BENCHMARK if battle_map.pool else {}
    options = validate(BattleOptions, defaults | flags, "env.kwargs")
    layout = Layout(battle_map, options)
    sizes = (layout.observation_size, layout.state_size, layout.num_actions)
    if sizes != (spec.observation_size, spec.state_size, spec.num_actions):
        return None
    return KnownBattle(battle_map, options, layout)
