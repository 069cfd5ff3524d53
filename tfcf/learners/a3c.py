"""A3C (Mnih et al. 2016): an advantage actor-critic that ignores how far its actors lag.

The losses are IAC's, by default on the n-step returns y of a whole rollout:

    critic  (y - V)²
    actor   -(y - V) log π(u | τ), less the entropy bonus

In the paper each actor computes a gradient with its own older weights, and adds it to the shared
ones without a lock. Here the actors send their steps, and the learner takes one gradient at its
newest weights. So what is stale is the actions, not the gradient. Neither form corrects for that,
as `impala` does.
"""

from tfcf.config.learners import A3cSettings
from tfcf.learners.iac import IAC


class A3C(IAC):
    Settings = A3cSettings
    ignores_lag = True
