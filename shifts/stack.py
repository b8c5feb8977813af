"""A list of shifts as one value, which also holds their keys and memories during an episode."""

from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shifts.base import Frame, Shift
from shifts.draws import fold_in, nth_key
from shifts.keys import key_data
from shifts.model.constants import SET_CONST_INPUTS
from shifts.model.fields import (
    Writes,
    changed_fields,
    get_fields,
    set_fields,
    whole_fields,
)
from shifts.pytree import PyTreeNode, static
from shifts.schedules import Schedule

Refresh = Callable[[Any], Any]
"""Returns a model with the constants that MuJoCo derives from it brought up to date."""

_LOOKS = ("geom_rgba", "site_rgba", "mat_", "light_", "cam_")
_SIGNALS = ("obs", "action", "reward", "unphysical")


class Layer(PyTreeNode):
    """One shift in its place in a stack.

    Attributes:
        label: names the shift in `info` and in result files; unique in its stack.
        enabled: None, or a flag that switches off a shift that is `switchable` or acts at reset
            only. It lets conditions with different shifts share one program.
        key: the shift's key for the episode. If set before `reset`, it replaces the episode's key.
    """

    shift: Shift
    schedule: Schedule | None
    salt: int = static()
    label: str = static()
    enabled: Any = None
    key: Any = None
    memory: Any = None

    @property
    def acts_at_reset_only(self) -> bool:
        per_step = self.shift.overrides("before_step") or self.shift.overrides("after_step")
        return self.schedule is None and not per_step

    def strength(self, t: Any) -> Any:
        return 1.0 if self.schedule is None else self.schedule(t)

    def edit_model(self, model: Any, t: Any, call: Any) -> Any:
        key = nth_key(self.key, 0 if self.schedule is None else call)
        return self.gate(model, self.shift.edit_model(model, self.strength(t), key))

    def reset(self, frame: Frame) -> tuple["Layer", Frame]:
        frame = frame.replace(strength=self.strength(frame.t))
        shifted, memory = self.shift.reset(frame, nth_key(self.key, 0))
        return self.replace(memory=_strongly_typed(memory)), self._gate_frame(frame, shifted)

    def release(self, frame: Frame) -> Frame:
        return self._gate_frame(frame, self.shift.release(frame))

    def step(self, hook: str, frame: Frame, call: Any) -> tuple["Layer", Frame]:
        if not self.shift.overrides(hook):
            return self, frame
        frame = frame.replace(strength=self.strength(frame.t))
        shifted, memory = getattr(self.shift, hook)(frame, self.memory, nth_key(self.key, call))
        return self.replace(memory=_strongly_typed(memory)), self._gate_frame(frame, shifted)

    def report(self) -> dict[str, jax.Array]:
        drawn = self.shift.report(self.memory)
        return {f"{self.label}/{name}": value for name, value in drawn.items()}

    def gate(self, before: Any, after: Any) -> Any:
        if self.enabled is None:
            return after
        paths = changed_fields(before, after)
        old, new = get_fields(before, paths), get_fields(after, paths)
        return set_fields(after, {p: jnp.where(self.enabled, new[p], old[p]) for p in paths})

    def _gate_frame(self, before: Frame, after: Frame) -> Frame:
        if self.enabled is None:
            return after

        def choose(old: Any, new: Any) -> Any:
            return new if new is old else jnp.where(self.enabled, new, old)

        signals = jax.tree.map(choose, get_fields(before, _SIGNALS), get_fields(after, _SIGNALS))
        shared = {name: after.info[name] for name in before.info}
        return after.replace(
            model=self.gate(before.model, after.model),
            data=self.gate(before.data, after.data),
            info={**after.info, **jax.tree.map(choose, dict(before.info), shared)},
            **signals,
        )


class Stack(PyTreeNode):
    """Shifts in list order. Each method returns the updated stack and the shifted frame.

    `unedited` holds, while an edit follows a schedule, the edited fields as the task left them.
    """

    layers: tuple[Layer, ...] = ()
    unedited: Any = None

    def reset(self, frame: Frame, key: jax.Array, refresh: Refresh) -> tuple["Stack", Frame]:
        """Starts an episode from the task's own reset; `key` is the episode's, as raw data."""
        layers, model = self._begun(frame.model, frame.t, key)
        unedited = None
        if any(_drifts(layer) for layer in layers):
            unedited = _strongly_typed(get_fields(frame.model, changed_fields(frame.model, model)))
        frame = edited = frame.replace(model=refresh(model))
        for position, layer in enumerate(layers):
            layers[position], frame = layer.reset(frame)
        return Stack(tuple(layers), unedited), _refreshed(edited, frame, refresh)

    def looks(self, model: Any, key: jax.Array) -> Any:
        """Returns the model with just the colours, lights and cameras that `reset` will give it."""
        _, edited = self._begun(model, jnp.int32(0), key)
        paths = [path for path in changed_fields(model, edited) if path.startswith(_LOOKS)]
        return set_fields(model, get_fields(edited, paths))

    def before_step(self, frame: Frame, refresh: Refresh) -> tuple["Stack", Frame]:
        call = 2 * frame.t + 1
        order = reversed(range(len(self.layers)))
        drifted = frame.replace(model=self.drift(frame.model, frame.t))
        for layer in self.layers:
            drifted = layer.release(drifted)
        stack, shifted = self._run("before_step", order, drifted, call)
        return stack, _refreshed(frame, shifted, refresh)

    def after_step(self, frame: Frame, refresh: Refresh) -> tuple["Stack", Frame]:
        stack, shifted = self._run("after_step", range(len(self.layers)), frame, 2 * frame.t)
        return stack, _refreshed(frame, shifted, refresh)

    def drift(self, model: Any, t: Any) -> Any:
        """Returns the model with its scheduled edits as they stand before step `t`."""
        if self.unedited is None:
            return model
        edited = set_fields(model, self.unedited)
        drifting = []
        for layer in self.layers:
            before, edited = edited, layer.edit_model(edited, t, 2 * t + 1)
            if layer.schedule is not None:
                drifting.append((layer, changed_fields(before, edited)))
        # Other fields keep their identity, so their derived constants are not computed again.
        for layer, paths in drifting:
            model = layer.gate(model, set_fields(model, get_fields(edited, paths)))
        return model

    def report(self) -> dict[str, jax.Array]:
        """Returns the values that the shifts have drawn, as `label/name`."""
        return {name: value for layer in self.layers for name, value in layer.report().items()}

    def writes(self, frame: Frame) -> Writes:
        """Returns what the shifts change. `frame` is a sample with an observation and an action."""
        writes = Writes()
        for layer in self.layers:
            writes |= layer.shift.writes() or _traced_writes(layer, frame)
        return writes

    def _begun(self, model: Any, t: Any, key: jax.Array) -> tuple[list[Layer], Any]:
        layers = self._keyed(key)
        for layer in layers:
            model = layer.edit_model(model, t, 0)
        return layers, model

    def _keyed(self, key: jax.Array) -> list[Layer]:
        """Returns the layers with their keys. One hash for all is much less to compile."""
        if not self.layers:
            return []
        sources = [key_data(key if layer.key is None else layer.key) for layer in self.layers]
        salts = np.array([layer.salt for layer in self.layers], np.uint32)
        keys = jax.vmap(fold_in)(jnp.stack(sources), salts)
        return [layer.replace(key=own) for layer, own in zip(self.layers, keys, strict=True)]

    def _run(
        self, hook: str, order: Iterable[int], frame: Frame, call: Any
    ) -> tuple["Stack", Frame]:
        layers = list(self.layers)
        for position in order:
            layers[position], frame = layers[position].step(hook, frame, call)
        return self.replace(layers=tuple(layers)), frame


def _drifts(layer: Layer) -> bool:
    return layer.schedule is not None and layer.shift.overrides("edit_model")


def _refreshed(before: Frame, after: Frame, refresh: Refresh) -> Frame:
    if SET_CONST_INPUTS.intersection(changed_fields(before.model, after.model)):
        return after.replace(model=refresh(after.model))
    return after


def _strongly_typed(tree: Any) -> Any:
    """A weak type that turns strong at the first step would make `step` compile twice."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), tree)


def _traced_writes(layer: Layer, sample: Frame) -> Writes:
    found = []

    def run_hooks(key: jax.Array) -> None:
        # Hooks expect JAX arrays, as in `model.body_mass.at[...]`.
        model, data = jax.tree.map(jnp.asarray, (sample.model, sample.data))
        start = sample.replace(model=model, data=data)
        stack, frame = Stack((layer,)).reset(start, key, lambda model: model)
        stack, frame = stack.before_step(frame, lambda model: model)
        stack, frame = stack.after_step(frame, lambda model: model)
        found.append(
            Writes(
                whole_fields(model, changed_fields(model, frame.model)),
                whole_fields(data, changed_fields(data, frame.data)),
            )
        )

    # Inside a jitted helper every leaf would come back as a new object.
    with jax.disable_jit():
        jax.eval_shape(run_hooks, jax.ShapeDtypeStruct((2,), jnp.uint32))
    return found[0]
