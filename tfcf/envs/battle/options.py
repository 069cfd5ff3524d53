"""The `env.kwargs` of a built-in battle. All but `scoring` are those of SMAC or SMACv2."""

from typing import Annotated, Any, Literal

from pydantic import Field

from tfcf.config.section import Positive, Section, Share
from tfcf.config.validation import validate
from tfcf.errors import UsageError

_GAME_ONLY = {
    *("continuing_episode", "debug", "difficulty", "game_version", "heuristic_ai"),
    *("heuristic_rest", "replay_dir", "replay_prefix", "window_size_x", "window_size_y"),
    *("capability_config", "conic_fov", "fully_observable", "num_fov_actions", "obs_starcraft"),
}
_SMACV2_ONLY = {
    *("action_mask", "min_attack_range", "obs_own_pos", "prob_obs_enemy", "use_unit_ranges"),
}
SMACV2_BENCHMARK = {"obs_own_pos": True, "use_unit_ranges": True}
"""Where the benchmark's configs differ from the defaults."""


class BattleOptions(Section):
    step_mul: Annotated[int, Field(ge=1, le=1000)] = 8
    move_amount: Annotated[float, Field(gt=0, le=1000)] = 2

    obs_all_health: bool = True
    obs_own_health: bool = True
    obs_last_action: bool = False
    obs_pathing_grid: bool = False
    obs_terrain_height: bool = False
    obs_timestep_number: bool = False
    obs_instead_of_state: bool = False
    state_last_action: bool = True
    state_timestep_number: bool = False

    obs_own_pos: bool = False
    use_unit_ranges: bool = False
    min_attack_range: Annotated[float, Field(ge=0, le=1000)] = 2
    prob_obs_enemy: Share = 1
    action_mask: bool = True

    scoring: Literal["smac", "smacv2", "smaclite"] = "smac"
    reward_sparse: bool = False
    reward_only_positive: bool = True
    reward_death_value: float = 10
    reward_win: float = 200
    reward_defeat: float = 0
    reward_negative_scale: float = 0.5
    reward_scale: bool = True
    reward_scale_rate: Positive = 20


def battle_options(kwargs: dict[str, Any], is_scenario: bool = False) -> BattleOptions:
    if game_only := sorted(_GAME_ONLY & kwargs.keys()):
        raise UsageError(
            f"env.kwargs: {', '.join(game_only)}: only StarCraft II has this, and the builtin "
            "backend does not. Leave it out, or set env.backend to starcraft2."
        )
    for name, key in (("map_name", "env.map (parallel_env: map)"), ("seed", "the run's seed")):
        if name in kwargs:
            raise UsageError(f"env.kwargs: {name}: set {key} instead.")
    if is_scenario:
        kwargs = SMACV2_BENCHMARK | {"scoring": "smacv2"} | kwargs
    elif smacv2_only := sorted(_SMACV2_ONLY & kwargs.keys()):
        raise UsageError(
            f"env.kwargs: {', '.join(smacv2_only)}: only SMACv2's scenarios have this, such as "
            "env.map protoss_5_vs_5."
        )
    return validate(BattleOptions, kwargs, "env.kwargs")
