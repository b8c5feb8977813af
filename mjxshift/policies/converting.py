"""`evaluate` and its like convert a PyTorch module or a Stable-Baselines3 model to JAX themselves.

They do so at each call, which takes a few tenths of a second. The module's Python code, hooks
included, runs only during the conversion. In these cases it runs on the host instead, and a warning
that is kept with the result says why:

- An import would refuse it.
- Its weights are not float32, or it returns floats as discrete actions.
- `rollout` is called under `jax.jit`, where a converted module would not follow further training.

`host_policy(module)` stays on the host without a warning, and so does an object of your own that
has `predict`.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import gymnasium
import jax
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.actions import discrete_range
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.host import HostPolicy
from mjxshift.policies.policy import Policy
from mjxshift.policies.sb3_model import Sb3Model
from mjxshift.policies.torch_modules import TORCH_MODULE, HiddenStateError, float_types
from mjxshift.references import is_instance
from mjxshift.wrappers.filter import is_traced
from shifts.modes.attack import DeferredActor
from shifts.pytree import static
from shifts.spaces import shapes_in

_ON_THE_HOST = "PyTorch is called on the host, which is slower and leaves attacks out."
_SHARED = "On the host all episodes share that state, so the results are wrong if it matters."
_SILENCE = "With mjxshift.host_policy around it there is no such warning."


class ConvertedPolicy(GraphPolicy):
    """It stands for code and not for a file, so its digest may change with the libraries."""


class ConvertiblePolicy(Policy):
    """`fitted` gives the converted policy, or warns and gives `host`.

    Attributes:
        convert: from the shapes of an observation to the policy, or to the error that says why
            there is none.
        obs_keys: the one entry of a dict observation that it is to read, if one is named.
    """

    host: HostPolicy
    convert: Callable[[Any], GraphPolicy | UsageError] = static()
    obs_keys: tuple[str, ...] = static(default=())

    @property
    def actor(self) -> DeferredActor:
        # Conditions share a program only if their attacks have the very same actor.
        @functools.cache
        def actor_of(converted: GraphPolicy | UsageError, entry: str | None) -> Any:
            return None if isinstance(converted, UsageError) else _reading(converted, entry).actor

        return DeferredActor(lambda shapes: actor_of(*self._conversion(shapes)))

    def _conversion(self, shapes: Any) -> tuple[GraphPolicy | UsageError, str | None]:
        """Also returns the entry that it was made for, unless it was for the whole observation."""
        # A source that takes a dict of one entry is said to read that entry too.
        if not self.obs_keys or (len(shapes) == 1 and isinstance(self.convert(shapes), Policy)):
            return self.convert(shapes), None
        return self.convert(shapes[self.obs_keys[0]]), self.obs_keys[0]

    def fitted(self, observations: gymnasium.Space, actions: gymnasium.Space) -> Policy:
        try:
            return self._converted(observations, actions)
        except _NotConvertedError as error:
            reason = error.args[0]
        try:
            host = self.host.fitted(observations, actions)
        except UsageError as error:
            # A reason with a cause is a failed call, which the host has just reported too.
            if self.host.model is None and reason.__cause__ is None:
                error.args = (f"{str(error).rstrip('.')}. Nor can it be converted: {reason}",)
            raise
        ending = _SHARED if isinstance(reason, HiddenStateError) else _SILENCE
        warnings.warn(f"{_ON_THE_HOST} {reason} {ending}", stacklevel=2)
        return host

    def _converted(self, observations: Any, actions: gymnasium.Space) -> Policy:
        if is_traced(jax.lax.neg(0)):
            problem = "Under jax.jit a converted module would not follow its training; "
            raise _NotConvertedError(UsageError(f"{problem}mjxshift.import_policy converts it."))
        converted, entry = self._conversion(shapes_in(observations))
        if isinstance(converted, UsageError):
            raise _NotConvertedError(converted)
        if self.host.model is not None:
            self.host.model.stages_for(observations if entry is None else observations[entry])
            self.host.model.check_actions(actions)
        fitted = ConvertedPolicy(**vars(_reading(converted, entry))).fitted(observations, actions)
        if discrete_range(actions) is not None:
            action, _ = jax.eval_shape(
                fitted.act, shapes_in(observations), fitted.start(None), None
            )
            if action.dtype.kind == "f":
                problem = "The module gives floats as discrete actions, of which each is checked."
                raise _NotConvertedError(UsageError(problem))
        return fitted


def _reading(policy: GraphPolicy, entry: str | None) -> GraphPolicy:
    return policy if entry is None else policy.replace(obs_keys=(entry,))


class _NotConvertedError(Exception):
    """Holds the reason, where a `UsageError` itself would end the run."""


def convertible(source: Any, host: HostPolicy) -> Policy:
    """Returns `host`, which is the host policy of `source`, if that is no PyTorch code."""
    if host.model is not None:
        convert = functools.partial(_model_policy, host.model)
    elif is_instance(source, TORCH_MODULE) and not hasattr(source, "predict"):
        convert = functools.partial(_module_policy, source)
    else:
        return host

    @functools.cache
    def once(leaves: tuple[Any, ...], structure: Any) -> GraphPolicy | UsageError:
        try:
            # An attack asks while it is being traced.
            with jax.core.eval_context(), warnings.catch_warnings(action="ignore"):
                return convert(structure.unflatten(leaves))
        except UsageError as error:
            return error

    def remembered(shapes: Any) -> GraphPolicy | UsageError:
        leaves, structure = jax.tree.flatten(shapes)
        return once(tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in leaves), structure)

    return ConvertiblePolicy(host, remembered)


def _module_policy(module: Any, shapes: Any) -> GraphPolicy:
    from mjxshift.policies.pytorch.modules import module_policy

    _check_precision(module)
    return module_policy(module, shapes)


def _model_policy(model: Sb3Model, shapes: Any) -> GraphPolicy:
    from mjxshift.policies.pytorch.sb3 import model_policy

    _check_precision(model.network)
    return model_policy(model, model.stages_for(_space_of(shapes)), shapes)


def _check_precision(module: Any) -> None:
    if others := sorted(set(map(str, float_types(module))) - {"torch.float32"}):
        raise UsageError(
            f"The module computes in {others[0]}; mjxshift.import_policy converts it to float32."
        )


def _space_of(shapes: Any) -> gymnasium.Space:
    """Its bounds mean nothing. The task's own are checked when the policy is fitted."""
    if isinstance(shapes, dict):
        return gymnasium.spaces.Dict({key: _space_of(part) for key, part in shapes.items()})
    return gymnasium.spaces.Box(0, 1, shapes.shape, np.dtype(shapes.dtype).type)
