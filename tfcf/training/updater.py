"""One update: targets, gradient steps under `tf.distribute`, and target networks."""

import functools
import math
from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

import tensorflow as tf

from tfcf.batch import Batch
from tfcf.errors import RunError, UsageError
from tfcf.learners.base import Learner, Tensors
from tfcf.training.minibatches import chunked, minibatch
from tfcf.training.optimizers import Optimizers
from tfcf.training.replicas import Replicas

# Targets ride in the batch's extras, so that chunks and minibatches cut them alike.
_TARGET = "target:"
# Beyond these sizes XLA shares each op among the cores, and fusing the ops saves more.
_SMALL_TEAM, _FEW_AGENT_ROWS = 8, 512


class Updater:
    """Trains a learner on batches that are already dealt to the replicas.

    Attributes:
        priorities: Each replica's [rows], from the last gradient step, for prioritised replay.
    """

    def __init__(self, learner: Learner, replicas: Replicas) -> None:
        if replicas.halves and learner.memory_size and _is_small(learner):
            replicas = replicas.in_pieces()
        self.learner, self.replicas = learner, replicas
        self.schedule = learner.schedule()
        self.trained = learner.inventory.trained
        with replicas.strategy.scope():
            self.optimizers = Optimizers(learner)
        self.priorities: list[tf.Tensor] = []
        self._prepare = replicas.function(self._add_targets)
        self._full_step, self._critic_step = (
            replicas.function(functools.partial(self._step, parts))
            for parts in (tuple(self.trained), ("critic",))
        )
        self._gradients = replicas.function(functools.partial(self._summed, tuple(self.trained)))
        self._apply = replicas.function(self._applied)
        self._background = futures.ThreadPoolExecutor(1, "tfcf-gradients")
        self._observe = replicas.function(self._observe_inputs)
        if self.schedule.critic_steps > 1 and "critic" not in self.trained:
            raise UsageError("learner.critic_steps: this learner has no critic to step.")

    def update(
        self,
        shards: Sequence[Batch],
        updates_done: int,
        each_epoch: Callable[[Sequence[Batch], int], list[Batch]] | None = None,
        meanwhile: Callable[[], None] | None = None,
    ) -> dict[str, float]:
        """Trains on each replica's share, and gives the metrics, averaged over gradient steps.

        `each_epoch(shards, epoch)` gives an epoch's own rows, which then get their own targets.
        `meanwhile()` runs beside the last step, and ends before that changes a weight.
        """
        schedule, given = self.schedule, list(shards)
        steps = schedule.epochs * schedule.minibatches
        means: dict[str, float] = {}
        due = (updates_done + 1) % self.learner.settings.target_every == 0
        for index in range(steps):
            epoch, turn = divmod(index, schedule.minibatches)
            if not turn and (each_epoch or not epoch):
                shards = self._prepared(each_epoch(given, epoch) if each_epoch else given)
            step, last = tf.constant(index), index == steps - 1
            for _ in range(schedule.critic_steps - 1):
                _finite(self._critic_step(shards, step, tf.constant(False))[0])
            arguments = (shards, step, tf.constant(due and last))
            if meanwhile and last:
                metrics, self.priorities = self._step_beside(meanwhile, *arguments)
            else:
                metrics, self.priorities = self._full_step(*arguments)
            for name, value in _finite(metrics).items():
                means[name] = means.get(name, 0.0) + value / steps
        return means

    def observe_inputs(self, shards: Sequence[Batch]) -> None:
        """Counts a rollout into the statistics of `network.normalize_inputs`."""
        if self.learner.input_scaler is not None:
            self._observe(list(shards))

    def _prepared(self, shards: list[Batch]) -> list[Batch]:
        learner = self.learner
        changes_inputs = learner.input_scaler or learner.config.network.blind
        if not (learner.has_targets or changes_inputs or self.schedule.chunk_length):
            return shards
        changes = self._prepare(shards)
        return [batch._replace(**own) for batch, own in zip(shards, changes, strict=True)]

    def _observe_inputs(self, shards: list[Batch]) -> None:
        scaler: Any = self.learner.input_scaler
        self.replicas.run_and_sum(lambda batch: (scaler.observe(batch), []), shards)

    def _add_targets(self, shards: list[Batch]) -> list[dict[str, Any]]:
        """Gives only the fields that change, since XLA would copy the others."""

        def prepare(raw: Batch) -> tuple[dict[str, Any], list[tf.Tensor]]:
            batch = self.learner.scaled(raw)
            targets = {_TARGET + name: value for name, value in self.learner.targets(batch).items()}
            batch = batch.replace(extras=batch.extras | targets)
            if self.schedule.chunk_length:
                batch = chunked(self.learner, batch, self.schedule.chunk_length)
            return {k: v for k, v in batch._asdict().items() if v is not getattr(raw, k)}, []

        return self.replicas.run_and_sum(prepare, shards)[0]

    def _step(
        self, parts: tuple[str, ...], shards: list[Batch], step: tf.Tensor, follows: tf.Tensor
    ) -> tuple[Tensors, list[tf.Tensor]]:
        priorities, sums = self._summed(parts, shards, step)
        return self._applied(sums, follows), priorities

    def _step_beside(
        self,
        meanwhile: Callable[[], None],
        shards: Sequence[Batch],
        step: tf.Tensor,
        follows: tf.Tensor,
    ) -> tuple[Tensors, list[tf.Tensor]]:
        """The gradients take the other thread, since an environment may be tied to this one."""
        pending = self._background.submit(self._gradients, shards, step)
        try:
            if self.replicas.peers.count > 1 or self.replicas.mode == "eager":
                # Machines must all exchange in one order, and a debugger wants one thread at work.
                pending.result()
            meanwhile()
        finally:
            futures.wait([pending])
        priorities, sums = pending.result()
        return self._apply(sums, follows), priorities

    def _summed(
        self, parts: tuple[str, ...], shards: list[Batch], step: tf.Tensor
    ) -> tuple[list[tf.Tensor], list[Any]]:
        """Each replica's priorities, and its copy of the summed gradients and metrics."""
        places = [(part, index) for part in parts for index in range(len(self.trained[part]))]
        variables = [self.trained[part][index] for part, index in places]

        def share(batch: Batch, step: tf.Tensor) -> tuple[tf.Tensor | None, Any]:
            if self.schedule.minibatches > 1:
                batch = minibatch(batch, self.schedule.minibatches, step)
            extras = batch.extras.items()
            targets = {k.removeprefix(_TARGET): v for k, v in extras if k.startswith(_TARGET)}
            scale = tf.convert_to_tensor(self.optimizers.loss_scale)
            found, metrics = self.learner.gradients(batch, targets, variables, scale)
            gradients: dict[str, dict[int, tf.Tensor]] = {}
            for (part, index), gradient in zip(places, found, strict=True):
                if gradient is not None:
                    gradients.setdefault(part, {})[index] = tf.convert_to_tensor(gradient)
            if not gradients:
                raise UsageError(f"No loss of {type(self.learner).__name__} has a gradient.")
            return metrics.pop("priority", None), (gradients, metrics)

        return self.replicas.run_and_sum(share, shards, [step] * len(shards))

    def _applied(self, sums: list[Any], follows: tf.Tensor) -> Tensors:
        """Steps the optimisers and, if it `follows` and nothing failed, the target networks."""

        def apply(own: tuple[Any, Tensors], follows: tf.Tensor) -> Tensors:
            gradients, metrics = own
            metrics = metrics | self.optimizers.apply(gradients, list(metrics.values()))
            if self.learner.inventory.followers:
                sound = tf.reduce_all(tf.math.is_finite(tf.stack(list(metrics.values()))))
                tf.cond(follows & sound, self._move_followers, lambda: None)
            return metrics

        return self.replicas.on_each(apply, sums, [follows] * len(sums))

    def _move_followers(self) -> None:
        rate = self.learner.settings.target_rate
        for follower, leader in self.learner.inventory.followers:
            blends = rate < 1 and leader.dtype.is_floating
            follower.assign(
                follower + rate * (leader - follower) if blends else leader.read_value()
            )


def _is_small(learner: Learner) -> bool:
    config, agents = learner.config, learner.spec.num_agents
    rows = config.replay.batch_size if learner.off_policy else config.env.num_envs
    if config.network.entities and not config.network.blind:
        # Attention is many small ops outside the recurrent loop, and they need fusing.
        return False
    return agents <= _SMALL_TEAM and rows * agents <= _FEW_AGENT_ROWS


def _finite(metrics: Tensors) -> dict[str, float]:
    values = {name: float(value) for name, value in metrics.items()}
    if bad := [name for name, value in values.items() if not math.isfinite(value)]:
        raise RunError(
            f"The update gave a NaN or an infinity in {', '.join(bad)}. That step changed no "
            "weight, and the last checkpoint is good. If the data is sound, lower learner.lr; "
            "train.compile: eager lets you inspect the loss."
        )
    return values
