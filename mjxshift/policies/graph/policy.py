"""The policy that a graph computes."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.actions import discrete_range
from mjxshift.policies.graph.elementwise import cast
from mjxshift.policies.graph.evaluator import run_graph
from mjxshift.policies.graph.graph import PolicyGraph, Port
from mjxshift.policies.policy import Policy
from mjxshift.policies.recorded_spaces import SAME_TASK
from shifts.modes.attack import RecurrentActor
from shifts.pytree import static
from shifts.spaces import shapes_in


class GraphPolicy(Policy):
    """Gives the graph's first output as the action, neither clipped nor rescaled.

    Attributes:
        graph: its inputs are the observation's and the memory's. An observation is reshaped to its
            port, so a port may have axes of length 1, such as a batch's.
        action_shape: the shape that the first output is given.
        memory: pairs of an input and the output that it gets at the next step. It begins as zeros.
        obs_keys: for each other input, in the graph's order, the entry of a dict observation that
            it gets. With none given, the graph takes one array, or a dict's only one of its size.
        choices: set by `fitted` if the output holds scores for discrete actions: how many each
            entry of the action has. `first` is then the action that each entry's first stands for.
    """

    graph: PolicyGraph
    action_shape: tuple[int, ...] = static()
    memory: tuple[tuple[str, str], ...] = static(default=())
    obs_keys: tuple[str, ...] = static(default=())
    choices: tuple[int, ...] = static(default=())
    first: tuple[int, ...] = static(default=())

    @property
    def observed(self) -> list[Port]:
        """The inputs that get the observation."""
        return [port for port in self.graph.inputs if port.name not in dict(self.memory)]

    @property
    def actor(self) -> Callable[[Any], Any] | None:
        """Among discrete actions, an attack aims at the scores."""
        scores = self.replace(choices=(), action_shape=(-1,)) if self.choices else self
        return RecurrentActor(scores) if self.memory else scores

    def __call__(self, obs: Any) -> Any:
        return super().__call__(obs) if self.memory else self.act(obs, (), None)[0]

    def start(self, key: Any) -> Any:
        ports = {port.name: port for port in self.graph.inputs}
        return tuple(cast(jnp, np.zeros(ports[k].shape), ports[k].dtype) for k, _ in self.memory)

    def act(self, obs: Any, memory: Any, key: Any) -> tuple[Any, Any]:
        outputs = self._outputs(obs, memory)
        pairs = zip(self.memory, memory, strict=True)
        after = tuple(outputs[name].reshape(old.shape) for (_, name), old in pairs)
        action = outputs[self.graph.outputs[0]]
        if self.choices:
            scores = jnp.split(action.ravel(), np.cumsum(self.choices)[:-1])
            action = jnp.stack([jnp.argmax(part) for part in scores]) + jnp.array(self.first)
        return action.reshape(self.action_shape), after

    def _outputs(self, obs: Any, memory: Any) -> dict[str, Any]:
        inputs = dict(zip(dict(self.memory), memory, strict=True))
        for port, part in zip(self.observed, self._parts(obs), strict=True):
            if not _fits(np.shape(part), port.shape):
                raise UsageError(
                    f"The policy's input {port.name!r} takes one observation of the shape "
                    f"{_squeezed(port.shape)}, not {np.shape(part)}. {SAME_TASK}"
                )
            inputs[port.name] = cast(jnp, part, port.dtype).reshape(port.shape)
        return run_graph(self.graph, inputs)

    def _parts(self, obs: Any) -> list[Any]:
        """Returns the observation for each input."""
        if not isinstance(obs, Mapping) and len(self.observed) == 1:
            return [obs]
        entries = list(obs) if isinstance(obs, Mapping) else []
        if not self.obs_keys:
            size = math.prod(self.observed[0].shape)
            if len(fitting := [part for part in obs.values() if np.size(part) == size]) == 1:
                return fitting
            raise UsageError(
                f"The policy takes one array of {size} numbers, and gets the entries "
                f"{', '.join(entries)}. Give it one of them, or import it with its `observation`."
            )
        if set(self.obs_keys) - set(entries):
            has = f"has {', '.join(entries)}" if entries else "is one array"
            raise UsageError(
                f"The policy's inputs {', '.join(self.obs_keys)} get the entries of those names, "
                f"and this observation {has}. Export it with the entries' names; an input that is "
                "recurrent state needs an output to match, as h_in has h_out."
            )
        return [obs[key] for key in self.obs_keys]

    def fitted(self, observations: gymnasium.Space, actions: gymnasium.Space) -> "GraphPolicy":
        if isinstance(observations, gymnasium.spaces.Dict) and not self.obs_keys:
            raise UsageError("The policy takes one array, and has not been given its entry.")
        outputs = jax.eval_shape(
            lambda obs: self._outputs(obs, self.start(None)), shapes_in(observations)
        )
        return self._for_actions(outputs[self.graph.outputs[0]], actions)

    def _for_actions(self, output: Any, actions: gymnasium.Space) -> "GraphPolicy":
        shape, bounds = shapes_in(actions).shape, discrete_range(actions)
        plain = self.replace(action_shape=shape, choices=(), first=())
        if bounds is not None and output.dtype.kind == "f":
            counts = np.ravel(bounds[1] - bounds[0] + 1).tolist()
            if output.size == sum(counts) > math.prod(shape):
                return plain.replace(choices=tuple(counts), first=tuple(bounds[0].ravel().tolist()))
        if output.dtype.kind != "f" and np.issubdtype(actions.dtype, np.floating):
            raise UsageError(
                f"The policy chooses among discrete actions; this task takes {actions}. {SAME_TASK}"
            )
        if not _fits(shape, output.shape):
            raise UsageError(
                f"The policy gives {output.size} numbers; this task's actions are {actions}. "
                f"{SAME_TASK}"
            )
        return plain


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1) or (1,)


def _fits(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """A vector may stand for an array, but an image with its channels last not for one with them
    first."""
    one, other = _squeezed(one), _squeezed(other)
    return math.prod(one) == math.prod(other) and (one == other or 1 in (len(one), len(other)))
