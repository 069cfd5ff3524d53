"""The replay buffer. It also exports what a user's own counterfactual transform needs."""

from tfcf.augment.learned.model import EnvModel, Prediction
from tfcf.augment.symmetry.relabeling import Symmetry
from tfcf.augment.transform import Context, Transform
from tfcf.extras import Branches

__all__ = ["Branches", "Context", "EnvModel", "Prediction", "Symmetry", "Transform"]
