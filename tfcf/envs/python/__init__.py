"""PettingZoo and Gymnasium environments, in this process or in workers. Imports no TensorFlow."""

from tfcf.envs.python.make import make_host_envs

__all__ = ["make_host_envs"]
