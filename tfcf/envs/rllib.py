"""A wrapper for environments that were written for RLlib. It does not need Ray."""

from typing import Any

from pettingzoo import ParallelEnv


class FromRllib(ParallelEnv):
    """An RLlib `MultiAgentEnv` whose agents act at once, as a PettingZoo parallel environment."""

    def __init__(self, env: Any) -> None:
        self.env, self.metadata = env, getattr(env, "metadata", {})
        listed = getattr(env, "possible_agents", None) or getattr(env, "agents", None)
        self.possible_agents = list(listed or sorted(env.get_agent_ids(), key=str))

    def observation_space(self, agent: Any) -> Any:
        return self._space("observation", agent)

    def action_space(self, agent: Any) -> Any:
        return self._space("action", agent)

    def reset(self, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        observations, infos = self.env.reset(seed=seed, options=options)
        self.agents = list(observations)
        return observations, infos

    def step(self, actions: Any) -> Any:
        observations, _, terminations, truncations, _ = outcome = self.env.step(actions)
        done = {key for flags in (terminations, truncations) for key in flags if flags[key]}
        if "__all__" not in done and (waiting := set(actions) - set(observations) - done):
            raise ValueError(f"{waiting} must wait for a turn, but a team here acts at once.")
        self.agents = [] if "__all__" in done else [a for a in observations if a not in done]
        return outcome

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _space(self, kind: str, agent: Any) -> Any:
        """RLlib has a dict of spaces, a Dict space by agent, or one space for every agent."""
        found = getattr(self.env, f"{kind}_spaces", None) or getattr(self.env, f"{kind}_space")
        return found[agent] if hasattr(found, "keys") and agent in list(found.keys()) else found
