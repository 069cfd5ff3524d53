"""Who earned the reward: each agent's counterfactual advantage, from branched roll-outs."""

from tfcf.analysis.credit.command import credit

__all__ = ["credit"]
