"""A shorter way through mpe2, the most used benchmark, with the same results.

PettingZoo's parallel wrapper computes each observation twice a step, and mpe2's `state()` computes
them all a third time. Equal values at one reset would prove nothing, so the short way is taken only
when the code that runs is known: mpe2's own, under PettingZoo's stock wrappers.
"""

from typing import Any

import numpy as np
from pettingzoo.utils import conversions, wrappers

_STOCK_WRAPPERS = (
    conversions.aec_to_parallel_wrapper,
    wrappers.OrderEnforcingWrapper,
    wrappers.AssertOutOfBoundsWrapper,
    wrappers.ClipOutOfBoundsWrapper,
)
_METHODS = ("step", "observe", "state")


class BareMpe:
    """PettingZoo's parallel API on an unwrapped mpe2 environment."""

    def __init__(self, env: Any) -> None:
        self.unwrapped, self.metadata = env, env.metadata
        self.possible_agents = self.agents = list(env.possible_agents)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.state, self.render, self.close = env.state, env.render, env.close

    def reset(self, seed: int | None = None) -> tuple[dict[str, Any], dict[str, Any]]:
        self.unwrapped.reset(seed=seed)
        return self._observe(), self.unwrapped.infos

    def step(self, actions: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        env = self.unwrapped
        # The world moves, pays and ends for all agents at once, on the last one's turn.
        for agent in self.agents:
            env.step(actions[agent])
        return self._observe(), env.rewards, env.terminations, env.truncations, env.infos

    def state_joins_observations(self) -> bool:
        return np.array_equal(self.state(), np.concatenate(list(self._observe().values())))

    def _observe(self) -> dict[str, np.ndarray]:
        return {agent: self.unwrapped.observe(agent) for agent in self.agents}


def unwrap_mpe(env: Any) -> Any:
    """`BareMpe` if `env` is a stock mpe2 environment, and otherwise `env` itself."""
    inner = env
    while type(inner) in _STOCK_WRAPPERS and vars(inner).keys().isdisjoint((*_METHODS, "reset")):
        inner = vars(inner)["aec_env" if "aec_env" in vars(inner) else "env"]
    homes = {getattr(getattr(inner, name, None), "__module__", None) for name in _METHODS}
    return BareMpe(inner) if homes == {"mpe2._mpe_utils.simple_env"} else env
