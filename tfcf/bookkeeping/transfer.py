"""`train.init_from`: starts a learner from another run's weights."""

from tfcf.bookkeeping import checkpoints
from tfcf.config.schema import NetworkConfig
from tfcf.errors import UsageError
from tfcf.learners.base import Learner
from tfcf.learners.variables import TARGET_PREFIX

_SCALER = "input_scaler"


def take_weights(learner: Learner, checkpoint: checkpoints.Checkpoint, source: str) -> str:
    """The actor must fit. So that the state or the learner may differ, the rest need not.

    Gives a line that says what was taken.
    """
    stored = checkpoints.under("learner/", checkpoint.arrays)
    named = learner.inventory.named
    parts = [p for p in dict.fromkeys(k.split("/")[0] for k in named) if p != _SCALER]
    parts = [part for part in parts if not part.startswith(TARGET_PREFIX)]

    def fits(part: str) -> bool:
        here, there = (checkpoints.under(f"{part}/", each) for each in (named, stored))
        return {k: tuple(v.shape) for k, v in here.items()} == {
            k: v.shape for k, v in there.items()
        }

    fresh = [part for part in parts if not fits(part)]
    scales_alike = (f"{_SCALER}/0" in named) == (f"{_SCALER}/0" in stored)
    if "actor" in fresh or (fresh and "actor" not in parts) or not scales_alike:
        raise UsageError(f"train.init_from: {source} does not fit. {_advice(learner, checkpoint)}")
    for name, variable in named.items():
        # The scaler's statistics of the observations carry over even if those of the state cannot.
        alike = name in stored and stored[name].shape == tuple(variable.shape)
        if alike and name.split("/")[0] not in fresh:
            variable.assign(stored[name])
    for target, online in learner.inventory.target_pairs:
        target.assign(online)
    afresh = f", but {', '.join(fresh)} afresh: that run has none that fits" if fresh else ""
    return f"Starting from the weights of {source}{afresh}."


def _advice(learner: Learner, checkpoint: checkpoints.Checkpoint) -> str:
    before, now = checkpoint.header["config"], learner.config.model_dump(mode="json")
    shaping = [key for key in now["network"] if key not in ("critic", "critic_hidden", "precision")]
    keys = [("learner", "sharing"), *(("network", key) for key in shaping)]
    # A key that is newer than the checkpoint had, in effect, its default.
    before = before | {"network": NetworkConfig().model_dump(mode="json") | before["network"]}
    changed = [
        f"{section}.{key}: {before[section][key]}"
        for section, key in keys
        if before[section].get(key, now[section][key]) != now[section][key]
    ]
    if changed:
        return f"It was trained with {', '.join(changed)}. Set the same here."
    return (
        f"Its actor, from {before['learner']['name']}, has other shapes. The agents must have the "
        "same observations and actions, and the learners the same outputs."
    )
