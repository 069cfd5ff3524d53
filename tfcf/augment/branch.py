"""`branch`: what would have followed had one agent acted otherwise, all else being equal."""

import tensorflow as tf

from tfcf import ops
from tfcf.augment import worlds
from tfcf.augment.alternatives import drawn_actions, joint_actions, other_actions
from tfcf.augment.transform import Context, Transform
from tfcf.batch import Batch
from tfcf.config.transforms import BranchOptions
from tfcf.envs.task import Task
from tfcf.errors import UsageError
from tfcf.extras import BRANCH_PREFIX, FEEDS_ACTOR, Branches
from tfcf.learners.base import Learner, hidden_states
from tfcf.ops.random import step_keys
from tfcf.ops.shapes import merge, repeat, split
from tfcf.step import Step

_ALTERNATIVES, _FUTURE = range(2)


class Branch(Transform):
    """On a tensor task it simulates here. Python environments try the actions of `propose` while
    they play, and their branches arrive with the rollout.

    Attributes:
        count: K, each agent's alternatives in a step.
    """

    def __init__(self, options: BranchOptions) -> None:
        self.options = options

    def build(self, learner: Learner, task: Task | None) -> None:
        spec, options = learner.spec, self.options
        if learner.team_policy.acts_in_turn:
            raise UsageError(
                "it changes one agent's action and keeps the others', which does not fit a policy "
                "whose agents act in turn."
            )
        self.learner, self.simulates = learner, task is not None
        if options.stage is None and learner.off_policy and self.simulates:
            # A world is far smaller than the branches that grow from it.
            self.stage = "sample"
        if not self.simulates and (self.stage != "insert" or options.depth > 1):
            raise UsageError(
                "a Python environment branches while it plays, one step deep. Leave out `stage` "
                "and `depth`, or write it as a tensor task."
            )
        if spec.action_kind == "discrete":
            most = max(1, spec.num_actions - 1)
            self.count = most if options.actions == "all" else min(most, options.actions)
        elif options.actions == "all":
            kind = spec.action_kind.replace("_", "-")
            raise UsageError(f"actions: {kind} actions are drawn from the policy. Give a number.")
        else:
            self.count = options.actions

    def propose(
        self, step: Step, hidden_state: tf.Tensor, taken: tf.Tensor, keys: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """R real steps -> their branches' joint actions [R, J, N, ...] and shares [R, J]."""
        learner, count = self.learner, self.count
        if learner.spec.action_kind == "discrete":
            others, shares = other_actions(learner.spec, taken, step.action_mask, keys, count)
        else:
            others, shares = drawn_actions(learner, step, hidden_state, keys, count)
        return joint_actions(taken, others, shares, step.alive)

    def apply(self, batch: Batch, context: Context) -> Batch:
        if self.feeds == "all":
            batch = batch.replace(extras=batch.extras | {FEEDS_ACTOR: tf.ones_like(batch.valid)})
        if context.task is None:
            return batch
        learner, depth = self.learner, self.options.depth
        states = tf.zeros([*batch.alive.shape, 0])
        if depth > 1 or learner.spec.action_kind != "discrete":
            states = hidden_states(learner, learner.scaled(batch))
        keys = merge(step_keys(context.keys, batch.length))
        step = Step(*(merge(getattr(batch, name)[:-1]) for name in Step._fields))
        before, after, taken = merge((states[:-1], states[1:], batch.actions))
        actions, share = self.propose(step, before, taken, ops.fold(keys, _ALTERNATIVES))
        share = tf.where(merge(batch.valid & ~batch.synthetic)[:, None], share, 0.0)

        world, noise = merge(worlds.recall(context.task, batch))
        shared = (world, step.alive, after, noise, ops.fold(keys, _FUTURE))
        world, *rest = repeat(shared, share.shape[1])
        fork = worlds.Fork(world, merge(actions), *rest)
        # Q-learning and DDPG value the greedy policy; the others value the one that explores.
        ending = worlds.play_on(context.task, learner, fork, depth, greedy=learner.off_policy)
        share = merge(share)
        context.count(tf.where(share > 0, ending.steps, 0.0))
        branches = Branches(
            actions=fork.actions,
            share=share,
            weight=tf.fill(share.shape, self.weight),
            rewards=ending.rewards,
            agent_rewards=ending.agent_rewards,
            discount=ending.discount,
            **ending.view._asdict(),
            first=ending.first,
            last_actions=ending.last_actions if depth > 1 else None,
            memory=ending.hidden_state if depth > 1 else None,
        )
        branches = split(branches, (*batch.valid.shape, actions.shape[1]))
        kept = {
            name: value
            for name, value in batch.extras.items()
            if not name.startswith(BRANCH_PREFIX)
        }
        return batch.replace(extras=kept | branches.to_extras())
