"""The maths, as functions of tensors."""

from tfcf.ops.choices import counterfactual_advantage, legal_argmax, select
from tfcf.ops.random import fold, gumbel, normal, uniform
from tfcf.ops.reduce import masked_mean, standardize
from tfcf.ops.returns import lambda_returns, n_step_returns

__all__ = [
    "counterfactual_advantage",
    "fold",
    "gumbel",
    "lambda_returns",
    "legal_argmax",
    "masked_mean",
    "n_step_returns",
    "normal",
    "select",
    "standardize",
    "uniform",
]
