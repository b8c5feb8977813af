"""One shift in its place in a stack: the only caller of its hooks, at any severity."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp

from shifts.base import Frame, Shift
from shifts.draws import fold_in, nth_key
from shifts.drive import Drive
from shifts.model.fields import get_fields, merge_fields
from shifts.modes.edits import Edit
from shifts.pytree import PyTreeNode, static, strongly_typed, tree_where
from shifts.schedules import Schedule

# What a hook may change in a frame, besides the model, the data, `info` and `unphysical`.
_SIGNALS = ("obs", "action", "reward", "done", "substeps", "dt")
# A shift's own draws split its key, which takes the smallest numbers.
_COIN = 2**31 - 1


class Layer(PyTreeNode):
    """A hook's result passes through `_at_severity`, so no shift needs to know of severities.

    Attributes:
        severity: None for the whole shift. With a number from 0 to 1, each real number that the
            shift changes moves that share of the way, and all else changes in that share of the
            episodes. False and True stand for 0 and 1, and cost less.
        label: names the shift in `info` and in result files; unique in its stack.
        all_or_nothing: whether the shift's entire effect has no halfway.
        built_in: whether the mode is one of the library's, whose hooks read no derived field.
        key: the shift's key for the episode. If set before `reset`, it replaces the episode's key.
        coin: with a number as the severity, whether what has no halfway acts in this episode.
    """

    shift: Shift
    severity: Any = None
    schedule: Schedule | None = None
    salt: int = static(default=0)
    label: str = static(default="")
    all_or_nothing: bool = static(default=False)
    built_in: bool = static(default=False)
    key: Any = None
    memory: Any = None
    coin: Any = None

    @property
    def acts_at_reset_only(self) -> bool:
        per_step = self.shift.overrides("before_step") or self.shift.overrides("after_step")
        return self.schedule is None and not (per_step or self.actuates)

    @property
    def actuates(self) -> bool:
        return self.shift.overrides("actuate")

    def strength(self, t: Any) -> Any:
        return 1.0 if self.schedule is None else self.schedule(t)

    def with_key(self, key: jax.Array) -> Self:
        """Returns the layer at the beginning of the episode in which it has this key."""
        if self.severity is None or jnp.result_type(self.severity) == jnp.bool_:
            return self.replace(key=key)
        chance = jnp.asarray(self.severity, float)
        return self.replace(key=key, coin=jax.random.bernoulli(fold_in(key, _COIN), chance))

    def edit_model(self, model: Any, t: Any, call: Any) -> Any:
        key = nth_key(self.key, 0 if self.schedule is None else call)
        edited = self.shift.edit_model(model, self.strength(t), key)
        return edited if self.severity is None else merge_fields(model, edited, self._partly)

    def reset(self, frame: Frame) -> tuple[Self, Frame]:
        frame = frame.replace(strength=self.strength(frame.t))
        shifted, memory = self.shift.reset(frame, nth_key(self.key, 0))
        shifted = self._at_severity(frame, shifted, self._partly)
        if self.coin is not None and isinstance(self.shift, Edit) and self.shift.rereads:
            # What a half-made edit shows is not halfway between two observations.
            obs = jax.tree.map(self.if_acting, frame.obs, shifted.observe(shifted))
            shifted = shifted.replace(obs=obs)
        return self.replace(memory=strongly_typed(memory)), shifted

    def release(self, frame: Frame) -> Frame:
        # All that the last step has added is taken back, however little it was.
        return self._at_severity(frame, self.shift.release(frame), self.if_acting)

    def step(self, hook: str, frame: Frame, call: Any) -> tuple[Self, Frame]:
        if not self.shift.overrides(hook):
            return self, frame
        frame = frame.replace(strength=self.strength(frame.t))
        shifted, memory = getattr(self.shift, hook)(frame, self.memory, nth_key(self.key, call))
        shifted = self._at_severity(frame, shifted, self._partly)
        return self.replace(memory=strongly_typed(memory)), shifted

    def actuate(self, drive: Drive) -> tuple[Self, Drive]:
        drive = drive.replace(strength=self.strength(drive.t))
        shifted, memory = self.shift.actuate(drive, self.memory)
        # However little a shift acts, it must be called as often as it asks.
        steps = jnp.minimum(drive.steps, jnp.maximum(shifted.steps, 1)).astype(jnp.int32)
        return self.replace(memory=strongly_typed(memory)), drive.replace(
            model=merge_fields(drive.model, shifted.model, self._partly),
            ctrl=self._partly(drive.ctrl, shifted.ctrl),
            steps=self.if_acting(drive.steps, steps),
        )

    def report(self) -> dict[str, jax.Array]:
        """A shift that is switched off reports zeros."""
        drawn = dict(self.shift.report(self.memory))
        if self.severity is not None and self.coin is None:
            drawn = tree_where(self.severity, drawn, jax.tree.map(jnp.zeros_like, drawn))
        return {f"{self.label}/{name}": value for name, value in drawn.items()}

    def if_acting(self, old: Any, new: Any) -> Any:
        """Returns `new` in an episode in which the shift acts at all, and else `old`."""
        if self.severity is None or new is old:
            return new
        if self.coin is None:
            return jnp.where(self.severity, new, old)
        return jnp.where(self.coin if self.all_or_nothing else self.severity > 0, new, old)

    def _partly(self, old: Any, new: Any) -> Any:
        if self.coin is None or self.all_or_nothing:
            return self.if_acting(old, new)
        if not jnp.issubdtype(jnp.result_type(new), jnp.floating):
            return jnp.where(self.coin, new, old)
        # Both ends are exact, and an infinite limit that the shift leaves alone stays infinite.
        is_new = (old == new) | (self.severity >= 1)
        return self.if_acting(old, jnp.where(is_new, new, old + self.severity * (new - old)))

    def _at_severity(self, before: Frame, after: Frame, merge: Callable[[Any, Any], Any]) -> Frame:
        if self.severity is None:
            return after

        def merged(old: Any, new: Any) -> Any:
            return jax.tree.map(lambda a, b: b if a is b else merge(a, b), old, new)

        # An entry that the shift adds to `info` counts as 0 without it.
        added = {name: value for name, value in after.info.items() if name not in before.info}
        old_info = {**before.info, **jax.tree.map(jnp.zeros_like, added)}
        return after.replace(
            model=merge_fields(before.model, after.model, merge),
            data=merge_fields(before.data, after.data, merge),
            info={name: merged(old_info[name], value) for name, value in after.info.items()},
            # The flag describes the model as it was really edited, so no coin decides on it.
            unphysical=self.if_acting(before.unphysical, after.unphysical),
            **merged(get_fields(before, _SIGNALS), get_fields(after, _SIGNALS)),
        )
