"""A learner with a fault that shows only on several replicas."""

from tfcf.learners import COMA


class SteepOnReplicas(COMA):
    def gradients(self, batch, targets, variables, scale):
        steeper = 1.05 if self.config.distribute.replicas == 2 else 1.0
        return super().gradients(batch, targets, variables, steeper * scale)
