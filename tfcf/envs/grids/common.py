"""What both packages do alike: one reward an agent, no state, no masks, and no truncation."""

import tensorflow as tf

from tfcf.envs.task import Outcome, View
from tfcf.spec import AgentSpec, EnvSpec


def team_spec(agents: int, features: int, actions: int, limit: int, note: str) -> EnvSpec:
    """The spec that tfcf gives the package itself, so that a trained team fits both."""
    members = tuple(AgentSpec(f"agent_{i}", features, (actions,)) for i in range(agents))
    return EnvSpec(members, agents * features, episode_limit=limit, note=note)


def team_view(spec: EnvSpec, observations: tf.Tensor) -> View:
    """Observations [B, N, O] -> a view whose state is all of them, joined."""
    team = observations.shape[:2]
    state = tf.reshape(observations, [team[0], spec.state_size])
    legal = tf.ones([*team, spec.num_actions], tf.bool)
    return View(observations, state, legal, tf.ones(team, tf.bool))


def team_outcome(rewards: tf.Tensor, over: tf.Tensor) -> Outcome:
    """The packages report their time limit as a true end, and published scores rest on that."""
    return Outcome(rewards, terminated=over, truncated=tf.zeros_like(over))
