"""`export_onnx`: a policy as one ONNX file, from the task's observation to its action."""

import dataclasses
import json
import os
import warnings
from collections.abc import Sequence
from typing import Any

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

from mjxshift.envs.spec import TaskSpec
from mjxshift.errors import UsageError
from mjxshift.files import PathLike, refuse_to_overwrite, write_atomically
from mjxshift.policies import vision_network as network
from mjxshift.policies.actions import best_choices
from mjxshift.policies.bundled import bundled_policies
from mjxshift.policies.converting import ConvertiblePolicy
from mjxshift.policies.find import find_policy
from mjxshift.policies.fitting import fitted_policy
from mjxshift.policies.frame_stack import FrameStackPolicy
from mjxshift.policies.graph.policy import GraphPolicy
from mjxshift.policies.host import HostPolicy
from mjxshift.policies.importing import import_policy
from mjxshift.policies.mlp import MlpPolicy
from mjxshift.policies.policy import Policy
from mjxshift.policies.provenance import as_trained, doubts_about, provenance_of
from mjxshift.policies.task_spaces import spaces_of
from mjxshift.policies.tracing.policy import traced_policy
from mjxshift.policies.tracing.to_onnx import onnx_model
from mjxshift.policies.vision import RecurrentState, VisionPolicy
from mjxshift.tasks.registry import entries, is_installed, require_extra
from mjxshift.wrappers.filter import Filter
from shifts.pytree import static, tree_where
from shifts.spaces import shapes_in

_BEST_CHOICE = (
    "The policy draws its choices at random, and the export takes the most likely one, with which "
    "an agent can get caught in a loop. Evaluate the exported file before you rely on it."
)


def export_onnx(policy: Any, path: PathLike, *, task: Any = None, overwrite: bool = False) -> None:
    """Writes a policy as one ONNX file, from the task's observation to its action.

    It needs the extra `onnx`. The file has opset 13, IR version 7 and a free batch dimension.
    Before it is written it must pass `onnx.checker`, and ONNX Runtime must give the policy's
    actions on random observations. Its inputs and outputs have the names that Playground's
    sim-to-sim scripts use:

    - `obs` is the observation before any normalisation, or the only entry of it that the policy
      reads. Several entries become inputs with their own names.
    - `continuous_actions` is the action as the task takes it, in float32. For discrete actions the
      output is `discrete_actions`, in int32.
    - `memory_0_in`, `memory_0_out` and so on carry a frame stack or a recurrent state. Begin each
      episode with zeros, and pass each output to its input at the next step.

    The transforms that the policy records, such as `StackFrames` and `RescaleAction`, go into the
    file too, and a warning names any that cannot. The metadata entry `mjxshift` notes those, the
    task and the observation's entry, so `evaluate` and `import_policy` read the file back as the
    same policy.

    A vision policy with discrete actions draws them at random, and its export takes the most likely
    one, with a warning. The bundled ObjectNav policy then succeeds in 94 of 100 episodes instead of
    97. Any other policy that draws random numbers is refused.

    Args:
        policy: a policy, a policy file, a run's folder, the id of a task with a bundled policy, or
            anything that `import_policy` takes except a file with a pickle.
        path: the ONNX file to write.
        task: the task that gives the observation's shape, by default the one that the policy
            records. Name a task of your own here, or its transforms cannot go into the file.
        overwrite: whether an existing file may be replaced.
    """
    require_extra("onnx", "An export to ONNX")
    refuse_to_overwrite(path, overwrite)
    policy = _found(policy, task)
    provenance = provenance_of(policy).without_costs
    spec = _own_task(policy) if task is None else TaskSpec.read(task)
    doubts, held = [], ()
    if spec is None:
        shapes = _own_shapes(policy)
        # A discretiser whose levels the policy holds is not among its transforms.
        if isinstance(policy, MlpPolicy) and policy.levels is not None:
            policy = policy.replace(answer="level")
    else:
        doubts += doubts_about(spec, dataclasses.replace(provenance, start={}))
        added = as_trained(spec, provenance)[0].transforms
        held = added if all(isinstance(one, Filter) for one in added) else ()
        observations, actions = spaces_of(spec)
        policy = _fitted(policy, held, observations, actions)
        shapes = shapes_in(observations)
    if not held and provenance.transforms:
        doubts.append(
            f"The policy was trained with the transforms [{', '.join(provenance.texts)}], which "
            "the ONNX file does not hold. The code that runs it must apply them."
        )
    policy, draws = _without_draws(policy)
    caveats = (*provenance.caveats, *[_BEST_CHOICE] * draws)
    traced = traced_policy(policy, shapes)
    provenance = dataclasses.replace(
        provenance,
        task=provenance.task or (spec.recipe.name if spec else ""),
        transforms=provenance.transforms[: len(provenance.transforms) - len(held)],
        caveats=caveats,
    )
    if provenance.transforms and held:
        doubts.append(
            f"The ONNX file does not hold the transforms of the task's card, "
            f"[{', '.join(provenance.texts)}]. The code that runs it must apply them."
        )
    notes = vars(provenance) | {"version": 1, "transforms": provenance.texts}
    notes |= {"obs_keys": traced.obs_keys}
    model = onnx_model(traced, {"mjxshift": json.dumps(notes)})
    for text in (*doubts, *caveats):
        warnings.warn(text, stacklevel=2)
    write_atomically(path, model.SerializeToString())


def _found(source: Any, task: Any) -> Policy:
    if isinstance(source, str) and not os.path.exists(source) and source in entries():
        if "default" not in bundled_policies(source):
            raise UsageError(f"{source} has no bundled policy; `mjxshift train` makes one.")
        return find_policy(None, source)[0]
    if isinstance(source, str | os.PathLike):
        path, source = source, find_policy(source, task if isinstance(task, str) else "")[0]
        if isinstance(source, ConvertiblePolicy) and os.path.isfile(path):
            return import_policy(path, task)
    is_ready = isinstance(source, Policy) and not isinstance(source, HostPolicy)
    return source if is_ready else import_policy(source, task)


def _own_task(policy: Policy) -> TaskSpec | None:
    """Returns the task that the policy notes, if that can add to what the policy itself shows.

    Only an id counts, since a file must not choose code to run.
    """
    provenance = provenance_of(policy).without_costs
    entry = entries().get(provenance.task)
    knows_input = isinstance(policy, MlpPolicy | GraphPolicy) and len(policy.obs_keys) == 1
    if (
        entry is None
        or not is_installed(entry.extra)
        or (knows_input and not provenance.transforms)
    ):
        return None
    return TaskSpec.read(provenance.task, provenance.task_args)


def _own_shapes(policy: Policy) -> Any:
    if isinstance(policy, MlpPolicy) and len(policy.obs_keys) <= 1:
        vector = jax.ShapeDtypeStruct((len(policy.weights[0]),), np.float32)
        return dict.fromkeys(policy.obs_keys, vector) or vector
    if isinstance(policy, FrameStackPolicy):
        return jax.eval_shape(lambda: policy.blank)
    if isinstance(policy, GraphPolicy):
        parts = [
            jax.ShapeDtypeStruct(port.shape[port.shape[:1] == (1,) :], port.dtype)
            for port in policy.observed
        ]
        return dict(zip(policy.obs_keys, parts, strict=True)) if policy.obs_keys else parts[0]
    raise UsageError(
        "The policy does not show the shape of its observation. Name its task, as `task` (--task)."
    )


def _fitted(policy: Policy, filters: Sequence[Filter], observations: Any, actions: Any) -> Policy:
    """Returns the policy behind its filters, of which the first is next to the task."""
    if not filters:
        return fitted_policy(policy, observations, actions)
    hooks, *outer = filters
    spaces = hooks.transform_observation_space(observations), hooks.transform_input_spec(actions)
    return _Filtered(_fitted(policy, outer, *spaces), hooks, observations, actions)


class _Filtered(Policy):
    """Does a filter's work itself. The spaces are those of the task."""

    inner: Policy
    hooks: Filter = static()
    observations: gymnasium.Space = static()
    actions: gymnasium.Space = static()

    def start(self, key: jax.Array) -> Any:
        kept = jax.eval_shape(self.hooks.first_observation, shapes_in(self.observations))[1]
        begun = jnp.zeros(1) if jax.tree.leaves(kept) else None
        return jax.tree.map(jnp.zeros_like, kept), begun, self.inner.start(key)

    def act(self, obs: Any, memory: Any, key: jax.Array) -> tuple[Any, Any]:
        kept, begun, own = memory
        seen = self.hooks.next_observation(obs, kept)
        if begun is not None:
            seen = tree_where(begun[0] > 0, seen, self.hooks.first_observation(obs))
            begun = jnp.ones(1)
        action, own = self.inner.act(seen[0], own, key)
        action = jnp.asarray(self.hooks.action(action, self.actions, key))
        return action.astype(shapes_in(self.actions).dtype), (seen[1], begun, own)


class _BestChoice(VisionPolicy):
    def act(self, obs: Any, memory: Any, key: jax.Array) -> tuple[jax.Array, RecurrentState]:
        features, gates = self.perceive(jax.tree.map(lambda part: part[None], obs))
        gates = network.with_action(self.layers, gates[0], memory.action)
        hidden = network.remember(self.layers, memory.hidden, gates)
        logits = self.offset + self.scale * network.decide(self.layers, features[0], hidden)
        best = best_choices(logits, self.choices)
        action = best.reshape(np.shape(self.low)) + jnp.asarray(self.low, best.dtype)
        return action, RecurrentState(hidden, self.encode(action))


def _without_draws(policy: Policy) -> tuple[Policy, bool]:
    """Returns the deterministic form, and whether that is another policy."""
    if isinstance(policy, _Filtered):
        inner, draws = _without_draws(policy.inner)
        return policy.replace(inner=inner), draws
    if isinstance(policy, VisionPolicy) and policy.choices:
        fields = dataclasses.fields(policy)  # type: ignore[arg-type]
        return _BestChoice(*(getattr(policy, field.name) for field in fields)), True
    return policy, False
