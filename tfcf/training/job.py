"""The parts of a run that compute, put together: environments, learner, replay and updates."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tfcf.batch import Batch
from tfcf.config import Config
from tfcf.envs.host import HostEnvs
from tfcf.envs.python import make_host_envs
from tfcf.envs.python.codec import TeamCodec
from tfcf.envs.tasks import make_task
from tfcf.errors import UsageError
from tfcf.learners.base import Learner
from tfcf.learners.factory import learner_class, make_learner
from tfcf.training import checkpoints
from tfcf.training.additions import Additions
from tfcf.training.collector import TRAINING, Collector, Rollout
from tfcf.training.devices import add_threads_for_overlap
from tfcf.training.host_collector import HostCollector
from tfcf.training.memory import SMALLEST_SPEC, require_fit
from tfcf.training.replay import Replay
from tfcf.training.replicas import Replicas
from tfcf.training.sources import blaming
from tfcf.training.tensor_collector import TensorCollector
from tfcf.training.transforms import Transforms
from tfcf.training.updater import Updater

EnvFactory = Callable[..., Any]


class Job:
    """Knows nothing of folders, callbacks or clocks. `close` it to end its environments.

    One that `only_plays` has no updater, replay or transforms, and needs no sizes that suit them.

    Attributes:
        codec: The JSON of the `TeamCodec` between the environment's spaces and the networks.
    """

    def __init__(
        self,
        config: Config,
        kind: type[Learner] | None = None,
        factory: EnvFactory | None = None,
        only_plays: bool = False,
    ) -> None:
        self.config, self._factory = config, factory
        self._envs: dict[int, HostEnvs] = {}
        kind = kind or learner_class(config.learner.name)
        if config.replay.overlap:
            add_threads_for_overlap()
        self.replicas = replicas = Replicas(config.distribute.replicas, config.train.compile)
        self._local_envs = replicas.share_of(config.env.num_envs, "env.num_envs")
        self._local_envs *= len(replicas.devices)
        try:
            self._prepare_to_play(kind, kind.off_policy and not only_plays)
            if not only_plays:
                self._prepare_to_learn()
        except BaseException:
            self.close()
            raise

    def _prepare_to_play(self, kind: type[Learner], has_replay: bool) -> None:
        config, replicas = self.config, self.replicas
        machines = replicas.count // len(replicas.devices)
        require_fit(config, SMALLEST_SPEC, has_replay, machines)
        self.task = make_task(config.env) if config.env.is_tensor_task else None
        if self.task is None:
            self.spec, self.codec = self.envs_for(TRAINING).spec, self.envs_for(TRAINING).codec
        else:
            self.spec, self.codec = self.task.spec, TeamCodec.for_spec(self.task.spec).to_json()
        require_fit(config, self.spec, has_replay, machines)
        with replicas.strategy.scope():
            self.learner = make_learner(self.spec, config, kind)
        self.collector: Collector = (
            HostCollector(self.envs_for, self.learner, replicas)
            if self.task is None
            else TensorCollector(self.task, self.learner, replicas)
        )

    def _prepare_to_learn(self) -> None:
        replicas = self.replicas
        self.updater = Updater(self.learner, replicas)
        self.replay = Replay(self.learner, replicas) if self.learner.off_policy else None
        self._check_schedule()
        self.additions = Additions(
            self.learner, replicas, self.replay.burn_in if self.replay else 0
        )
        self.transforms = Transforms(self.learner, self.task, replicas)
        if self.transforms.all:
            self.transforms.rehearse(self._record_for_transforms())

    def _record_for_transforms(self) -> dict[str, Any]:
        """Has the collector keep what they need. Gives the extras of one step and row."""
        if isinstance(self.collector, TensorCollector) and self.transforms.simulates:
            return self.collector.record_worlds()
        if isinstance(self.collector, HostCollector) and self.transforms.branch:
            with blaming("branch"):
                return self.collector.record_branches(self.transforms.branch)
        return {}

    def envs_for(self, stream: int) -> HostEnvs:
        """Evaluation has Python environments of its own, so that it does not shift training."""
        if stream not in self._envs:
            self._envs[stream] = make_host_envs(self.config.env, self._local_envs, self._factory)
        return self._envs[stream]

    def collect(self, env_steps: int) -> Rollout:
        """A rollout, under the schedules' values at `env_steps`. Its update has the same ones."""
        self.set_schedules(env_steps)
        return self.collector.collect()

    def set_schedules(self, env_steps: int) -> None:
        settings = self.config.learner
        done = min(1.0, env_steps / settings.epsilon_steps)
        epsilon = settings.epsilon_start + done * (settings.epsilon_end - settings.epsilon_start)
        # Copy by copy: assigning to a mirrored variable takes a millisecond.
        copies = self.replicas.strategy.experimental_local_results
        for variable, value in (self.learner.epsilon, epsilon), (self.learner.env_steps, env_steps):
            for own in copies(variable):
                own.assign(np.float32(value), read_value=False)

    def store(self, shards: list[Batch], env_steps: int) -> int:
        """Takes in a rollout, and says how many updates it earns."""
        inserted = functools.partial(self.transforms.apply, "insert")
        added = self.additions.take(shards[0], self.collector.rollouts)
        if self.replay is None:
            self._played, self._newest = shards, inserted(shards)
            if added:
                parts = zip(self._newest, *map(inserted, added), strict=True)
                self._newest = [own.interleave(*others) for own, *others in parts]
            return 1
        self.replay.add(shards, inserted)
        for rows in added:
            self.replay.add_rows(inserted(rows))
        self.updater.observe_inputs(shards)
        warm = env_steps >= self.config.replay.warmup_steps
        return self.config.replay.updates_per_rollout * warm

    def next_batch(self, updates_done: int) -> list[Batch]:
        return self._newest if self.replay is None else self.replay.sample(updates_done)

    def update(
        self, shards: list[Batch], updates_done: int, meanwhile: Callable[[], None] | None = None
    ) -> dict[str, float]:
        sampled = functools.partial(self.transforms.apply, "sample")
        each_epoch = sampled if self.transforms.has("sample") else None
        metrics = self.updater.update(shards, updates_done, each_epoch, meanwhile)
        if self.replay is None:
            # Only now, so that the update saw its inputs scaled as the acting policy did.
            self.updater.observe_inputs(self._played)
        else:
            priorities, growth = self.updater.priorities, self.transforms.growth["sample"]
            if growth > 1 and self.config.replay.priority:
                priorities = [rows if rows is None else rows[::growth] for rows in priorities]
            self.replay.reprioritize(priorities)
        return metrics

    def take_simulated_steps(self) -> int:
        """Those spent since the last call."""
        steps = self.collector.simulated_steps + self.transforms.simulated_steps
        self.collector.simulated_steps = self.transforms.simulated_steps = 0
        return steps

    def can_save_alone(self) -> bool:
        """Whether a checkpoint made after a failure would be good, and needs no other machine."""
        finite = all(np.isfinite(weights).all() for weights in self.learner.get_weights())
        return finite and self.replicas.count == len(self.replicas.devices)

    def describe(self) -> dict[str, Any]:
        """What rebuilds the policy without the environment, as JSON."""
        config = self.config.model_dump(mode="json")
        return {"config": config, "spec": self.spec.to_json(), "codec": self.codec}

    def get_state(self) -> dict[str, np.ndarray]:
        """Everything that later updates depend on, in a form that suits any replica count."""
        parts: dict[str, Mapping[str, Any]] = {
            "learner": self.learner.inventory.named,
            "optimizer": self.updater.optimizers.named,
            "collector": self.collector.get_state(),
            "replay": self.replay.get_state() if self.replay else {},
            "added": self.additions.get_state(),
        }
        return {
            f"{part}/{name}": value.numpy() if hasattr(value, "numpy") else value
            for part, named in parts.items()
            for name, value in named.items()
        }

    def set_state(self, arrays: Mapping[str, np.ndarray], source: str) -> None:
        under = checkpoints.under
        checkpoints.assign(self.learner.inventory.named, under("learner/", arrays), source)
        checkpoints.assign(self.updater.optimizers.named, under("optimizer/", arrays), source)
        self.collector.set_state(under("collector/", arrays))
        self.additions.set_state(under("added/", arrays))
        if self.replay is not None:
            self.replay.set_state(under("replay/", arrays))

    def close(self) -> None:
        for envs in self._envs.values():
            envs.close()

    def _check_schedule(self) -> None:
        schedule, length = self.updater.schedule, self.config.train.rollout_length
        if self.config.replay.overlap and self.replay is None:
            raise UsageError(
                f"replay.overlap: {type(self.learner).__name__} is on-policy, so its rollouts must "
                "be played by its newest weights."
            )
        if length % (schedule.chunk_length or length):
            raise UsageError(
                f"learner.chunk_length: {schedule.chunk_length} does not divide "
                f"train.rollout_length, {length}."
            )
        total = self.config.replay.batch_size if self.replay else self.config.env.num_envs
        rows = total // self.replicas.count * length // (schedule.chunk_length or length)
        if rows % schedule.minibatches:
            raise UsageError(
                f"learner.minibatches: {schedule.minibatches} does not divide the {rows} rows that "
                "each replica has. Change it, env.num_envs or learner.chunk_length."
            )
