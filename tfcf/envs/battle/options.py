"""The `env.kwargs` of a built-in battle. All but `scoring` are those of SMAC's `StarCraft2Env`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from tfcf.config.section import Positive, Section
from tfcf.config.validation import validate
from tfcf.errors import UsageError

_GAME_ONLY = {
    *("continuing_episode", "debug", "difficulty", "game_version", "heuristic_ai"),
    *("heuristic_rest", "replay_dir", "replay_prefix", "window_size_x", "window_size_y"),
}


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

    scoring: Literal["smac", "smaclite"] = "smac"
    reward_sparse: bool = False
    reward_only_positive: bool = True
    reward_death_value: float = 10
    reward_win: float = 200
    reward_defeat: float = 0
    reward_negative_scale: float = 0.5
    reward_scale: bool = True
    reward_scale_rate: Positive = 20


def battle_options(kwargs: dict[str, Any]) -> BattleOptions:
    if game_only := sorted(_GAME_ONLY & kwargs.keys()):
        raise UsageError(
            f"env.kwargs: {', '.join(game_only)}: only StarCraft II has this, and the builtin "
            "backend does not. Leave it out, or set env.backend to starcraft2."
        )
    for name, key in (("map_name", "env.map (parallel_env: map)"), ("seed", "the run's seed")):
        if name in kwargs:
            raise UsageError(f"env.kwargs: {name}: set {key} instead.")
    return validate(BattleOptions, kwargs, "env.kwargs")
