"""What an experiment writes down: its metrics, checkpoints and summary, and what it prints."""

import dataclasses
import math
import os
import shlex
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from absl import logging

from tfcf.bookkeeping import checkpoints, divergence
from tfcf.bookkeeping.clock import Clock
from tfcf.bookkeeping.display import Display, describe_scores
from tfcf.bookkeeping.metrics import MetricsLog, Window
from tfcf.bookkeeping.run_folder import RunFolder, require_one_job, require_same_job
from tfcf.bookkeeping.transfer import take_weights
from tfcf.collection.source import Rollout
from tfcf.config import Config
from tfcf.distribute.peers import Peers
from tfcf.errors import RunError, UsageError
from tfcf.training.best_policy import BestPolicy
from tfcf.training.callback import Callback, Progress
from tfcf.training.diagnosis import explain_weights
from tfcf.training.hooks import Hooks
from tfcf.training.notices import Notices
from tfcf.training.pipeline import Pipeline
from tfcf.training.summary import banner, summarize

_COUNTERS = ("update", "env_steps", "simulated_steps")


@dataclasses.dataclass
class LoopState:
    """The loop's place, which checkpoints keep under `marks` beside the `Progress` counters.

    Attributes:
        updates_owed: The updates that the last rollout earned, and that are still to be made.
        logged, evaluated, saved: The team steps at which that last happened.
        dropped_episodes: Those cut short by a restart of the game.
    """

    updates_owed: int = 0
    logged: int = 0
    evaluated: int = 0
    saved: int = 0
    dropped_episodes: int = 0


def choose_folder(
    config: Config, out: str | os.PathLike[str] | None, resume: bool, peers: Peers
) -> RunFolder | None:
    """The folder that all workers agree on. A new one under runs/ is named only when it is made."""
    require_one_job(peers.gather_json(config.model_dump(mode="json") | {"--resume": resume}))
    if out is None and not resume:
        return None
    return RunFolder(peers.from_chief(lambda: str(RunFolder.choose(config, out, resume).path)))


def stored_spaces(config: Config, resumed: RunFolder | None, peers: Peers) -> dict[str, Any]:
    """The `saved` of a `Runner`: how the environment was read for any weights to be loaded."""

    def read() -> dict[str, Any]:
        if resumed and resumed.has_progress:
            folder, keys = resumed, ["codec", "spec", "config"]
        elif config.train.init_from:
            folder, keys = RunFolder.existing(config.train.init_from), ["codec"]
        else:
            return {}
        header = checkpoints.load_newest(folder.checkpoints, "learner/").header
        return {key: header[key] for key in keys}

    return peers.from_chief(read)


class Logbook:
    """Every worker makes the same calls, and only the chief writes and prints.

    Attributes:
        folder: None until the run has one. Its lines of metrics wait in memory until then.
        window: What has happened since the last line of training metrics.
        is_blank: The run has neither played a step of training nor written a line.
        best: The weights of the best evaluation so far, if `eval.absolute` asks for them.
    """

    def __init__(self, pipeline: Pipeline, callbacks: Sequence[Callback], started: float) -> None:
        self.pipeline, self.config, self.clock = pipeline, pipeline.config, Clock(started)
        self.peers, self.is_chief = pipeline.replicas.peers, pipeline.replicas.is_chief
        self.progress = Progress(pipeline.learner, self.config, Path(), self.is_chief)
        self.progress.description = pipeline.describe()
        self.progress._additions = pipeline.additions
        self.hooks = Hooks(callbacks, self.progress, pipeline.replicas)
        self.display = Display(self.config.train.total_steps, quiet=not self.is_chief)
        self.loop, self.window, self.notices = LoopState(), Window(), Notices(pipeline)
        self.folder: RunFolder | None = None
        self.is_blank, self.best = True, BestPolicy(pipeline.learner)
        self._absolute: dict[str, Any] | None = None
        self._cpu_origin = time.process_time()
        self._untold: list[dict[str, Any]] = []
        self._log: MetricsLog | None = None
        self._unwritten: list[dict[str, Any]] = []
        self._scores: dict[tuple[int, int], dict[str, Any]] = {}
        self._saved_at: tuple[int, int] | None = None
        self._source = None if pipeline.source is None else type(pipeline.source).__name__

    def begin(self, folder: RunFolder | None, resume: bool) -> None:
        """Locks the folder and restores its checkpoint. Call it after every check of the config."""
        restores = bool(folder and resume and self.peers.from_chief(lambda: folder.has_progress))
        if not restores and (origin := self.config.train.init_from):
            checkpoint = self.peers.checkpoint_from_chief(
                lambda: checkpoints.load_newest(RunFolder.existing(origin).checkpoints, "learner/")
            )
            self.display.say(take_weights(self.pipeline.learner, checkpoint, origin))
        self.display.say(banner(self.pipeline))
        self.notices.at_start()
        # Callbacks may write files from the start.
        if folder or self.hooks.callbacks:
            self._open(folder, resume, restores)
        try:
            self.hooks.notify("on_run_start")
        except Exception:
            if self.folder and self.is_chief and not resume:
                self.folder.vacate()
            raise
        if self.folder and not self.progress.env_steps:
            self.save()
        self.clock.count_from(self.progress.env_steps)

    def count(self, rollout: Rollout) -> None:
        self.is_blank = False
        self.progress.env_steps += rollout.steps
        self.window.episodes += rollout.episodes
        for returns in rollout.agent_returns:
            self.window.add(returns)
        if rollout.dropped:
            self.loop.dropped_episodes += rollout.dropped
            logging.warning("A game restarted; %d episodes dropped.", self.loop.dropped_episodes)
        for listener in self.hooks.listeners("on_episode_end"):
            for episode in rollout.episodes:
                listener(self.progress, episode)

    def due(self, what: str) -> bool:
        last, every = {
            "log": (self.loop.logged, self.config.train.log_every),
            "eval": (self.loop.evaluated, self.config.eval.every),
            "checkpoint": (self.loop.saved, self.config.train.checkpoint_every),
        }[what]
        return every > 0 and self.progress.env_steps // every > last // every

    def write_training_line(self) -> None:
        if self.loop.logged == self.progress.env_steps and not self.window.values:
            return
        line = self._write(
            {
                "steps_per_second": self.clock.steps_per_second(self.progress.env_steps),
                **self.window.means(self.pipeline.spec.has_wins),
                "epsilon": float(self.pipeline.learner.epsilon.numpy()),
            }
        )
        self._tell_callbacks()
        self.display.show(line)
        self.loop.logged, self.window = self.progress.env_steps, Window()

    def write_scores(self, scores: dict[str, Any]) -> None:
        self.loop.evaluated, self._scores = self.progress.env_steps, {self._now(): scores}
        self._write_evaluation(scores)
        self._tell_callbacks()
        self.hooks.notify("on_evaluation_end", dict(scores))

    def write_untrained_scores(self, scores: dict[str, Any]) -> None:
        """No hook is called, since callbacks may count on a rollout before any evaluation.

        `on_log` gets the line together with the next one.
        """
        self._write_evaluation(scores)

    def write_absolute_scores(self, scores: dict[str, Any]) -> None:
        self._absolute = {"env_steps": self.best.env_steps, **scores}
        self.display.say(
            f"The best policy, from {self.best.env_steps:,} steps, on {scores['episodes']:,} new "
            f"episodes: {describe_scores(scores)}"
        )

    def save(self) -> Path:
        progress, learner = self.progress, self.pipeline.learner
        largest = divergence.largest_weight(learner)[0]
        if largest == math.inf:
            raise self.failure(f"No checkpoint was written. {explain_weights(learner, '')}")
        self.notices.at_checkpoint(largest)
        folder = self.folder or self._open(None)
        self.write_training_line()
        self.loop.saved, self._saved_at = progress.env_steps, self._now()
        arrays = self.pipeline.get_state() | self.best.get_state()
        if self._log is not None:
            header = progress.description | {
                "progress": {name: getattr(progress, name) for name in _COUNTERS},
                "marks": dataclasses.asdict(self.loop),
                "callbacks": self.hooks.get_state(),
                "source": self._source,
                "wall_seconds": self.clock.wall_seconds,
                "cpu_seconds": time.process_time() - self._cpu_origin,
                "metrics_bytes": self._log.size,
            }
            # Weights that may be diverging must not displace the last ones that were not.
            is_large = largest >= divergence.LARGE_WEIGHT
            checkpoints.save(
                folder.checkpoints,
                checkpoints.Checkpoint(header, arrays),
                progress.env_steps,
                self.config.train.keep_checkpoints,
                spare=divergence.newest_sound(folder.checkpoints, learner) if is_large else None,
            )
        return folder.path

    @property
    def has_unsaved_progress(self) -> bool:
        return self.folder is not None and self._saved_at != self._now()

    def failure(self, message: str) -> RunError:
        """The error for a NaN from the learner, once no diverged checkpoint is the newest."""
        learner = self.pipeline.learner
        has_diverged = divergence.largest_weight(learner)[0] >= divergence.LARGE_WEIGHT
        if has_diverged and self.folder and self.is_chief:
            message += f" {divergence.set_aside_diverged(self.folder.checkpoints, learner)}"
        return RunError(message)

    def finish(self, status: str) -> dict[str, Any]:
        """Saves what is not saved yet, if there is a folder, and gives the summary."""
        interrupted = status == "interrupted"
        if self.has_unsaved_progress or (self.folder and interrupted):
            self.save()
        self.display.close()
        if not interrupted:
            self.notices.at_end(self.progress.update, self.progress.env_steps)
        summary = summarize(self.pipeline, self.progress, self.clock) | {
            "cpu_seconds": time.process_time() - self._cpu_origin,
            "status": status,
            "dropped_episodes": self.loop.dropped_episodes,
            "eval": None if interrupted else self._scores.get(self._now()),
        }
        if self.config.eval.absolute:
            summary["absolute"] = self._absolute
        if self.folder and self.is_chief:
            self.folder.write_summary(summary)
        self.hooks.notify("on_run_end", summary)
        if self.folder and interrupted:
            out = shlex.quote(str(self.folder.path))
            self.display.say(f"Saved a checkpoint. Continue with --resume --out {out}")
        elif self.folder:
            self.display.say(f"Done: {self.folder.path}")
        return summary

    def close(self) -> None:
        self.display.close()
        if self.folder:
            self.folder.release()
        for callback in self.hooks.callbacks:
            callback._on_close()

    def _now(self) -> tuple[int, int]:
        return self.progress.env_steps, self.progress.update

    def _open(
        self, chosen: RunFolder | None, resume: bool = False, restores: bool = False
    ) -> RunFolder:
        folder = chosen or RunFolder(
            self.peers.from_chief(lambda: str(RunFolder.reserve(self.config).path))
        )
        self.peers.from_chief(lambda: folder.claim(resume))
        self.folder, self.progress.run_dir = folder, folder.path
        log_size = self._restore(folder) if restores else 0
        resumed_at = self.progress.env_steps if restores else 0
        if self.is_chief:
            folder.write_config(self.config)
            folder.summary.unlink(missing_ok=True)
            self._log = MetricsLog(folder.metrics, log_size, resumed_at)
            for line in self._unwritten:
                self._log.write(line)
        resumed = f", resumed at {resumed_at:,} steps" if resumed_at else ""
        self.display.say(f"Run folder: {folder.path}{resumed}")
        return folder

    def _restore(self, folder: RunFolder) -> int:
        """Gives the size that `metrics.jsonl` had at the checkpoint."""
        header, arrays = self.peers.checkpoint_from_chief(
            lambda: checkpoints.load_newest(folder.checkpoints)
        )
        if "progress" not in header:
            raise UsageError(
                f"{folder.path} holds weights only, so it cannot be resumed. Start a new run from "
                "them with train.init_from."
            )
        require_same_job(header["config"], self.config)
        if header.get("source") != self._source:
            raise UsageError(
                f"{folder.path} took its batches from {header.get('source') or 'its environment'}, "
                "so a resume must too. To change that, start a new run with train.init_from."
            )
        self.pipeline.set_state(arrays, f"The checkpoint in {folder.checkpoints}")
        for name in _COUNTERS:
            setattr(self.progress, name, header["progress"][name])
        self.loop = LoopState(**header["marks"])
        # Only a replay buffer keeps the data that pending updates need.
        self.loop.updates_owed *= self.pipeline.learner.off_policy
        self.is_blank = not (self.progress.env_steps or header["metrics_bytes"])
        if self.config.eval.absolute:
            self.best.set_state(arrays)
            if self.progress.env_steps and not header["config"]["eval"].get("absolute"):
                logging.warning(
                    "eval.absolute was off so far, so the best policy is chosen only among the "
                    "evaluations from %s steps on.",
                    f"{self.progress.env_steps:,}",
                )
        self.clock.earlier = header["wall_seconds"]
        self._cpu_origin -= header.get("cpu_seconds", 0)
        self.hooks.set_state(header["callbacks"])
        return header["metrics_bytes"]

    def _write_evaluation(self, scores: dict[str, Any]) -> None:
        steps = self.progress.env_steps
        if self.config.eval.absolute:
            self.best.consider(scores["return_mean"], steps)
        self._write({f"eval/{name}": value for name, value in scores.items()})
        self.display.say(f"Evaluation at {steps:,} steps: {describe_scores(scores)}")

    def _write(self, values: dict[str, Any]) -> dict[str, Any]:
        place = {"env_steps": self.progress.env_steps, "update": self.progress.update}
        line = place | {"wall_seconds": round(self.clock.wall_seconds, 3)} | values
        if self._log is not None:
            self._log.write(line)
        elif self.folder is None:
            self._unwritten.append(line)
        self.is_blank = False
        self._untold.append(line)
        return line

    def _tell_callbacks(self) -> None:
        while self._untold:
            self.hooks.notify("on_log", dict(self._untold.pop(0)))
