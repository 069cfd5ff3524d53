"""The Keras layers and action distributions that learners are built from."""

from tfcf.networks.actions import ActionDistribution, EpsilonGreedy, encode_actions
from tfcf.networks.actor import Actor
from tfcf.networks.critic import Critic
from tfcf.networks.mixers import MonotonicMixer
from tfcf.networks.normalizer import Normalizer
from tfcf.networks.policy import TeamPolicy

__all__ = [
    "ActionDistribution",
    "Actor",
    "Critic",
    "EpsilonGreedy",
    "MonotonicMixer",
    "Normalizer",
    "TeamPolicy",
    "encode_actions",
]
