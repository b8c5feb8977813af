"""Policies that run outside JAX, called from the compiled loop with NumPy batches."""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import jax
import numpy as np

from mjxshift.errors import UsageError, carried, described
from mjxshift.host_calls import call_host
from mjxshift.policies.actions import FRACTIONS
from mjxshift.policies.policy import Policy, check_memory
from mjxshift.policies.sb3_model import Sb3Model, sb3_agent
from mjxshift.policies.sb3_pipeline import Stage, run_stages
from mjxshift.policies.torch_modules import TORCH_MODULE, TorchModules, cause_of, through_torch
from mjxshift.references import is_instance
from shifts.pytree import static
from shifts.spaces import shapes_in


class HostPolicy(Policy):
    """`function` maps batches of observations and of memories to batches of actions and memories.

    Attributes:
        keeps_state: whether it remembers more than it is given, and so can play only one episode
            at a time.
        action: one action of the task. `act` gives whole numbers as floats, which can hold a NaN.
        modules: the PyTorch modules that `function` holds.
        model: a Stable-Baselines3 model, whose wrappers `fitted` puts before `function`.
        row_by_row: takes the place of a `function` that turns out to take no batch.
    """

    function: Callable[[Any, Any], tuple[Any, Any]] = static()
    initial: Any = ()
    keeps_state: bool = static(default=False)
    action: jax.ShapeDtypeStruct | None = static(default=None)
    modules: TorchModules | None = static(default=None)
    model: Sb3Model | None = static(default=None)
    row_by_row: Callable[[Any, Any], tuple[Any, Any]] | None = static(default=None)

    def start(self, key: jax.Array) -> Any:
        return self.initial

    def fitted(self, observations: gymnasium.Space, actions: gymnasium.Space) -> "HostPolicy":
        if self.row_by_row is not None:
            with contextlib.suppress(UsageError):
                return self.replace(row_by_row=None).fitted(observations, actions)
            return HostPolicy(self.row_by_row).fitted(observations, actions)
        action = shapes_in(actions)
        obs = jax.tree.map(lambda p: np.zeros((2, *p.shape), p.dtype), shapes_in(observations))
        if self.model is not None:
            stages = self.model.stages_for(observations)
            self.model.check_actions(actions)
            return self._behind(stages, obs).fitted(observations, actions)
        memory = jax.tree.map(lambda part: np.stack([part, part]), self.initial)
        modules = TorchModules(self.function, self.keeps_state)
        # An error inside a compiled program would come late.
        with modules.checking():
            try:
                found, next_memory = self.function(obs, memory)
            except Exception as error:
                raise UsageError(
                    f"The policy fails on a batch of this task's observations: {cause_of(error)}"
                ) from error
        if np.shape(found) != (2, *action.shape):
            raise UsageError(
                f"For a batch of 2 observations the policy must return the shape "
                f"{(2, *action.shape)}, not {np.shape(found)}."
            )
        check_memory(memory, next_memory)
        return self.replace(action=action, modules=modules)

    def act(self, obs: Any, memory: Any, key: jax.Array) -> tuple[Any, Any]:
        assert self.action is not None, "a host policy acts once it is fitted"
        given = jax.eval_shape(lambda tree: tree, (obs, memory))
        is_whole = not np.issubdtype(self.action.dtype, np.floating)
        dtype = jax.dtypes.canonicalize_dtype(float) if is_whole else self.action.dtype
        shapes = (jax.ShapeDtypeStruct(self.action.shape, dtype), given[1])

        def on_host(arrays: Any) -> Any:
            first, one = jax.tree.leaves(arrays)[0], jax.tree.leaves(given)[0]
            batch_shape = first.shape[: first.ndim - one.ndim]
            rows = jax.tree.map(lambda one, x: x.reshape(-1, *one.shape).copy(), given, arrays)
            try:
                with evaluating(self):
                    found = self.function(*rows)
                if is_whole:
                    _warn_of_fractions(np.asarray(found[0]))
                return jax.tree.map(
                    lambda one, x: np.asarray(x, one.dtype).reshape(batch_shape + one.shape),
                    shapes,
                    found,
                )
            except Exception as error:
                failure = UsageError(f"The policy fails during an episode with {described(error)}.")
                raise carried(failure) from error

        def fill(outputs: Any, inputs: Any) -> None:
            jax.tree.map(np.copyto, outputs, on_host(inputs))

        return call_host(fill, shapes, (obs, memory))

    def _behind(self, stages: Sequence[Stage], sample: Any) -> "HostPolicy":
        """Returns the policy with `stages` before it. `sample` is a batch of observations."""
        function = self.function

        def staged(obs: Any, memory: Any) -> tuple[Any, Any]:
            seen, frames = run_stages(stages, obs, memory[0])
            actions, own = function(seen, memory[1])
            return actions, (frames, own)

        blank = jax.tree.map(lambda part: np.zeros_like(part[0]), run_stages(stages, sample)[1])
        return self.replace(function=staged, initial=(blank, self.initial), model=None)


def evaluating(policy: Policy) -> contextlib.AbstractContextManager[Any]:
    """Holds a policy's modules in evaluation mode, which spares each step within the switch."""
    modules = policy.modules if isinstance(policy, HostPolicy) else None
    return contextlib.nullcontext() if modules is None else modules.evaluating()


def _warn_of_fractions(actions: np.ndarray) -> None:
    if actions.dtype.kind == "f" and (np.abs(np.modf(actions)[0]) > 0).any():
        warnings.warn(FRACTIONS, stacklevel=1)


def host_policy(function: Any, initial: Any = None) -> HostPolicy:
    """Makes a policy of code that runs outside JAX, on batches of NumPy arrays.

    The code is called from one thread, once for each step of the whole batch. It has no gradient,
    so it cannot be attacked. If it raises an error during an episode, the run ends with a
    `UsageError` whose `__cause__` is that error. Inside your own `jax.jit`, JAX passes on only the
    error's text.

    It also takes a PyTorch module, which then runs on its own device and in its own precision, or
    an object with Stable-Baselines3's `predict`. A `predict` that takes only one observation, as
    RobustRLlib's do, is called for each episode in turn. An object that also has `reset`, or a
    recurrent Stable-Baselines3 model, keeps its own state. It therefore plays one episode at a
    time, which is slow.

    Args:
        function: maps a batch of observations to a batch of actions. It must keep no state between
            calls, because a row of the batch passes from one episode to the next.
        initial: the memory with which one episode begins. If it is given, the call is
            `function(obs, memory) -> (actions, memory)`, and all four are batches.
    """
    if (agent := sb3_agent(function)) is not None:
        model = Sb3Model(agent)
        return _plain_policy(model.predictor, None).replace(model=model, row_by_row=None)
    return _plain_policy(function, initial)


def _plain_policy(function: Any, initial: Any) -> HostPolicy:
    if hasattr(function, "predict"):
        if hasattr(function, "reset") or _is_recurrent(function):
            return HostPolicy(_one_at_a_time(function), np.False_, keeps_state=True)

        def predict(obs: Any, memory: Any) -> tuple[Any, Any]:
            return _first(function.predict(obs, deterministic=True)), memory

        return HostPolicy(predict, row_by_row=_row_by_row(predict))
    call = through_torch(function) if is_instance(function, TORCH_MODULE) else function
    if initial is None:
        return HostPolicy(lambda obs, memory: (call(obs), memory))
    return HostPolicy(lambda *batch: tuple(call(*batch)), jax.tree.map(jax.numpy.asarray, initial))


def is_host_model(candidate: Any) -> bool:
    is_model = hasattr(candidate, "predict") or is_instance(candidate, TORCH_MODULE)
    return is_model or sb3_agent(candidate) is not None


def _row_by_row(predict: Callable[..., Any]) -> Callable[[Any, Any], tuple[np.ndarray, Any]]:
    def play(obs: Any, memory: Any) -> tuple[np.ndarray, Any]:
        parts, structure = jax.tree.flatten(obs)
        rows = (jax.tree.unflatten(structure, row) for row in zip(*parts, strict=True))
        return np.stack([predict(one, memory)[0] for one in rows]), memory

    return play


def _one_at_a_time(agent: Any) -> Callable[[Any, np.ndarray], tuple[np.ndarray, np.ndarray]]:
    """The memory says only whether the episode has begun; the agent holds the rest."""
    hidden: dict[str, Any] = {}

    def play(obs: Any, begun: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(begun) > 1 and begun.any():
            raise UsageError("An agent that keeps its own state cannot play a batch of episodes.")
        actions = []
        for row in range(len(begun)):
            if not begun[row]:
                hidden.clear()
                getattr(agent, "reset", lambda: None)()
            one = jax.tree.map(lambda part: part[row], obs)  # noqa: B023
            prediction = agent.predict(one, deterministic=True, **hidden)
            if _is_recurrent(agent):
                hidden["state"] = prediction[1]
            actions.append(_first(prediction))
        return np.stack(actions), np.ones_like(begun)

    return play


def _first(prediction: Any) -> Any:
    return prediction[0] if isinstance(prediction, tuple) else prediction


def _is_recurrent(agent: Any) -> bool:
    return hasattr(getattr(agent, "policy", agent), "lstm_actor")
