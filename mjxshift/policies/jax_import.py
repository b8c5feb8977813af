"""An import of JAX code traces it once and keeps it as a graph, whose file opens without the code.

It takes a Flax NNX module, a linen module as the pair `(module, variables)` or bound to its
variables, a plain function, or a `Policy` such as one from `with_memory`. The task gives the shape
of the observation. Without a task, only a Flax module on a single vector can be converted, because
its matrices show the size. An NNX module is taken in evaluation mode, and a network that fails on
one observation is given a batch of one. The graph computes in float32.

Only what the action and the memory depend on must be covered:

- Dense layers, activations, normalisation, convolution, pooling, GRU and LSTM cells and attention
  are covered. Transposed convolution, dilated pooling and floats of 16 bits are refused.
- Arithmetic, comparisons, reductions, `argmax`, `where`, reshaping, indexing, `.at[].set` and
  `.at[].add` are covered. `sort`, `top_k`, linear solvers, bitwise operations and any other
  primitive are refused by name.
- `jit`, custom derivatives, `cond`, `switch` and a `scan` of up to 256 steps are covered.
  `while_loop`, callbacks and an action that depends on the policy's key are refused.

A custom derivative is not kept, so an attack on the import follows the derivative of what the
function computes.
"""

import inspect
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import UsageError, described
from mjxshift.policies import brax_networks
from mjxshift.policies.entry_choice import fits_none, only_entry
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.host import HostPolicy, is_host_model
from mjxshift.policies.policy import FunctionPolicy, KeyedPolicy, Policy, for_evaluation
from mjxshift.policies.provenance import Provenance, as_trained, provenance_of, with_provenance
from mjxshift.policies.task_spaces import spaces_of
from mjxshift.policies.torch_modules import GIVE_A_MODULE, calls_torch
from mjxshift.policies.tracing.policy import traced_policy
from mjxshift.references import is_instance
from shifts.draws import KEY_SHAPE
from shifts.pytree import ByIdentity
from shifts.spaces import shapes_in

_LINEN = "flax.linen:Module"


def is_jax_source(source: Any) -> bool:
    """Whatever else is callable counts as a JAX function, so ask this last."""
    if isinstance(source, HostPolicy) or is_host_model(source):
        return False
    return callable(source) or brax_networks.is_brax(source) or is_linen(source)


def is_linen(source: Any) -> bool:
    """Whether it is a linen module, alone or in a pair with its variables."""
    is_pair = isinstance(source, tuple | list) and len(source) == 2
    return is_instance(source[0] if is_pair else source, _LINEN)


def policy_from_jax(
    source: Any,
    observations: Any = None,
    actions: Any = None,
    observation: str | None = None,
    activation: str | None = None,
) -> GraphPolicy:
    """Returns the checked graph of what `is_jax_source` accepts, and warns of what it assumes.

    The spaces are the task's, if there is a task, and `observation` is the entry to read.
    """
    shapes = None if observations is None else shapes_in(observations)
    if brax_networks.is_brax(source):
        converted = policy_from_brax(source, shapes, observation, activation)
        for caveat in provenance_of(converted).caveats:
            warnings.warn(caveat, stacklevel=5)
        return converted
    policy = source if isinstance(source, Policy) else function_policy(source)
    if shapes is None:
        shapes = _vector_for(source, policy)
    else:
        policy = policy.fitted(observations[observation] if observation else observations, actions)
    return with_provenance(_converted(policy, shapes, observation), provenance_of(source))


def policy_from_brax(
    source: Any, shapes: Any = None, observation: str | None = None, activation: str | None = None
) -> GraphPolicy:
    """The task's `shapes` count only where the policy does not show its own."""
    brax = brax_networks.brax_policy(source, shapes, activation, observation)
    policy = function_policy(brax.function)
    if isinstance(shapes, dict) and isinstance(brax.shapes, dict):
        shapes = shapes | brax.shapes
    elif brax.shapes is not None:
        shapes = brax.shapes
    converted = _converted(policy, _vector_for(None, policy) if shapes is None else shapes, None)
    if observation is not None and converted.obs_keys not in ((), (observation,)):
        raise UsageError(
            f"The policy was trained on {', '.join(converted.obs_keys)}, not on {observation}. "
            "Leave out `observation` (--observation)."
        )
    return with_provenance(converted, Provenance(caveats=brax.caveats))


def graph_for_file(source: Any, task: str) -> GraphPolicy:
    """Converts what `save_policy` is given, if that is JAX code."""
    if not is_jax_source(source):
        raise UsageError(
            f"A {type(source).__name__} holds code or is no policy, so no file can hold it. Save "
            "what mjxshift.import_policy makes of the network."
        )
    own = provenance_of(source)
    if not (task or own.task):
        return policy_from_jax(source)
    spec = TaskSpec.read(task or own.task, own.task_args if task in ("", own.task) else {})
    return policy_from_jax(source, *spaces_of(as_trained(spec, own)[0]))


def function_policy(source: Any) -> Policy:
    """Takes `function(obs)`, Brax's `function(obs, key) -> (action, extras)` or a Flax module."""
    function: Any = linen_function(source) if is_linen(source) else for_evaluation(source)
    if not _takes_two(function):
        return FunctionPolicy(ByIdentity(function))

    def action(obs: Any, key: jax.Array) -> Any:
        result = function(obs, key)
        has_extras = isinstance(result, tuple) and isinstance(result[-1], Mapping)
        return result[0] if has_extras else result

    return KeyedPolicy(ByIdentity(action))


def linen_function(source: Any) -> Callable[[Any], Any]:
    if is_instance(source, _LINEN):
        if source.scope is None:
            raise UsageError(
                "A linen module holds no weights. Give the pair (module, variables), or "
                "module.bind(variables)."
            )
        source = source.unbind()
    module, variables = source
    if not isinstance(variables, Mapping) or (variables and "params" not in variables):
        raise UsageError(
            "Give a linen module with all its variables, as `init` returns them: "
            "(module, {'params': ...})."
        )
    return lambda obs: module.apply(variables, obs)


def _takes_two(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return True
    except ValueError:
        pass
    return False


def _converted(policy: Policy, shapes: Any, observation: str | None) -> GraphPolicy:
    """A policy that fails on a dict gets the only entry on which it does not."""
    is_dict = isinstance(shapes, dict)
    entry = observation if is_dict else None
    if is_dict and entry is None and _working(policy, shapes) is None:
        entry = only_entry(shapes, lambda name: _working(policy, shapes[name]) is not None)
    seen = shapes if entry is None else shapes[entry]
    if (working := _working(policy, seen)) is None:
        failure = _failure(policy, seen)
        assert failure is not None
        refusal = _refusal(policy, failure, seen)
        if isinstance(seen, dict):
            causes = {name: _failure(policy, part) for name, part in seen.items()}
            refusal.args = (fits_none(refusal, seen, causes),)
        raise refusal from failure
    traced = traced_policy(working, seen)
    return traced if entry is None else traced.replace(obs_keys=(entry,))


def _working(policy: Policy, shapes: Any) -> Policy | None:
    forms = policy, _OnBatchOfOne(policy)
    return next((form for form in forms if _failure(form, shapes) is None), None)


class _OnBatchOfOne(Policy):
    """For a network that needs a batch, as one does that flattens all axes but the first."""

    inner: Policy

    def start(self, key: jax.Array) -> Any:
        return self.inner.start(key)

    def act(self, obs: Any, memory: Any, key: jax.Array) -> tuple[Any, Any]:
        action, memory = self.inner.act(jax.tree.map(lambda part: part[None], obs), memory, key)
        return action.squeeze(0), memory


def _failure(policy: Policy, shapes: Any) -> Exception | None:
    def first_step(obs: Any, key: jax.Array) -> Any:
        return policy.act(obs, jax.tree.map(jax.numpy.asarray, policy.start(key)), key)

    try:
        jax.eval_shape(first_step, shapes, KEY_SHAPE)
    except Exception as error:
        return error
    return None


def _refusal(policy: Policy, error: Exception, shapes: Any) -> UsageError:
    if calls_torch(policy):
        return UsageError(f"{GIVE_A_MODULE} It fails with {described(error)}.")
    if isinstance(error, jax.errors.JAXTypeError):
        return UsageError(
            "The policy is not a JAX function, so it cannot be converted. Write it with jax.numpy, "
            f"or evaluate it through mjxshift.host_policy. JAX says: {str(error).splitlines()[0]}"
        )
    return UsageError(
        f"The policy fails on an observation of the shape {jax.tree.map(np.shape, shapes)}, with "
        f"{described(error)}. It must be a pure function of the observation alone; one with a "
        "memory needs mjxshift.with_memory."
    )


def _vector_for(source: Any, policy: Policy) -> Any:
    """Without a task, a Flax module's observation is the only vector that its matrices take."""
    weights = []
    if is_linen(source):
        weights = jax.tree.leaves(source.variables if is_instance(source, _LINEN) else source[1])
    elif is_instance(source, "flax.nnx:Module"):
        weights = jax.tree.leaves(source)
    sizes = {np.shape(one)[0] for one in weights if np.ndim(one) == 2}
    vectors = [jax.ShapeDtypeStruct((size,), np.float32) for size in sizes]
    fitting = [one for one in vectors if _failure(policy, one) is None]
    if len(fitting) != 1:
        raise UsageError(
            "The policy holds code, and to convert that mjxshift must know the shape of its "
            "observation. Name its task, as `task` (--task)."
        )
    return fitting[0]
