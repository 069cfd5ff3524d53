"""A learner and the environments that it plays in."""

from collections.abc import Callable
from typing import Any

from tfcf.bookkeeping.memory import SMALLEST_SPEC, require_fit
from tfcf.collection.collector import Collector
from tfcf.collection.host_collector import HostCollector
from tfcf.collection.tensor_collector import TensorCollector
from tfcf.config import Config
from tfcf.distribute.replicas import Replicas
from tfcf.envs.host import HostEnvs
from tfcf.envs.make_host import make_host_envs
from tfcf.envs.python.codec import TeamCodec
from tfcf.envs.tasks import make_task
from tfcf.learners.base import Learner
from tfcf.learners.factory import make_learner
from tfcf.ops.random import TRAINING

EnvFactory = Callable[..., Any]


class Runner:
    """It can play and evaluate, but not learn. `close` it to end its environments.

    Attributes:
        task: The tensor task, or None if the environments are stepped in Python.
        codec: The JSON of the `TeamCodec` between the environment's spaces and the networks.
    """

    def __init__(
        self,
        config: Config,
        kind: type[Learner],
        replicas: Replicas,
        factory: EnvFactory | None = None,
        has_replay: bool = False,
    ) -> None:
        self.config, self.replicas, self._factory = config, replicas, factory
        self._envs: dict[int, HostEnvs] = {}
        self._local_envs = replicas.share_of(config.env.num_envs, "env.num_envs")
        self._local_envs *= len(replicas.devices)
        try:
            require_fit(config, SMALLEST_SPEC, has_replay, replicas.peers.count)
            self.task = make_task(config.env) if config.env.is_tensor_task else None
            if self.task is None:
                self.spec, self.codec = self.envs_for(TRAINING).spec, self.envs_for(TRAINING).codec
            else:
                self.spec, self.codec = self.task.spec, TeamCodec.for_spec(self.task.spec).to_json()
            require_fit(config, self.spec, has_replay, replicas.peers.count)
            with replicas.scope():
                self.learner = make_learner(self.spec, config, kind)
            self.collector = self.new_collector()
        except BaseException:
            self.close()
            raise

    def new_collector(self) -> Collector:
        if self.task is None:
            return HostCollector(self.envs_for, self.learner, self.replicas)
        return TensorCollector(self.task, self.learner, self.replicas)

    def envs_for(self, stream: int) -> HostEnvs:
        """Evaluation has Python environments of its own, so that it does not shift training."""
        if stream not in self._envs:
            self._envs[stream] = make_host_envs(self.config.env, self._local_envs, self._factory)
        return self._envs[stream]

    def set_schedules(self, env_steps: int) -> None:
        """Sets the learner's `env_steps`, and its `epsilon` to the annealed value there."""
        settings = self.config.learner
        done = min(1.0, env_steps / settings.epsilon_steps)
        epsilon = settings.epsilon_start + done * (settings.epsilon_end - settings.epsilon_start)
        self.replicas.assign(self.learner.epsilon, epsilon)
        self.replicas.assign(self.learner.env_steps, env_steps)

    def describe(self) -> dict[str, Any]:
        """What rebuilds the policy without the environment, as JSON."""
        config = self.config.model_dump(mode="json")
        return {"config": config, "spec": self.spec.to_json(), "codec": self.codec}

    def close(self) -> None:
        for envs in self._envs.values():
            envs.close()
