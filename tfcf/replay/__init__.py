"""The replay buffer. It also exports what a user's own counterfactual transform needs."""

from tfcf.augment.symmetry.relabeling import Symmetry
from tfcf.augment.transform import Context, Transform
from tfcf.extras import Branches

__all__ = ["Branches", "Context", "Symmetry", "Transform"]
