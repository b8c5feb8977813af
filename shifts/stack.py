"""A list of shifts as one value, which also holds their keys and memories during an episode."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from shifts.base import Frame
from shifts.draws import KEY_SHAPE, fold_in, key_data
from shifts.drive import Delivery, Drive
from shifts.layer import Layer
from shifts.model.constants import REFRESH_INPUTS
from shifts.model.fields import (
    Writes,
    changed_fields,
    fields_read,
    get_fields,
    merge_fields,
    set_fields,
    whole_fields,
)
from shifts.pytree import PyTreeNode, strongly_typed

Refresh = Callable[[Any], Any]
"""Returns a model with the constants that MuJoCo derives from it brought up to date."""

_LOOKS = ("geom_rgba", "site_rgba", "mat_", "light_", "cam_")


class Stack(PyTreeNode):
    """A checked list of shifts as one pytree, such as an environment's `shifts`.

    The shifts' numbers are its leaves, so stacks that differ only in numbers share a compiled
    program. Each method that runs hooks returns the updated stack and the shifted frame.

    Attributes:
        layers: the shifts, in list order.
        unedited: while an edit follows a schedule, the edited fields as the task left them.
        delivery: what the actuators last got, if some shift acts on them.
    """

    layers: tuple[Layer, ...] = ()
    unedited: Any = None
    delivery: Delivery | None = None

    @property
    def actuates(self) -> bool:
        return any(layer.actuates for layer in self.layers)

    def reset(self, frame: Frame, key: jax.Array, refresh: Refresh) -> tuple["Stack", Frame]:
        """Starts an episode from the task's own reset; `key` is the episode's, as raw data."""
        layers, model = self._begun(frame.model, frame.t, key)
        unedited = None
        if any(_drifts(layer) for layer in layers):
            unedited = strongly_typed(get_fields(frame.model, changed_fields(frame.model, model)))
        frame = edited = frame.replace(model=refresh(model)).retimed(frame.model)
        for position, layer in enumerate(layers):
            layers[position], frame = layer.reset(frame)
        stack = Stack(tuple(layers), unedited)
        if stack.actuates:
            # Only the structure of this trial is kept: nothing has been delivered yet.
            trial, _ = stack.actuate(frame.model, frame.data, frame.t, 1)
            stack = stack.replace(delivery=jax.tree.map(jnp.zeros_like, trial.delivery))
        return stack, _refreshed(edited, frame, refresh)

    def at_severity(self, severity: Any) -> "Stack":
        """Returns the shifts at a severity from 0 to 1, which may be traced; None is the whole."""
        return self.replace(layers=tuple(x.replace(severity=severity) for x in self.layers))

    def edited(self, model: Any, key: jax.Array, refresh: Refresh) -> Any:
        """Returns the model with the edits that `reset` will make, except to the terrain's height.

        `reset` lifts the robot by what the terrain has risen, so a task must not do that too.
        """
        _, edited = self._begun(model, jnp.int32(0), key)
        if "hfield_size" in changed_fields(model, edited):
            edited = edited.replace(hfield_size=model.hfield_size)
        return model if edited is model else refresh(edited)

    def looks(self, model: Any, key: jax.Array) -> Any:
        """Returns the model with just the colours, lights and cameras that `reset` will give it."""
        _, edited = self._begun(model, jnp.int32(0), key)
        paths = [path for path in changed_fields(model, edited) if path.startswith(_LOOKS)]
        return set_fields(model, get_fields(edited, paths))

    def before_step(self, frame: Frame, refresh: Refresh) -> tuple["Stack", Frame]:
        call = 2 * frame.t + 1
        order = reversed(range(len(self.layers)))
        drifted = frame.replace(model=self.drift(frame.model, frame.t)).retimed(frame.model)
        for layer in self.layers:
            drifted = layer.release(drifted)
        stack, shifted = self._run("before_step", order, drifted, call)
        return stack, _refreshed(frame, shifted, refresh)

    def actuate(self, model: Any, data: Any, t: Any, steps: Any) -> tuple["Stack", Drive]:
        """Returns what the physics gets, and for how many of the next `steps` physics steps.

        The caller runs that many, and calls again while any are left.
        """
        elapsed = 0.0 if self.delivery is None else self.delivery.seconds
        sent = drive = Drive(model, data.ctrl, steps, data, elapsed, t)
        layers = list(self.layers)
        for position in sorted(range(len(layers)), key=lambda place: layers[place].shift.stage):
            if layers[position].actuates:
                layers[position], drive = layers[position].actuate(drive)
        return self.replace(layers=tuple(layers), delivery=Delivery.of(sent, drive)), drive

    def delivered(self, model: Any, data: Any) -> tuple[Any, Any]:
        """Returns them with what `actuate` last changed, for a forward pass."""
        return (model, data) if self.delivery is None else self.delivery.applied(model, data)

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
            drifted = set_fields(model, get_fields(edited, paths))
            model = merge_fields(model, drifted, layer.if_acting)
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

    def reads(self, frame: Frame, paths: Sequence[str]) -> tuple[str, ...]:
        """Returns those of `paths` in the data that a hook looks at. `frame` is a sample."""

        def results(data: Any, key: jax.Array) -> Any:
            stack, after = self._every_hook(frame.replace(data=data), key)
            written = get_fields(after.data, changed_fields(data, after.data))
            return stack, written, after.obs, after.action, after.reward, dict(after.info)

        return fields_read(results, frame.data, paths) if self.layers and paths else ()

    def _every_hook(self, frame: Frame, key: jax.Array) -> tuple["Stack", Frame]:
        """Runs a reset and a step of no task, for a trace that shows what the hooks do."""
        stack, frame = self.reset(frame, key, no_refresh)
        stack, frame = stack.before_step(frame, no_refresh)
        if stack.actuates:
            stack, drive = stack.actuate(frame.model, frame.data, frame.t, frame.substeps)
            frame = frame.replace(model=drive.model, data=frame.data.replace(ctrl=drive.ctrl))
        return stack.after_step(frame, no_refresh)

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
        return [layer.with_key(own) for layer, own in zip(self.layers, keys, strict=True)]

    def _run(
        self, hook: str, order: Iterable[int], frame: Frame, call: Any
    ) -> tuple["Stack", Frame]:
        layers = list(self.layers)
        for position in order:
            layers[position], shifted = layers[position].step(hook, frame, call)
            frame = shifted.retimed(frame.model) if shifted.dt is frame.dt else shifted
        return self.replace(layers=tuple(layers)), frame


def no_refresh(model: Any) -> Any:
    """The `Refresh` of a caller that derives the constants itself, or needs none."""
    return model


def _drifts(layer: Layer) -> bool:
    return layer.schedule is not None and layer.shift.overrides("edit_model")


def _refreshed(before: Frame, after: Frame, refresh: Refresh) -> Frame:
    if REFRESH_INPUTS.intersection(changed_fields(before.model, after.model)):
        return after.replace(model=refresh(after.model))
    return after


def _traced_writes(layer: Layer, sample: Frame) -> Writes:
    found = []

    def run_hooks(key: jax.Array) -> None:
        # Hooks expect JAX arrays, as in `model.body_mass.at[...]`.
        model, data = jax.tree.map(jnp.asarray, (sample.model, sample.data))
        _, frame = Stack((layer,))._every_hook(sample.replace(model=model, data=data), key)
        found.append(
            Writes(
                whole_fields(model, changed_fields(model, frame.model)),
                whole_fields(data, changed_fields(data, frame.data)),
            )
        )

    # Inside a jitted helper every leaf would come back as a new object.
    with jax.disable_jit():
        jax.eval_shape(run_hooks, KEY_SHAPE)
    return found[0]
