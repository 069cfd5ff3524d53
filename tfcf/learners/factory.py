"""From a config's `learner.name` to a learner that suits the environment."""

import tensorflow as tf

from tfcf.config.schema import Config
from tfcf.config.section import noting_reads
from tfcf.errors import UsageError
from tfcf.imports import import_object
from tfcf.learners import (
    A3C,
    COMA,
    HAPPO,
    IAC,
    IDDPG,
    IMPALA,
    IPPO,
    IQL,
    ISAC,
    MADDPG,
    MAPPO,
    MASAC,
    MAT,
    QMIX,
    QPLEX,
    VDN,
    ApeX,
    CentralV,
)
from tfcf.learners.base import Learner
from tfcf.learners.generators import Generators
from tfcf.learners.overrides import watch_overrides
from tfcf.spec import EnvSpec

BUILT_IN: dict[str, type[Learner]] = {
    "coma": COMA,
    "iac": IAC,
    "central_v": CentralV,
    "iql": IQL,
    "vdn": VDN,
    "qmix": QMIX,
    "ippo": IPPO,
    "mappo": MAPPO,
    "iddpg": IDDPG,
    "maddpg": MADDPG,
    "qplex": QPLEX,
    "happo": HAPPO,
    "mat": MAT,
    "isac": ISAC,
    "masac": MASAC,
    "impala": IMPALA,
    "a3c": A3C,
    "apex": ApeX,
}


def learner_class(name: str) -> type[Learner]:
    return BUILT_IN.get(name) or require_learner(import_object(name, "learner.name"))


def require_learner(candidate: object) -> type[Learner]:
    if not (isinstance(candidate, type) and issubclass(candidate, Learner)):
        raise UsageError(f"learner: {candidate!r} is not a subclass of tfcf.Learner.")
    return candidate


def make_learner(spec: EnvSpec, config: Config, kind: type[Learner] | None = None) -> Learner:
    """A learner with all its variables, or an error that names the learners that would work."""
    kind = kind or learner_class(config.learner.name)
    with Generators(config.seed).in_use(), noting_reads() as keys_read:
        learner = kind(spec, config)
        _require_fit(learner)
        learner._uncalled = watch_overrides(learner, BUILT_IN.values())
        learner.set_up()
        learner.schedule()
    learner._keys_read = keys_read
    problem, uses_xla = learner.inventory.int32_problem(), config.train.compile in ("auto", "xla")
    if problem and uses_xla and tf.config.list_logical_devices("GPU"):
        raise UsageError(f"{kind.__name__}: {problem}")
    return learner


def _require_fit(learner: Learner) -> None:
    spec, config, name = learner.spec, learner.config, learner.config.learner.name
    if spec.action_kind not in learner.action_kinds:
        able = [key for key, other in BUILT_IN.items() if spec.action_kind in other.action_kinds]
        raise UsageError(
            f"learner.name: {name}, as it is set up, cannot learn this environment's "
            f"{spec.action_kind.replace('_', '-')} actions. With their defaults, these can: "
            f"{', '.join(able)}."
        )
    if config.learner.reward == "own" and not learner.independent:
        able = [key for key, other in BUILT_IN.items() if other.independent]
        raise UsageError(
            f"learner.reward: {name} learns the team's reward only. These can use each agent's "
            f"own: {', '.join(able)}."
        )
    # With `actions: 0` a learned simulator only imagines rollouts, which are ordinary rows.
    sources = config.replay.counterfactual
    if any(source.name == "branch" and not source.sets("actions", 0) for source in sources):
        _require_use_for_branches(learner)


def _require_use_for_branches(learner: Learner) -> None:
    config, name = learner.config, learner.config.learner.name
    nearest = {ISAC: "iddpg", MASAC: "maddpg", IMPALA: "a3c"}.get(type(learner))
    if nearest:
        raise UsageError(
            f"replay.counterfactual: {name} has no loss for branch, so it would change nothing. "
            f"The nearest learner that has one is {nearest}."
        )
    values_alone = isinstance(learner, IQL) and not isinstance(learner, VDN)
    if values_alone and config.network.communication != "none":
        raise UsageError(
            f"network.communication: {name} values each agent's branches apart from its "
            "team-mates', whose messages would then be wrong. Use vdn or qmix with branch."
        )
