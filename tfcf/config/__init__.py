"""Settings: their schema, and how they are read, checked and written. Imports no TensorFlow."""

from tfcf.config.loading import load_config, override, with_env_factory, with_learner
from tfcf.config.schema import Config
from tfcf.config.writing import dump_config

__all__ = ["Config", "dump_config", "load_config", "override", "with_env_factory", "with_learner"]
