"""Finds the keys that a config sets, and that have no effect on its learner and environment."""

from typing import Any

from tfcf.config.defaults import job_defaults
from tfcf.config.learners import BUILT_IN
from tfcf.learners import IQL, ISAC, ActorCritic
from tfcf.learners.base import Learner

# The trainer reads these for every learner.
_ALWAYS_USED = (
    "learner.optimizer",
    "learner.max_grad_norm",
    "learner.lr_decay_steps",
    "learner.epsilon_end",
    "network.blind",
    "replay.counterfactual",
)


def idle_keys(learner: Learner) -> list[str]:
    """A sentence for each. A run's config.yaml lists every key, so one at its default is let be."""
    config, sentences = learner.config, []
    overruled, for_trainer = _overruled(learner), _used_by_trainer(learner)
    for key, value in _changed(learner).items():
        section, name = key.split(".")
        if key in overruled:
            reason: str | None = overruled[key]
        elif key in _ALWAYS_USED or (type(getattr(config, section)), name) in learner._keys_read:
            continue
        elif key in for_trainer:
            reason = for_trainer[key]
        else:
            reason = _why_unread(learner, section, name)
        if reason:
            sentences.append(f"{key}: {value} has no effect, because {reason}.")
    return sentences


def has_own_phases(learner: Learner) -> bool:
    """Then a later update may read keys, and call methods, that the first one does not."""
    return type(learner).update_phases is not Learner.update_phases


def _changed(learner: Learner) -> dict[str, Any]:
    config = learner.config
    of_job, changed = job_defaults(config.env, type(config.learner)), {}
    for section in ("env", "learner", "network", "replay", "eval"):
        values = getattr(config, section)
        for name, value in values:
            key, default = f"{section}.{name}", type(values).model_fields[name].default
            if value not in (default, of_job.get(key, default)):
                changed[key] = value
    return changed


def _why_unread(learner: Learner, section: str, name: str) -> str | None:
    """For a key that the learner did not read when it was built and tried on a blank batch."""
    own = learner.config.learner.name
    if section == "replay":
        return None if learner.off_policy else f"{own} is on-policy and has no replay buffer"
    # A user's own key may be for a callback, or for batches with extras.
    is_ours = any(name in settings.model_fields for settings in BUILT_IN.values())
    is_certain = name == "critic_lr" or (is_ours and not has_own_phases(learner))
    if section == "network" or (section == "learner" and is_certain):
        return f"{own} does not use it with these settings and this environment"
    return None


def _used_by_trainer(learner: Learner) -> dict[str, str | None]:
    """Keys that the trainer reads in some runs: None if it does in this one, or else why not."""
    settings, replay = learner.config.learner, learner.config.replay
    rows = [
        ("learner.lr_end_factor", settings.lr_decay_steps, "learner.lr_decay_steps is 0"),
        (
            "learner.epsilon_steps",
            settings.epsilon_start != settings.epsilon_end,
            "learner.epsilon_start equals learner.epsilon_end",
        ),
        *(
            (key, learner.inventory.target_pairs, f"{settings.name} has no target network")
            for key in ("learner.target_every", "learner.target_rate")
        ),
    ]
    if learner.off_policy:
        rows += [
            ("replay.priority_correction", replay.priority, "replay.priority is 0"),
            ("replay.first_priority", replay.priority, "replay.priority is 0"),
            ("replay.reset_share", replay.reset_every, "replay.reset_every is 0"),
            ("replay.burn_in", learner.hidden_state_size, "the agents have no hidden state"),
        ]
    return {key: None if is_used else reason for key, is_used, reason in rows}


def _overruled(learner: Learner) -> dict[str, str]:
    """Keys that are read, but that change nothing in this run, and why."""
    env, network, spec = learner.config.env, learner.config.network, learner.spec
    rows = [
        (
            spec.num_agents == 1,
            ("env.team_reward", "learner.reward", "learner.sharing", "learner.joint_ratio"),
            "the team has one agent",
        ),
        (spec.num_agents == 1, ("network.communication",), "the team has one agent"),
        (
            all(len(group) == 1 for group in learner.groups),
            ("network.agent_id",),
            "no agents share a network",
        ),
        (
            isinstance(learner, IQL) and getattr(learner.settings, "n_step", None),
            ("learner.td_lambda",),
            "learner.n_step takes its place",
        ),
        (
            isinstance(learner, ActorCritic | ISAC) and spec.action_kind == "continuous",
            ("learner.epsilon_start", "learner.epsilon_end", "learner.epsilon_steps"),
            "this learner draws only discrete choices at random",
        ),
        (env.is_tensor_task, ("eval.reuse_envs",), "a tensor task is not stepped in Python"),
        (not env.team, ("env.opponents",), "no env.team is picked, so every agent learns"),
        (network.blind, ("network.encoder", "network.entities"), "network.blind is set"),
        (network.critic, ("network.critic_hidden",), "network.critic replaces those layers"),
    ]
    return {key: reason for applies, keys, reason in rows if applies for key in keys}
