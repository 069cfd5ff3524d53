"""The one training loop, for every learner."""

import contextlib
import dataclasses
import os
import shlex
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from absl import logging

from tfcf.config import Config, with_env_factory, with_learner
from tfcf.errors import RunError, UsageError
from tfcf.imports import path_of
from tfcf.learners.base import Learner
from tfcf.learners.factory import require_learner
from tfcf.training import checkpoints
from tfcf.training.callback import Callback, Progress
from tfcf.training.clock import Clock
from tfcf.training.collector import Rollout
from tfcf.training.display import Display, describe_scores
from tfcf.training.hooks import Hooks, make_callbacks
from tfcf.training.job import EnvFactory, Job
from tfcf.training.metrics import MetricsLog, Window
from tfcf.training.peers import joined
from tfcf.training.run_folder import RunFolder, require_one_job, require_same_job
from tfcf.training.signals import Interruption
from tfcf.training.summary import banner, summarize
from tfcf.training.transfer import take_weights


@dataclasses.dataclass(frozen=True)
class Result:
    """A finished run: its folder, what `summary.json` holds, and the trained learner."""

    run_dir: Path
    summary: dict[str, Any]
    learner: Learner


def train(
    config: Config,
    callbacks: Sequence[Callback] = (),
    *,
    learner: type[Learner] | None = None,
    env: EnvFactory | None = None,
    out: str | os.PathLike[str] | None = None,
    resume: bool = False,
) -> Result:
    """Trains to `train.total_steps`. On Ctrl-C or SIGTERM it saves a checkpoint, then raises.

    Args:
        config: From `load_config`.
        callbacks: Called after those that the config names.
        learner: A `Learner` subclass, in place of `learner.name`.
        env: Makes a PettingZoo or Gymnasium environment from `env.kwargs`, in place of `env.name`.
        out: The run's folder. Default: a new one under `runs/`.
        resume: Continue from the newest checkpoint in that folder.
    """
    if not isinstance(config, Config):
        raise UsageError(f"train needs a config from tfcf.load_config, not {type(config)}.")
    if learner is not None:
        config = with_learner(config, require_learner(learner))
    if env is not None:
        if not callable(env):
            raise UsageError(f"env must be a function that makes an environment, not {env!r}.")
        config = with_env_factory(config, path_of(env))
    return run(config, out, resume, time.time(), callbacks, learner, env)


def run(
    config: Config,
    out: str | os.PathLike[str] | None,
    resume: bool,
    started: float,
    callbacks: Sequence[Callback] = (),
    learner: type[Learner] | None = None,
    env: EnvFactory | None = None,
) -> Result:
    """`train`, with start-up counted from the `time.time()` that is `started`."""
    callbacks = make_callbacks(config.callbacks, callbacks)
    with joined(config.distribute.replicas) as peers, contextlib.ExitStack() as cleanup:
        require_one_job(peers.gather_json(config.model_dump(mode="json") | {"--resume": resume}))
        folder = RunFolder(
            peers.from_chief(lambda: str(RunFolder.choose(config, out, resume).path))
        )
        job = cleanup.enter_context(contextlib.closing(Job(config, learner, env)))
        trainer = Trainer(job, folder, callbacks, Clock(started))
        trainer.open(resume, cleanup)
        return trainer.train()


@dataclasses.dataclass
class Marks:
    """The loop's own place, kept in checkpoints beside the `Progress` counters.

    Attributes:
        updates_owed: Those still to come for the last rollout.
        logged, evaluated, saved: The team steps at which that last happened.
        dropped_episodes: Those cut short by a restart of the game.
    """

    updates_owed: int = 0
    logged: int = 0
    evaluated: int = 0
    saved: int = 0
    dropped_episodes: int = 0


class _Interrupted(Exception):
    """Leaves the loop, or an evaluation, where a checkpoint can be made."""


class Trainer:
    def __init__(
        self, job: Job, folder: RunFolder, callbacks: Sequence[Callback], clock: Clock
    ) -> None:
        self.job, self.config, self.folder, self.clock = job, job.config, folder, clock
        self.is_chief = job.replicas.is_chief
        self.progress = Progress(job.learner, self.config, folder.path, self.is_chief)
        self.progress.description = job.describe()
        self.progress._additions = job.additions
        self.hooks = Hooks(callbacks, self.progress, job.replicas)
        self.display = Display(self.config.train.total_steps, quiet=not self.is_chief)
        self.interruption = Interruption()
        self.marks, self.window = Marks(), Window()
        self.log: MetricsLog | None = None
        self._evaluations: dict[tuple[int, int], dict[str, Any]] = {}

    def open(self, resume: bool, cleanup: contextlib.ExitStack) -> None:
        """Takes the folder, once nothing is left that could refuse the run."""
        folder, peers, log_size = self.folder, self.job.replicas.peers, 0
        restores = resume and peers.from_chief(lambda: folder.has_progress)
        if not restores and self.config.train.init_from:
            self._take_weights(self.config.train.init_from)
        cleanup.callback(folder.release)
        peers.from_chief(lambda: folder.claim(resume))
        if restores:
            log_size = self._restore(
                peers.checkpoint_from_chief(lambda: checkpoints.load_newest(folder.checkpoints))
            )
        cleanup.enter_context(self.interruption)
        cleanup.callback(self.display.close)
        if self.is_chief:
            folder.write_config(self.config)
            folder.summary.unlink(missing_ok=True)
            self.log = MetricsLog(folder.metrics, log_size, self.progress.env_steps)
        self.display.say(banner(self.job, folder.path, self.progress.env_steps))
        try:
            self.hooks.notify("on_run_start")
        except Exception:
            if self.is_chief and not resume:
                folder.vacate()
            raise

    def train(self) -> Result:
        if not self.progress.env_steps:
            self._save()
        self.clock.count_from(self.progress.env_steps)
        try:
            stopped = self._loop()
            self._save()
            scores = self._evaluate()
        except _Interrupted:
            self._save()
            self._finish("interrupted", None)
            out = shlex.quote(str(self.folder.path))
            self.display.say(f"Saved a checkpoint. Continue with --resume --out {out}")
            raise self.interruption.exception() from None
        summary = self._finish("stopped" if stopped else "finished", scores)
        self.display.say(f"Done: {self.folder.path}")
        return Result(self.folder.path, summary, self.job.learner)

    def _loop(self) -> bool:
        """Whether a callback stopped it."""
        progress, marks = self.progress, self.marks
        # With overlap a turn ends on a rollout, and its updates wait in case the run is extended.
        overlaps, total = self.config.replay.overlap, self.config.train.total_steps
        while progress.env_steps < total or (marks.updates_owed and not overlaps):
            # First, so that a resumed run does what an interrupt or the run's end left undone.
            if overlaps or not marks.updates_owed:
                self._do_what_is_due()
            self._honour_interrupt()
            if self.job.replicas.anywhere(progress.stopping):
                return True
            if not marks.updates_owed:
                self.job.set_schedules(progress.env_steps)
                self._take_in(self._play())
                if overlaps:
                    continue
            if marks.updates_owed:
                self._update(plays=overlaps and marks.updates_owed == 1)
        return False

    def _do_what_is_due(self) -> None:
        if self._due(self.marks.logged, self.config.train.log_every):
            self._write_line()
        if self._due(self.marks.evaluated, self.config.eval.every):
            self._evaluate()
        if self._due(self.marks.saved, self.config.train.checkpoint_every):
            self._save()

    def _due(self, last: int, every: int) -> bool:
        return every > 0 and self.progress.env_steps // every > last // every

    def _honour_interrupt(self) -> None:
        if self.job.replicas.anywhere(self.interruption.signal is not None):
            raise _Interrupted

    def _play(self) -> Rollout:
        with self._saving_if_play_fails():
            return self.job.collector.collect()

    def _take_in(self, rollout: Rollout) -> None:
        self.progress.env_steps += rollout.steps
        self.window.episodes += rollout.episodes
        if rollout.dropped:
            self.marks.dropped_episodes += rollout.dropped
            logging.warning("A game restarted; %d episodes dropped.", self.marks.dropped_episodes)
        for listener in self.hooks.listeners("on_episode_end"):
            for episode in rollout.episodes:
                listener(self.progress, episode)
        shards = self.hooks.offer_batch("on_rollout_end", rollout.shards)
        self.marks.updates_owed = self.job.store(shards, self.progress.env_steps)
        self.progress.simulated_steps += self.job.take_simulated_steps()

    def _update(self, plays: bool) -> None:
        """One update. If it `plays`, the next rollout is played during it and stored after it."""
        progress = self.progress
        played: list[Rollout] = []
        if plays:
            self.job.set_schedules(progress.env_steps)
        shards = self.hooks.offer_batch("on_update_start", self.job.next_batch(progress.update))
        meanwhile = (lambda: played.append(self._play())) if plays else None
        metrics = self.job.update(shards, progress.update, meanwhile)
        progress.update += 1
        progress.simulated_steps += self.job.take_simulated_steps()
        self.marks.updates_owed -= 1
        self.clock.note_update(progress.env_steps + sum(rollout.steps for rollout in played))
        self.window.add(self.hooks.more_metrics(metrics))
        for rollout in played:
            self._take_in(rollout)

    def _evaluate(self) -> dict[str, Any]:
        settings, now = self.config.eval, (self.progress.env_steps, self.progress.update)
        if now in self._evaluations:
            return self._evaluations[now]
        with self.clock.paused(), self._saving_if_play_fails():
            scores = self.job.collector.evaluate(
                settings.episodes, settings.greedy, self._honour_interrupt
            )
        self.marks.evaluated, self._evaluations = self.progress.env_steps, {now: scores}
        self._write({f"eval/{name}": value for name, value in scores.items()})
        self.display.say(f"Evaluation at {self.marks.evaluated:,} steps: {describe_scores(scores)}")
        self.hooks.notify("on_evaluation_end", dict(scores))
        return scores

    @contextlib.contextmanager
    def _saving_if_play_fails(self) -> Iterator[None]:
        """Playing changes no weight, so when an environment fails the learner is still good."""
        try:
            yield
        except RunError:
            if self.job.can_save_alone():
                self._save()
            raise

    def _write_line(self) -> None:
        if self.marks.logged == self.progress.env_steps and not self.window.values:
            return
        line = self._write(
            {
                "steps_per_second": self.clock.steps_per_second(self.progress.env_steps),
                **self.window.means(self.job.spec.has_wins),
                "epsilon": float(self.job.learner.epsilon.numpy()),
            }
        )
        self.display.show(line)
        self.marks.logged, self.window = self.progress.env_steps, Window()

    def _write(self, values: dict[str, Any]) -> dict[str, Any]:
        place = {"env_steps": self.progress.env_steps, "update": self.progress.update}
        line = place | {"wall_seconds": round(self.clock.wall_seconds, 3)} | values
        if self.log is not None:
            self.log.write(line)
        self.hooks.notify("on_log", dict(line))
        return line

    def _save(self) -> None:
        self._write_line()
        progress = self.progress
        self.marks.saved = progress.env_steps
        arrays = self.job.get_state()
        if self.log is None:
            return
        header = progress.description | {
            "progress": {
                k: getattr(progress, k) for k in ("update", "env_steps", "simulated_steps")
            },
            "marks": dataclasses.asdict(self.marks),
            "callbacks": self.hooks.get_state(),
            "wall_seconds": self.clock.wall_seconds,
            "metrics_bytes": self.log.size,
        }
        checkpoints.save(
            self.folder.checkpoints,
            checkpoints.Checkpoint(header, arrays),
            progress.env_steps,
            self.config.train.keep_checkpoints,
        )

    def _restore(self, checkpoint: checkpoints.Checkpoint) -> int:
        """Gives the size that `metrics.jsonl` had."""
        header = checkpoint.header
        if "progress" not in header:
            raise UsageError(
                f"{self.folder.path} holds weights only, so it cannot be resumed. Start a new run "
                "from them with train.init_from."
            )
        require_same_job(header["config"], self.config)
        self.job.set_state(checkpoint.arrays, f"The checkpoint in {self.folder.checkpoints}")
        for name, value in header["progress"].items():
            setattr(self.progress, name, value)
        self.marks = Marks(**header["marks"])
        self.clock.earlier = header["wall_seconds"]
        self.hooks.set_state(header["callbacks"])
        return header["metrics_bytes"]

    def _take_weights(self, source: str) -> None:
        checkpoint = self.job.replicas.peers.checkpoint_from_chief(
            lambda: checkpoints.load_newest(RunFolder.existing(source).checkpoints, "learner/")
        )
        self.display.say(take_weights(self.job.learner, checkpoint, source))

    def _finish(self, status: str, scores: dict[str, Any] | None) -> dict[str, Any]:
        self.display.close()
        summary = summarize(self.job, self.progress, self.clock) | {
            "status": status,
            "dropped_episodes": self.marks.dropped_episodes,
            "eval": scores,
        }
        if self.is_chief:
            self.folder.write_summary(summary)
        self.hooks.notify("on_run_end", summary)
        return summary
