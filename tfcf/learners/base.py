"""The base of every algorithm. A learner says what to compute; the trainer does the rest."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import keras
import numpy as np
import tensorflow as tf

from tfcf import ops
from tfcf.batch import Batch
from tfcf.config.learners import LearnerSettings
from tfcf.config.schema import Config
from tfcf.errors import UsageError
from tfcf.learners.loss import Loss
from tfcf.learners.returns import agent_returns
from tfcf.learners.variables import TARGET_PREFIX, Inventory, variables_in
from tfcf.networks.actions import ActionDistribution, policy_outputs
from tfcf.networks.actor import Actor, Step, memory_size
from tfcf.networks.critic import Critic
from tfcf.networks.inputs import InputScaler
from tfcf.networks.sharing import agent_groups
from tfcf.ops.pieces import piece
from tfcf.ops.reduce import weighted
from tfcf.replay.staleness import fingerprint
from tfcf.spec import ActionKind, EnvSpec, ImageShape

Tensors = dict[str, tf.Tensor]
Inputs = TypeVar("Inputs", Batch, Step)


class Decision(NamedTuple):
    """What `Learner.act` gives.

    Attributes:
        actions: [B, N, ...], played in training.
        log_probs: [B, N], of those actions.
        greedy: [B, N, ...], played in evaluation.
        memory: [B, N, H], for the next step.
    """

    actions: tf.Tensor
    log_probs: tf.Tensor
    greedy: tf.Tensor
    memory: tf.Tensor


class Schedule(NamedTuple):
    """The gradient steps of one update.

    Attributes:
        epochs: Passes over the batch.
        minibatches: Steps in a pass.
        chunk_length: Rows are cut into chunks this long before they are dealt out.
        critic_steps: Steps of the critic for each one of the actor.
    """

    epochs: int = 1
    minibatches: int = 1
    chunk_length: int | None = None
    critic_steps: int = 1


class Learner:
    """Subclass it, make Keras layers in `build`, and return named terms from `losses`.

    Layers and variables kept in attributes are trained, saved and restored. Those with `critic`
    in the attribute's name have an optimiser of their own, and `target_x` follows `x`. The
    methods are traced without AutoGraph, so branch on tensors with `tf.where`.

    Attributes:
        Settings: The keys under `learner` in a config. Subclass it to add typed keys.
        off_policy: Train on samples from a replay buffer, not on the newest rollout.
        action_kinds: The action spaces that the learner can handle.
        independent: Each agent can maximise its own reward.
        importance_weighted: An on-policy actor's loss divides by `batch.log_probs`, so it may be
            fed rows that its policy did not play.
        settings: This run's `Settings`.
        epsilon: The annealed share of random actions, as a variable.
        env_steps: Team steps before the current rollout, as a float32 variable, for schedules.
    """

    Settings: ClassVar[type[LearnerSettings]] = LearnerSettings
    off_policy: ClassVar[bool] = False
    action_kinds: tuple[ActionKind, ...] = (
        "discrete",
        "multi_discrete",
        "two_level",
        "continuous",
        "hybrid",
    )
    independent: ClassVar[bool] = True
    importance_weighted: ClassVar[bool] = False

    actor: Actor

    def __init__(self, spec: EnvSpec, config: Config) -> None:
        self.spec, self.config = spec, config
        self.settings: Any = config.learner
        self.groups = agent_groups(spec, self.settings.sharing)
        self.memory_size = memory_size(config.network)
        self.epsilon = tf.Variable(float(self.settings.epsilon_start), trainable=False)
        self.env_steps = tf.Variable(0.0, trainable=False)
        self._has_own_actor = True
        self.input_scaler = None
        if config.network.normalize_inputs:
            self.input_scaler = InputScaler(spec, agent_groups(spec, "group"))

    # What a subclass writes.

    def build(self) -> None:
        """Makes the layers. The default `act` needs `self.actor = self.make_actor()`."""
        raise UsageError(f"{type(self).__name__} must define build(self).")

    def targets(self, batch: Batch) -> Tensors:
        """Whatever stays fixed over an update's gradient steps, each [T, B, ...]."""
        return {}

    def losses(self, batch: Batch, targets: Tensors) -> dict[str, Loss]:
        """The named terms of the objective. The first sets priorities in prioritised replay."""
        raise UsageError(f"{type(self).__name__} must define losses(self, batch, targets).")

    # What a subclass may change.

    def policy(self, outputs: tf.Tensor, legal: tf.Tensor) -> ActionDistribution:
        """The distribution that acts, epsilon floor included, from the actor's outputs."""
        floored = self.settings.epsilon_start or self.settings.epsilon_end
        return ActionDistribution(self.spec, outputs, legal, self.epsilon if floored else None)

    def act(self, step: Step, memory: tf.Tensor, keys: tf.Tensor) -> Decision:
        """Decides one step for B teams. All randomness comes from `keys` [B]."""
        outputs, memory = self.actor.step(step, memory)
        policy = self.policy(outputs, step.legal)
        actions = policy.sample(keys)
        return Decision(actions, policy.log_prob(actions), policy.mode(), memory)

    def schedule(self) -> Schedule:
        return Schedule()

    def gradients(
        self, batch: Batch, targets: Tensors, variables: Sequence[tf.Variable], scale: tf.Tensor
    ) -> tuple[list[tf.Tensor | None], Tensors]:
        """This replica's share of the gradients of `scale` times the objective, and of the metrics.

        The trainer sums both over the replicas, then unscales, clips and applies the gradients.
        The metric `priority`, [B], is not logged but goes to prioritised replay.
        """
        objectives: dict[Any, tf.Tensor] = {}
        metrics = {}
        with tf.GradientTape(persistent=True) as tape:
            losses = self.losses(batch, targets)
            for name, loss in losses.items():
                _check_loss(name, loss, batch)
                row_weights = tf.reshape(batch.weight, [-1] + [1] * (len(loss.mask.shape) - 2))
                mask = tf.cast(loss.mask, tf.float32) * row_weights
                metrics[name] = ops.masked_mean(loss.values, mask)
                if tf.is_tensor(loss.weight) or loss.weight != 0:
                    term = scale * loss.weight * metrics[name]
                    objectives[loss.trains] = objectives.get(loss.trains, 0.0) + term
        sums: dict[int, tf.Tensor] = {}
        for layer, objective in objectives.items():
            allowed = {id(v) for v in variables_in(variables if layer is None else layer)}
            sources = [variable for variable in variables if id(variable) in allowed]
            if not sources:
                continue
            for variable, gradient in zip(sources, tape.gradient(objective, sources), strict=True):
                if gradient is not None:
                    sums[id(variable)] = sums.get(id(variable), 0.0) + tf.convert_to_tensor(
                        gradient
                    )
        metrics["priority"] = _row_sizes(next(iter(losses.values())))
        return [sums.get(id(variable)) for variable in variables], metrics

    # What a subclass calls.

    def make_actor(self, outputs: int | None = None) -> Actor:
        """The agents' network, with the outputs that `policy` needs unless a number is given."""
        self._has_own_actor = False
        outputs = outputs or policy_outputs(self.spec)
        actor = Actor(self.spec, self.config.network, self.groups, outputs)
        if any(source.name == "fingerprint" for source in self.config.replay.counterfactual):
            actor.fingerprint = lambda: fingerprint(self)
        return actor

    def make_critic(
        self, outputs: int = 1, central: bool = False, images: Sequence[ImageShape] = ()
    ) -> Critic:
        """A head for the actor's features, or with `central` two layers of `critic_hidden`."""
        network = self.config.network
        hidden = [network.critic_hidden] * 2 if central else [network.hidden]
        return Critic(network, self.groups, hidden, outputs, images)

    def returns(
        self, batch: Batch, values: tf.Tensor, td_lambda: float = 0.0, n_step: int | None = None
    ) -> tf.Tensor:
        """Targets [T, B, N] from the agents' values [T + 1, B, N]: TD(λ), or n-step if given.

        Time limits bootstrap, true ends do not, and an agent that dies or leaves still gets the
        team's later rewards.
        """
        gamma, own = self.settings.gamma, self.settings.reward == "own"
        return piece(
            (agent_returns, gamma, n_step, own),
            lambda batch, values, trace: agent_returns(batch, values, gamma, trace, n_step, own),
            batch.replace(extras={}),
            values,
            tf.cast(td_lambda, tf.float32),
        )

    def get_weights(self) -> list[np.ndarray]:
        """The value of every variable, in a fixed order."""
        return [variable.numpy() for variable in self.inventory.named.values()]

    # What the trainer calls.

    def scaled(self, inputs: Inputs) -> Inputs:
        """A batch or a step as the networks see it, under `normalize_inputs` and `blind`."""
        if scaler := self.input_scaler:
            inputs = inputs._replace(observations=scaler.observations(inputs.observations))
            if isinstance(inputs, Batch):
                inputs = inputs.replace(state=scaler.state(inputs.state))
        # `make_actor`'s network blinds itself, so a batch can keep the observations for critics.
        if self.config.network.blind and (self._has_own_actor or isinstance(inputs, Step)):
            return inputs._replace(observations=tf.zeros_like(inputs.observations))
        return inputs

    def memories(self, batch: Batch) -> tf.Tensor:
        """The actor's memory before each entry, [T + 1, B, N, H]."""
        after = self.actor.states(batch, batch.memory)[:-1, ..., : self.memory_size]
        return tf.concat([batch.memory[None], after], 0)

    def set_up(self) -> None:
        """Builds every layer, by a dry run on a blank batch, and lists the variables."""
        keras.utils.set_random_seed(self.config.seed)
        outer_policy = keras.config.dtype_policy()
        keras.config.set_dtype_policy(self.config.network.precision)
        try:
            self.build()
            batch = Batch.zeros(self.spec, self.memory_size, length=1, size=1)
            step = Step(*(getattr(batch, name)[0] for name in Step._fields))
            self.act(step, batch.memory, batch.keys)
            targets = self.targets(batch)
            self.has_targets = bool(targets)
            self.gradients(batch, targets, [], tf.constant(1.0))
        finally:
            keras.config.set_dtype_policy(outer_policy)
        if self.config.network.entities and self._has_own_actor:
            raise UsageError(
                f"network.entities: {type(self).__name__} does not call make_actor, which builds "
                "the entity network."
            )
        self.inventory = Inventory(vars(self))
        if not self.inventory.trained:
            raise UsageError(
                f"{type(self).__name__} has nothing to train: keep its layers in attributes."
            )
        for follower, leader in self.inventory.followers:
            follower.assign(leader)
        for name, value in vars(self).items():
            if name.startswith(TARGET_PREFIX) and isinstance(value, Actor):
                value.expect_no_gradient()


def _check_loss(name: str, loss: Any, batch: Batch) -> None:
    if not isinstance(loss, Loss):
        raise UsageError(f"losses()[{name!r}] must be a tfcf.Loss(values, mask), not {loss!r}.")
    values, mask = tuple(loss.values.shape), tuple(loss.mask.shape)
    fits = len(values) == len(mask) >= 2 and values[1] == batch.size
    if not fits or any(m not in (1, v) for v, m in zip(values, mask, strict=True)):
        raise UsageError(
            f"losses()[{name!r}] has values {values} and mask {mask}. Both must be [T, B, ...], "
            "of the same rank, element by element: the trainer takes the mean."
        )


def _row_sizes(loss: Loss) -> tf.Tensor:
    """The root of each row's mean absolute loss, [B]: its typical error, for a squared loss."""
    axes = [0, *range(2, len(loss.values.shape))]
    sums, counts = (tf.reduce_sum(x, axes) for x in weighted(tf.abs(loss.values), loss.mask))
    return tf.sqrt(tf.math.divide_no_nan(sums, counts))
