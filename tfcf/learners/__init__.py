"""The built-in algorithms, to subclass."""

from tfcf.learners.base import Decision, Schedule
from tfcf.learners.coma import COMA
from tfcf.learners.ddpg import IDDPG, MADDPG
from tfcf.learners.iac import IAC, CentralV
from tfcf.learners.iql import IQL, QMIX, VDN
from tfcf.learners.ppo import IPPO, MAPPO

__all__ = [
    "COMA",
    "IAC",
    "IDDPG",
    "IPPO",
    "IQL",
    "MADDPG",
    "MAPPO",
    "QMIX",
    "VDN",
    "CentralV",
    "Decision",
    "Schedule",
]
