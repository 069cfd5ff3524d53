"""Environments for the tests of asynchronous actors. Imports no TensorFlow."""

import time
from pathlib import Path

from toy_envs import Cue


class Handshake(Cue):
    """Once `folder` has a file `armed`, the first to step waits until another has made six."""

    length = 100

    def __init__(self, folder):
        super().__init__()
        self.folder = Path(folder)

    def step(self, actions):
        if self.time == 6:
            (self.folder / "ahead").touch()
        try:
            (self.folder / "armed").rename(self.folder / "taken")
        except FileNotFoundError:
            return super().step(actions)
        while not (self.folder / "ahead").exists():
            time.sleep(0.01)
        return super().step(actions)


class Failing(Cue):
    """Raises or hangs in its tenth step."""

    length = 100

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def step(self, actions):
        if self.time == 9 and self.fault == "hang":
            time.sleep(600)
        if self.time == 9:
            raise ZeroDivisionError
        return super().step(actions)
