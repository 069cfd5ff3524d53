"""The built-in algorithms, to subclass, and everything that they are written with."""

from tfcf.learners import branch_losses, central
from tfcf.learners.actor_critic import ActorCritic
from tfcf.learners.coma import COMA
from tfcf.learners.ddpg import IDDPG, MADDPG
from tfcf.learners.iac import IAC, CentralV
from tfcf.learners.iql import IQL
from tfcf.learners.loss import explained_variance, importance_mask
from tfcf.learners.phases import Optimizer, Phase, Schedule
from tfcf.learners.ppo import IPPO, MAPPO
from tfcf.learners.qmix import QMIX, VDN
from tfcf.learners.returns import team_returns
from tfcf.step import Decision, Step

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
    "ActorCritic",
    "CentralV",
    "Decision",
    "Optimizer",
    "Phase",
    "Schedule",
    "Step",
    "branch_losses",
    "central",
    "explained_variance",
    "importance_mask",
    "team_returns",
]
