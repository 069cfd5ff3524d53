"""Tells which API an environment has, and refuses the nearby ones by name."""

import inspect
from typing import Any

import gymnasium
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils.conversions import aec_to_parallel

from tfcf.envs.python.gym_team import GymTeam
from tfcf.envs.python.mpe import BareMpe, unwrap_mpe
from tfcf.envs.python.outcomes import OLD_GYM_ADVICE
from tfcf.envs.python.zoo_team import ZooTeam
from tfcf.errors import UsageError

_PARALLEL_METHODS = ("reset", "step", "observation_space", "action_space")
_REWRITE = "Wrap it in a subclass of pettingzoo.ParallelEnv"
# By a method that only that API has.
_OTHER_APIS = {
    "get_env_info": f"PyMARL's MultiAgentEnv. {_REWRITE}, or for SMAC set env.name to smac",
    "observation_spec": "dm_env's API. Wrap it in one of the package shimmy's DeepMind wrappers",
    "step_env": f"JaxMARL's API. {_REWRITE}, or write it as a tensor task",
    "step_wait": "a vector environment's API. Give one of the environments inside it",
}


def as_parallel(env: Any, source: str, dict_teams: bool = True) -> tuple[Any, str]:
    """The environment with PettingZoo's parallel API, and a note on how it was read."""
    if isinstance(env, AECEnv):
        if not getattr(env, "metadata", {}).get("is_parallelizable"):
            raise UsageError(
                f"{source} makes a turn-based (AEC) environment, and a team here acts at once. "
                "If its world changes only after every agent has had its turn, set "
                "metadata['is_parallelizable'] = True and it will be converted."
            )
        note = "turn-based (AEC) environment, converted: a step is one round"
        return ZooTeam(aec_to_parallel(env)), note
    lacks = [name for name in _PARALLEL_METHODS if not callable(getattr(env, name, None))]
    if lacks and not _is_gymnasium(env):
        raise UsageError(f"{source} gave {_what_it_is(env, lacks)}.")
    if not _takes_seed(env.reset):
        raise UsageError(
            f"{source} gave an environment whose reset() takes no seed. {OLD_GYM_ADVICE}."
        )
    if lacks:
        team = GymTeam(env, dict_teams)
        return team, team.note
    env = unwrap_mpe(env)
    return env if isinstance(env, BareMpe) else ZooTeam(env), ""


def _is_gymnasium(env: Any) -> bool:
    return isinstance(env, gymnasium.Env) and not _is_rllib(env)


def _is_rllib(env: Any) -> bool:
    """Its class is one of Gymnasium's, and may come without a space for the whole team."""
    inner = getattr(env, "unwrapped", env)
    if any(kind.__module__.startswith("ray.rllib") for kind in type(inner).__mro__):
        return True
    by_agent = hasattr(inner, "observation_spaces") and not getattr(env, "observation_space", None)
    return isinstance(inner, gymnasium.Env) and (by_agent or hasattr(inner, "get_agent_ids"))


def _what_it_is(env: Any, lacks: list[str]) -> str:
    if _is_rllib(env):
        return (
            "an environment with the API of RLlib's MultiAgentEnv. Wrap it in "
            "tfcf.envs.rllib.FromRllib(env)"
        )
    if isinstance(env, gymnasium.vector.VectorEnv):
        return f"an environment with {_OTHER_APIS['step_wait']}"
    for method, api in _OTHER_APIS.items():
        if hasattr(env, method):
            return f"an environment with {api}"
    if "reset" in lacks or "step" in lacks:
        return f"{env!r:.60}, which is neither a PettingZoo nor a Gymnasium environment"
    if isinstance(env, ParallelEnv) or hasattr(env, "possible_agents"):
        methods = " and ".join(f"{name}(agent)" for name in lacks)
        return f"a PettingZoo environment that lacks {methods}: it needs methods, not attributes"
    return f"an environment that is no subclass of gymnasium.Env. {OLD_GYM_ADVICE}"


def _takes_seed(reset: Any) -> bool:
    try:
        inspect.signature(reset).bind_partial(seed=0)
    except TypeError:
        return False
    except ValueError:  # A method written in C has no signature to look at.
        pass
    return True
