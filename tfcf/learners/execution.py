"""What a trained team needs in order to act. A score is comparable only with that in mind."""

from tfcf.learners.base import ActorPolicy, Learner

_NOTES = {
    "centralized": (
        "This team executes centrally: an agent's choice needs its team-mates' choices in the "
        "same step."
    ),
    "communication": "This team's agents exchange messages at every step.",
}


def execution(learner: Learner) -> str:
    """`decentralized`, `communication`, `centralized`, or `custom` for a user's own policy."""
    if learner.team_policy.acts_in_turn:
        return "centralized"
    if not isinstance(learner.team_policy, ActorPolicy):
        return "custom"
    talks = learner.config.network.communication != "none" and learner.spec.num_agents > 1
    return "communication" if talks else "decentralized"


def execution_note(learner: Learner) -> str:
    """A sentence for a team whose agents cannot act apart, or else an empty one."""
    return _NOTES.get(execution(learner), "")
