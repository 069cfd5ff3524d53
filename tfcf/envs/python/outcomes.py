"""Reads what `reset` and `step` return, in the forms that environments really give it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfcf.envs.python.features import FormatError

# RLlib's key for an end that holds for every agent.
ALL = "__all__"
OLD_GYM_ADVICE = (
    "If it was written for the old Gym, wrap it in shimmy.GymV21CompatibilityV0(env=...), or in "
    "GymV26CompatibilityV0 for Gym 0.26"
)


def unpack(outcome: Any, method: str, count: int) -> Any:
    """Checks that `reset` or `step` returned as many values as today's APIs ask for."""
    if not isinstance(outcome, tuple | list) or len(outcome) != count:
        wanted = "observations, " + "rewards, terminations, truncations, " * (count == 5) + "infos"
        raise FormatError(
            f"{method}() must return ({wanted}), but gave {outcome!r:.80}. {OLD_GYM_ADVICE}"
        )
    return outcome


def by_agent(values: Any, what: str, *orders: Sequence[Any]) -> Mapping[Any, Any]:
    """A dict as it is, or a list matched with the first list of agents that is as long."""
    if isinstance(values, Mapping):
        return values
    if isinstance(values, tuple | list | np.ndarray):
        for agents in orders:
            if len(agents) == len(values):
                return dict(zip(agents, values, strict=True))
    raise FormatError(f"{what} must have an entry for each agent, but is {values!r:.60}")


def flagged(flags: Any, what: str, *orders: Sequence[Any]) -> set[Any]:
    """The agents whose end flag is true, and `ALL` if the team's is.

    The flags are a dict, a list in one of the `orders`, or one bool.
    """
    if type(flags) is bool:
        return {ALL} if flags else set()
    if not isinstance(flags, Mapping):
        array = np.asarray(flags).ravel()
        if array.dtype.kind not in "biuf":
            raise FormatError(f"{what} is {flags!r:.60}, not bools")
        if array.size == 1 and all(len(agents) != 1 for agents in orders):
            return {ALL} if array[0] else set()
        flags = by_agent(array, what, *orders)
    return {agent for agent, flag in flags.items() if flag}
