"""PettingZoo and Gymnasium environments, in this process or in workers. Imports no TensorFlow."""

from tfcf.envs.python.inspection import inspect_env
from tfcf.envs.python.make import make_host_envs

__all__ = ["inspect_env", "make_host_envs"]
