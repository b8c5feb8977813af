"""Shifts at a fraction of their severity, for a training that begins gently."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from shifts import Frame, Stack, Writes
from shifts.base import Shift
from shifts.model.fields import changed_fields, get_fields, set_fields
from shifts.modes.edits import Edit
from shifts.pytree import static

# A shift's own draws split its key, which takes the smallest numbers.
_COIN = 2**31 - 1


class Weakened(Shift):
    """`shift` with each real number that it changes moved only `severity` of the way.

    What has no halfway, namely a whole number or, with `whole`, the shift's entire effect, changes
    in that share of the episodes instead.
    """

    shift: Shift
    severity: Any
    whole: bool = static()

    def edit_model(self, model: Any, strength: ArrayLike, key: jax.Array) -> Any:
        return self._between(model, self.shift.edit_model(model, strength, key), self._coin(key))

    def reset(self, frame: Frame, key: jax.Array) -> tuple[Frame, Any]:
        shifted, memory = self.shift.reset(frame, key)
        acts = self._coin(key)
        frame = self._between(frame, shifted, acts)
        if isinstance(self.shift, Edit) and self.shift.rereads:
            frame = frame.replace(obs=frame.observe(frame))
        return frame, (memory, acts)

    def before_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        shifted, inner = self.shift.before_step(frame, memory[0], key)
        return self._between(frame, shifted, memory[1]), (inner, memory[1])

    def after_step(self, frame: Frame, memory: Any, key: jax.Array) -> tuple[Frame, Any]:
        shifted, inner = self.shift.after_step(frame, memory[0], key)
        return self._between(frame, shifted, memory[1]), (inner, memory[1])

    def report(self, memory: Any) -> Mapping[str, jax.Array]:
        return self.shift.report(memory[0])

    def writes(self) -> Writes | None:
        return self.shift.writes()

    def overrides(self, hook: str) -> bool:
        return self.shift.overrides(hook)

    def _coin(self, key: jax.Array) -> jax.Array:
        return jax.random.bernoulli(jax.random.fold_in(key, _COIN), self.severity)

    def _between(self, before: Any, after: Any, acts: jax.Array) -> Any:
        def between(old: Any, new: Any) -> jax.Array:
            if self.whole or not jnp.issubdtype(jnp.result_type(new), jnp.floating):
                return jnp.where(acts, new, old)
            # An infinite limit that the shift leaves alone must not turn into NaN.
            return jnp.where(old == new, new, old + self.severity * (new - old))

        if isinstance(before, Frame):
            # These may be Python numbers, whose changes `changed_fields` would pass over.
            numbers = {name: jnp.asarray(getattr(before, name)) for name in _NUMBERS_OF_FRAME}
            before = before.replace(
                **{n: v for n, v in numbers.items() if getattr(before, n) is not getattr(after, n)}
            )
        paths = changed_fields(before, after)
        old, new = get_fields(before, paths), get_fields(after, paths)
        return set_fields(after, {path: between(old[path], new[path]) for path in paths})


_NUMBERS_OF_FRAME = ("substeps", "dt", "reward", "unphysical")


def weakened(stack: Stack, severity: Any) -> Stack:
    """Returns `stack` at a severity from 0 to 1, which may be traced; for None, as it is."""
    if severity is None:
        return stack
    layers = [
        # A blend of a late signal and a timely one would be no shorter a delay.
        layer.replace(shift=Weakened(layer.shift, severity, layer.label.startswith("latency/")))
        for layer in stack.layers
    ]
    return stack.replace(layers=tuple(layers))
