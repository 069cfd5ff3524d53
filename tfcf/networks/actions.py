"""Distributions over every kind of action, on TensorFlow Probability."""

import functools
import math

import tensorflow as tf
import tensorflow_probability as tfp

from tfcf.errors import UsageError
from tfcf.ops import fold, gumbel, legal_argmax, normal, select, uniform
from tfcf.ops.choices import IMPOSSIBLE
from tfcf.ops.random import step_keys
from tfcf.spec import EnvSpec


def policy_outputs(spec: EnvSpec) -> int:
    """How many numbers an actor gives for an `ActionDistribution`."""
    return spec.num_actions + (spec.choices[0] if spec.two_level else 0) + 2 * spec.num_continuous


def split_actions(spec: EnvSpec, actions: tf.Tensor) -> tuple[list[tf.Tensor], tf.Tensor | None]:
    """Actions [..., N, ...] -> each choice, int32 [..., N], and the values [..., N, C] if any."""
    if spec.action_kind == "discrete":
        return [actions], None
    count = len(spec.choices)
    choices = [tf.cast(actions[..., index], tf.int32) for index in range(count)]
    return choices, actions[..., count:] if spec.num_continuous else None


def encode_actions(spec: EnvSpec, actions: tf.Tensor) -> tf.Tensor:
    """Actions as a network's input: one-hot choices, then the values as played, [..., N, E]."""
    choices, values = split_actions(spec, actions)
    parts = [tf.one_hot(choice, size) for choice, size in zip(choices, spec.choices, strict=True)]
    if values is not None:
        parts.append(tf.clip_by_value(values, -1.0, 1.0) * spec.continuous_mask())
    return tf.concat(parts, -1)


class Choice:
    """One discrete choice: a softmax over the legal options, with an optional epsilon floor.

    logits and legal are [..., A]. A row with no legal option takes option 0.
    """

    def __init__(self, logits: tf.Tensor, legal: tf.Tensor, epsilon: tf.Tensor | None) -> None:
        stuck = ~tf.reduce_any(legal, -1, keepdims=True)
        self.legal = legal | (stuck & (tf.range(legal.shape[-1]) < 1))
        self.preferences = self.logits = tf.where(self.legal, logits, IMPOSSIBLE)
        if epsilon is not None:
            allowed = tf.cast(self.legal, tf.float32)
            floor = allowed * (epsilon / tf.reduce_sum(allowed, -1, keepdims=True))
            probs = (1 - epsilon) * tf.nn.softmax(self.preferences) + floor
            self.logits = tf.where(self.legal, tf.math.log(probs + 1e-20), IMPOSSIBLE)

    @functools.cached_property
    def distribution(self) -> "tfp.distributions.Categorical":
        return tfp.distributions.Categorical(logits=self.logits)

    def log_prob(self, choice: tf.Tensor) -> tf.Tensor:
        # Slots that are masked later may hold anything, and must stay finite until then.
        log_prob = self.distribution.log_prob(tf.clip_by_value(choice, 0, self.legal.shape[-1] - 1))
        return tf.where(log_prob < IMPOSSIBLE / 2, math.log(1e-20), log_prob)

    def sample(self, keys: tf.Tensor) -> tf.Tensor:
        """keys [...], for logits [..., N, A]. Gumbel-max, as TFP cannot draw from one key a row."""
        return legal_argmax(
            self.logits + gumbel(keys, self.logits.shape[len(keys.shape) :]), self.legal
        )

    def mode(self) -> tf.Tensor:
        return legal_argmax(self.preferences, self.legal)


class ActionDistribution:
    """The agents' policy at some time steps.

    `outputs` [..., N, policy_outputs(spec)] holds the logits, laid out as the action mask is; for
    two-level actions then the first choice's logits; then the means and standard deviations of the
    continuous values. Each method gives one result an agent, [..., N].
    """

    def __init__(
        self, spec: EnvSpec, outputs: tf.Tensor, legal: tf.Tensor, epsilon: tf.Tensor | None = None
    ) -> None:
        self.spec, self._leading = spec, tf.TensorShape(outputs.shape[:-2])
        logits, rest = outputs[..., : spec.num_actions], outputs[..., spec.num_actions :]
        self._choices: list[Choice] = []
        self._second: Choice | None = None
        self._normal: tfp.distributions.Normal | None = None
        if spec.two_level:
            table = [*legal.shape[:-1], *spec.choices]
            legal = tf.reshape(legal, table)
            self._choices = [Choice(rest, tf.reduce_any(legal, -1), epsilon)]
            self._second = Choice(tf.reshape(logits, table), legal, epsilon)
        elif spec.choices:
            blocks = zip(*(tf.split(x, spec.choices, -1) for x in (logits, legal)), strict=True)
            self._choices = [Choice(own, allowed, epsilon) for own, allowed in blocks]
        if spec.num_continuous:
            mean, raw_std = tf.split(rest, 2, -1)
            # The standard deviation starts near 0.6 and stays between e^-5 and e.
            self._normal = tfp.distributions.Normal(mean, tf.exp(6 * tf.sigmoid(raw_std + 1.1) - 5))

    @property
    def probs(self) -> tf.Tensor:
        """For plain discrete actions: each action's probability, [..., N, A]."""
        return self._choices[0].distribution.probs_parameter()

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        choices, values = split_actions(self.spec, actions)
        terms = [
            part.log_prob(choice) for part, choice in zip(self._choices, choices, strict=False)
        ]
        if self._second:
            each_first = tf.broadcast_to(choices[1][..., None], self._second.legal.shape[:-1])
            terms.append(select(self._second.log_prob(each_first), choices[0]))
        if self._normal is not None:
            terms.append(self._sum_values(self._normal.log_prob(values)))
        return tf.add_n(terms)

    def entropy(self) -> tf.Tensor:
        terms = [part.distribution.entropy() for part in self._choices]
        if self._second:
            terms.append(tf.reduce_sum(self.probs * self._second.distribution.entropy(), -1))
        if self._normal is not None:
            terms.append(self._sum_values(self._normal.entropy()))
        return tf.add_n(terms)

    def sample(self, keys: tf.Tensor) -> tf.Tensor:
        """Draws from keys [B], for outputs [B, N, *] or, anew at each step, [T, B, N, *]."""
        if len(self._leading) == len(keys.shape) + 1 == 2:
            keys = step_keys(keys, self._leading[0])
        if not self._leading.is_compatible_with(keys.shape):
            raise UsageError(
                f"sample takes a key for each row, but got keys of shape {keys.shape} for a policy "
                f"of shape {self._leading} before its agents."
            )
        choices = [part.sample(fold(keys, index)) for index, part in enumerate(self._choices)]
        second = self._second.sample(fold(keys, 1)) if self._second else None
        values = None
        if self._normal is not None:
            noise = normal(fold(keys, len(choices)), self._normal.loc.shape[-2:])
            values = self._normal.loc + self._normal.scale * noise
        return self._join(choices, second, values)

    def mode(self) -> tf.Tensor:
        """The greedy actions."""
        return self._join(
            [part.mode() for part in self._choices],
            self._second.mode() if self._second else None,
            None if self._normal is None else self._normal.loc,
        )

    def _sum_values(self, terms: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(tf.where(self.spec.continuous_mask(), terms, 0.0), -1)

    def _join(
        self, choices: list[tf.Tensor], second: tf.Tensor | None, values: tf.Tensor | None
    ) -> tf.Tensor:
        """`second` [..., N, first choices] holds a second choice for each first one."""
        if self.spec.action_kind == "discrete":
            return choices[0]
        parts = [tf.cast(choice, tf.float32)[..., None] for choice in choices]
        if second is not None:
            parts.append(select(tf.cast(second, tf.float32), choices[0])[..., None])
        if values is not None:
            parts.append(tf.where(self.spec.continuous_mask(), values, 0.0))
        return tf.concat(parts, -1)


class EpsilonGreedy(ActionDistribution):
    """The best legal action by `q` [..., N, A], or with chance `epsilon` any legal one.

    It acts without the softmax and the noise on every action that the general case needs.
    """

    def __init__(self, spec: EnvSpec, q: tf.Tensor, legal: tf.Tensor, epsilon: tf.Tensor) -> None:
        self._best, self._epsilon = legal_argmax(q, legal), epsilon
        # The argmax would hide a NaN, which has to be reported.
        self._faults = tf.where(legal & ~tf.math.is_finite(q), math.nan, 0.0)
        logits = tf.one_hot(self._best, spec.num_actions, 0.0, IMPOSSIBLE) + self._faults
        super().__init__(spec, logits, legal, epsilon)
        self._allowed = tf.cast(self._choices[0].legal, tf.float32)
        self._count = tf.reduce_sum(self._allowed, -1)

    def log_prob(self, actions: tf.Tensor) -> tf.Tensor:
        chance = self._epsilon * select(self._allowed, actions) / self._count
        chance += tf.where(tf.equal(actions, self._best), 1 - self._epsilon, 0.0)
        return tf.math.log(chance + 1e-20) + tf.reduce_sum(self._faults, -1)

    def sample(self, keys: tf.Tensor) -> tf.Tensor:
        dice, place = (uniform(fold(keys, use), self._best.shape[1:]) for use in range(2))
        passed = tf.cumsum(self._allowed, -1) < (place * self._count)[..., None]
        drawn = tf.reduce_sum(tf.cast(passed, tf.int32), -1)
        return tf.where(dice < self._epsilon, drawn, self._best)

    def mode(self) -> tf.Tensor:
        return self._best
