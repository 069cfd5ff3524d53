"""For environment workers, so it imports no TensorFlow."""

from odd_envs import Faulty


class FailsLater(Faulty):
    """Passes the inspection at start-up, and goes wrong at the second step of training."""

    def reset(self, seed=None, options=None):
        return super().reset(seed=1 if seed and seed > 1000 else 0)
