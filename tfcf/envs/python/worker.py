"""The worker process: steps its share of the environments when asked."""

import contextlib
import faulthandler
import mmap
import os
import pickle
import signal
import traceback
from multiprocessing.connection import Connection
from typing import Any

from tfcf.envs.python.arrays import lay_out
from tfcf.envs.python.describe import Description
from tfcf.envs.python.group import EnvGroup
from tfcf.errors import RunError, UsageError


class _Worker:
    def __init__(self, memory: int) -> None:
        self._memory = memory
        self.group: EnvGroup | None = None

    def answer(self, command: str, *arguments: Any) -> Any:
        if command == "make":
            self.group = EnvGroup(_load_recipe(arguments[0]), arguments[1])
            return None
        if command == "attach":
            return self._attach(*arguments)
        return getattr(self.group, command)(*arguments)

    def _attach(self, description: Description, num_envs: int) -> None:
        assert self.group is not None
        buffer = mmap.mmap(self._memory, 0)
        self.group.attach(description, *lay_out(description.spec, num_envs, buffer))


def _load_recipe(pickled: bytes) -> Any:
    try:
        return pickle.loads(pickled)
    except Exception as error:
        raise UsageError(
            f"A worker cannot load the environment factory or env.kwargs: {error!r}. Put the "
            "factory in a module on the Python path, or set env.workers to 0."
        ) from error


def serve(channel: int, log: int, memory: int) -> None:
    """Answers (error, result) to each command, until the parent closes the connection."""
    for descriptor in (channel, log, memory):
        os.set_inheritable(descriptor, False)
    # Schedulers signal every process of a job; the parent decides when to stop.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    faulthandler.enable(log)
    faulthandler.register(signal.SIGUSR1, log)
    connection, worker = Connection(channel), _Worker(memory)
    with contextlib.suppress(EOFError, OSError):
        while True:
            message = connection.recv()
            try:
                reply = pickle.dumps((None, worker.answer(*message)))
            except (UsageError, RunError) as error:
                kind = UsageError if isinstance(error, UsageError) else RunError
                reply = pickle.dumps((kind(str(error)), None))
            except Exception:
                reply = pickle.dumps(
                    (RunError(f"A worker failed:\n{traceback.format_exc()}"), None)
                )
            connection.send_bytes(reply)
    if worker.group is not None:
        worker.group.close()
