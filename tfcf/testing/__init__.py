"""Checks for your own learner, and for a whole config."""

from tfcf.testing.config_check import check_config
from tfcf.testing.learner_check import check_learner

__all__ = ["check_config", "check_learner"]
