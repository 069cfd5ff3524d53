"""Calls the callbacks, and checks what they give back."""

import difflib
import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from absl import logging

from tfcf.batch import Batch
from tfcf.collection.source import checked_batch
from tfcf.config.plugins import make_plugin
from tfcf.config.schema import Plugin
from tfcf.distribute.replicas import Replicas
from tfcf.errors import UsageError
from tfcf.training.callback import Callback, Progress

_RESERVED_METRICS = {"env_steps", "update", "wall_seconds", "steps_per_second"}


def make_callbacks(named: Sequence[Plugin], given: Sequence[Callback]) -> list[Callback]:
    callbacks = [*(make_plugin(plugin, "callbacks") for plugin in named), *given]
    for callback in callbacks:
        if isinstance(callback, type) and issubclass(callback, Callback):
            raise UsageError(f"callbacks: give an instance, as in {callback.__name__}().")
        if not isinstance(callback, Callback):
            raise UsageError(f"callbacks: {callback!r} is not an instance of tfcf.Callback.")
        _warn_of_unknown_hooks(type(callback))
    return callbacks


def _warn_of_unknown_hooks(kind: type[Callback]) -> None:
    hooks = [name for name in vars(Callback) if name.startswith("on_")]
    for name in dir(kind):
        if name.startswith("on_") and name not in hooks and callable(getattr(kind, name)):
            nearest = difflib.get_close_matches(name, hooks, n=1, cutoff=0)[0]
            message = "%s.%s is no hook, so the run never calls it. Did you mean %s?"
            logging.warning(message, kind.__name__, name, nearest)


def receive_batches(callbacks: Sequence[Callback]) -> bool:
    return any(_listeners(callbacks, hook) for hook in ("on_rollout_end", "on_update_start"))


def _listeners(callbacks: Sequence[Callback], hook: str) -> list[Callable[..., Any]]:
    """Only hooks that are overridden, so that no data is fetched for nobody."""
    methods = [getattr(callback, hook) for callback in callbacks]
    return [m for m in methods if getattr(m, "__func__", None) is not getattr(Callback, hook)]


class Hooks:
    def __init__(
        self, callbacks: Sequence[Callback], progress: Progress, replicas: Replicas
    ) -> None:
        self.callbacks, self.progress, self.replicas = callbacks, progress, replicas

    def listeners(self, hook: str) -> list[Callable[..., Any]]:
        return _listeners(self.callbacks, hook)

    def notify(self, hook: str, *arguments: Any) -> None:
        for listener in self.listeners(hook):
            listener(self.progress, *arguments)

    def offer_batch(self, hook: str, shards: list[Batch]) -> list[Batch]:
        """The shards, or those of the batch that the callbacks put in their place."""
        listeners = self.listeners(hook)
        if not listeners:
            return shards
        batch = original = self.replicas.join_batch(shards)
        for listener in listeners:
            returned = listener(self.progress, batch)
            if not isinstance(returned, Batch | None):
                raise UsageError(
                    f"{_name(listener)} must return None or a tfcf.Batch, not {type(returned)}."
                )
            if returned is not None:
                batch = checked_batch(returned, self.progress.learner, _name(listener))
        return shards if batch is original else self.replicas.split_batch(batch)

    def more_metrics(self, metrics: dict[str, float]) -> dict[str, float]:
        for listener in self.listeners("on_update_end"):
            metrics = metrics | checked_metrics(
                listener(self.progress, dict(metrics)), _name(listener)
            )
        return metrics

    def get_state(self) -> dict[str, Any]:
        states = {name: callback.get_state() for name, callback in self._named().items()}
        for name, state in states.items():
            try:
                json.dumps(state)
            except (TypeError, ValueError) as error:
                raise UsageError(f"get_state of {name} must give JSON data: {error}.") from error
        return states

    def set_state(self, states: Mapping[str, Any]) -> None:
        named = self._named()
        for name, state in states.items():
            if state is not None and name in named:
                named[name].set_state(state)
            elif state is not None:
                logging.warning("The run had the callback %s, and goes on without it.", name)

    def _named(self) -> dict[str, Callback]:
        """By class and turn, so that adding a callback on a resume does not shift the others."""
        turns: Counter[str] = Counter()
        named = {}
        for callback in self.callbacks:
            kind = type(callback).__name__
            named[f"{kind}/{turns[kind]}"] = callback
            turns[kind] += 1
        return named


def checked_metrics(given: Any, origin: str) -> dict[str, float]:
    """Numbers to log, from a user's code."""
    try:
        metrics = {str(name): float(value) for name, value in (given or {}).items()}
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"{origin}: expected a dict of numbers, not {given!r}.") from error
    if taken := _RESERVED_METRICS & metrics.keys():
        raise UsageError(f"{origin} cannot log {min(taken)!r}: the run does.")
    return metrics


def _name(listener: Callable[..., Any]) -> str:
    return getattr(listener, "__qualname__", repr(listener))
