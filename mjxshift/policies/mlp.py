"""A feed-forward policy, which is what the learners give and checkpoints are imported as."""

import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.actions import best_choices, choice_counts
from mjxshift.policies.policy import Policy
from mjxshift.policies.recorded_spaces import SAME_TASK, check_action_bounds
from mjxshift.wrappers.discretizer import OneHot
from mjxshift.wrappers.filter import is_traced
from shifts.pytree import static
from shifts.spaces import shapes_in

ACTIVATIONS: dict[str, Callable[[jax.Array], jax.Array]] = {
    "tanh": jnp.tanh,
    "relu": jax.nn.relu,
    "elu": jax.nn.elu,
    "selu": jax.nn.selu,
    "leaky_relu": jax.nn.leaky_relu,
    "gelu": functools.partial(jax.nn.gelu, approximate=False),
    "silu": jax.nn.silu,
    "mish": jax.nn.mish,
    "sigmoid": jax.nn.sigmoid,
    "softplus": jax.nn.softplus,
    "identity": lambda x: x,
}

Head = Literal["clip", "squash", "choice"]


class MlpPolicy(Policy):
    """Computes `head(network(clip((obs - obs_mean) / obs_std, -obs_clip, obs_clip)))`.

    Attributes:
        weights, biases: one (inputs, outputs) matrix and one vector for each layer.
        low, high: the bounds of the action, in its shape. For `choice` they are the first and the
            last integer of each entry, whose logits lie side by side in the network's output.
        head: `clip` clips to the bounds, `squash` maps a tanh onto them, `choice` takes the best.
        choices: for `choice`, how many logits each entry of the action has.
        levels: for a `choice` among the intervals of a discretised action, the continuous value
            that each logit stands for. With them the policy also runs on the continuous task.
        answer: whether a `choice` comes as an `index`, `one_hot` or as its `level`.
        obs_keys: the entries of a dict observation, in the order in which they are joined. With
            none given, all in alphabetical order.
    """

    weights: tuple[Any, ...]
    biases: tuple[Any, ...]
    obs_mean: Any
    obs_std: Any
    obs_clip: Any
    low: Any
    high: Any
    activation: str = static(default="tanh")
    head: Head = static(default="clip")
    choices: tuple[int, ...] = static(default=())
    obs_keys: tuple[str, ...] = static(default=())
    levels: Any = None
    answer: Literal["index", "one_hot", "level"] = static(default="index")

    def __call__(self, obs: Any) -> jax.Array:
        x = features(obs, self.obs_keys)
        if len(x) != len(self.weights[0]):
            raise UsageError(
                f"The policy takes one observation of {len(self.weights[0])} numbers, not "
                f"{len(x)}. For a batch, use jax.vmap."
            )
        x = (x - self.obs_mean) / self.obs_std
        x = jnp.clip(x, -self.obs_clip, self.obs_clip)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = ACTIVATIONS[self.activation](x) if layer else x
            # A GPU's default would round the inputs to 10 bits, and so change the policy.
            x = jnp.dot(x, weight, precision="highest") + bias
        return self._action(x)

    def _action(self, x: jax.Array) -> jax.Array:
        shape = jnp.shape(self.low)
        if self.head == "choice":
            return self._chosen(x)
        if self.head == "squash":
            return self.low + (jnp.tanh(x.reshape(shape)) + 1) / 2 * (self.high - self.low)
        return jnp.clip(x.reshape(shape), self.low, self.high)

    def fitted(self, observations: gymnasium.Space, actions: gymnasium.Space) -> "MlpPolicy":
        shapes = shapes_in(observations)
        missing = [key for key in self.obs_keys if not (isinstance(shapes, dict) and key in shapes)]
        if missing:
            raise UsageError(f"The policy reads {missing}, which this task does not observe.")
        inputs = jax.eval_shape(lambda obs: features(obs, self.obs_keys), shapes).size
        expected = len(self.weights[0])
        fitted = self.replace(answer=self._answer_for(actions)) if self.head == "choice" else self
        shape = (sum(self.choices),) if fitted.answer == "one_hot" else np.shape(self.low)
        if (inputs, actions.shape) != (expected, shape):
            frames = expected // max(inputs, 1)
            may_stack = frames > 1 and frames * inputs == expected and actions.shape == shape
            hint = f" If it was trained under VecFrameStack, import it with --frame-stack {frames}."
            raise UsageError(
                f"The policy takes {expected} observations and gives actions of the shape "
                f"{shape}; this task has {inputs} and {actions.shape}. "
                "Use a policy that was trained on this task, with the same arguments."
                + (hint if may_stack else "")
            )
        if self.head == "choice":
            self._check_choices(actions)
        elif not is_traced((self.low, self.high)):
            check_action_bounds(self.low, self.high, actions)
        return fitted

    def _check_choices(self, actions: gymnasium.Space) -> None:
        counts = choice_counts(actions)
        if counts and getattr(actions, "blocks", counts) != self.choices:
            raise UsageError(
                f"The policy chooses among {', '.join(map(str, self.choices))} actions; this "
                f"task takes {actions}. {SAME_TASK}"
            )
        numbers = (*self.weights, *self.biases, self.obs_mean, self.obs_std)
        # The best of logits that are NaN is a legal action, so no episode would show it.
        if not is_traced(numbers) and any(np.isnan(part).any() for part in numbers):
            warnings.warn(
                "The policy's weights hold NaN, so its choices mean nothing. Train it again.",
                stacklevel=2,
            )

    def _answer_for(self, actions: gymnasium.Space) -> str:
        if isinstance(actions, OneHot):
            return "one_hot"
        if not np.issubdtype(actions.dtype, np.floating):
            return "index"
        if self.levels is None:
            raise UsageError(
                "The policy chooses among discrete actions, but this task's are continuous. Give "
                "the task the transforms that the policy was trained with."
            )
        return "level"

    def _chosen(self, logits: jax.Array) -> jax.Array:
        starts = np.cumsum(self.choices) - self.choices
        best = best_choices(logits, self.choices)
        if self.answer == "one_hot":
            return jnp.zeros(len(logits), int).at[starts + best].set(1)
        if self.answer == "level":
            return jnp.asarray(self.levels)[starts + best].reshape(jnp.shape(self.low))
        return best.reshape(jnp.shape(self.low)) + jnp.asarray(self.low, best.dtype)


class ClippedMlpPolicy(MlpPolicy):
    """Clips the network's outputs to `limit` either way before its head, as SAC with gSDE does."""

    limit: float = static(default=2.0)

    def _action(self, x: jax.Array) -> jax.Array:
        return super()._action(jnp.clip(x, -self.limit, self.limit))


def features(obs: Any, keys: Sequence[str] = ()) -> jax.Array:
    """One observation as a vector of floats: a dict's `keys` or else all its entries, by name."""
    parts = [obs[key] for key in keys or sorted(obs)] if isinstance(obs, Mapping) else [obs]
    return jnp.concatenate([jnp.ravel(jnp.asarray(part, float)) for part in parts])


def init_dense(
    key: jax.Array, shapes: Mapping[str, tuple[int, int]], gains: Mapping[str, float]
) -> dict[str, dict[str, jax.Array]]:
    """Returns the first `kernel` and `bias` of each layer. A gain is the root of 2 unless given."""
    # One call of the generator compiles much faster than one for each layer.
    ends = np.cumsum([math.prod(shape) for shape in shapes.values()])
    parts = jnp.split(jax.random.uniform(key, (ends[-1],), minval=-1), ends[:-1])
    layers = {}
    for (name, shape), part in zip(shapes.items(), parts, strict=True):
        reach = gains.get(name, math.sqrt(2)) * math.sqrt(3 / max(shape[0], 1))
        layers[name] = {"kernel": part.reshape(shape) * reach, "bias": jnp.zeros(shape[1])}
    return layers
