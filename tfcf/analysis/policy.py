"""Released programs import `Policy` from here. It lives in `tfcf.saved.policy`."""

from tfcf.saved.policy import Policy, load_policy

__all__ = ["Policy", "load_policy"]
