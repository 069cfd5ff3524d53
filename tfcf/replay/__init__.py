"""Replay buffers, and transforms that add counterfactual experience."""

from tfcf.replay.branches import Branches
from tfcf.replay.relabeling import Symmetry
from tfcf.replay.transform import Context, Transform

__all__ = ["Branches", "Context", "Symmetry", "Transform"]
