"""The two kinds of failure that the command line reports without a traceback."""

__all__ = ["RunError", "UsageError"]


class UsageError(ValueError):
    """A user's mistake: a config, a flag, a folder or an environment that cannot work. Exit 2."""


class RunError(RuntimeError):
    """A run that began and cannot go on: a NaN, a lost worker, a full disk. Exit 1."""


class NotFiniteError(RunError):
    """The learner's own computation gave a NaN or an infinity."""


class PolicyError(RunError):
    """Play stopped at a NaN or an infinity that came from the policy, not from the environment."""
