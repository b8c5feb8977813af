"""What all movement primitives share: the parameter vector, the time grid and the cursor."""

import abc
import functools
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from primitives.arrays import AnyArray, Values, as_floats, known_value
from primitives.errors import PrimitiveError
from primitives.phase import Phase, Timing


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Cursor:
    """A place in one plan. Its size does not depend on the plan's length.

    Attributes:
        row: How many rows have been produced.
        num_steps: How many rows the plan has.
        timing: The learned timing entries.
        init_time: When the plan starts, in seconds; None if its rows come from a table.
        state: The primitive's own coefficients and integration state.
    """

    row: jax.Array
    num_steps: jax.Array
    timing: jax.Array
    init_time: jax.Array | None
    state: Any

    @property
    def done(self) -> jax.Array:
        """Whether the plan's last row has been produced."""
        return self.row >= self.num_steps


@dataclass(frozen=True, eq=False)
class Generator(abc.ABC):
    """Turns a parameter vector into T desired positions and velocities of D dimensions.

    `make_generator` builds one. The vector begins with tau, delay and alpha_phase, each only if it
    is learned. One block of parameters for each dimension follows.

    Attributes:
        action_dim: D, the number of controlled dimensions.
        duration: The length of a plan in seconds.
        dt: The control period in seconds.
        block_bounds: The lowest and highest value of each block entry, as (2, D * block_size).
    """

    phase: Phase
    action_dim: int
    duration: float
    dt: float
    block_bounds: np.ndarray

    @property
    def num_steps(self) -> int:
        """T, the number of rows in a plan."""
        return round(self.duration / self.dt)

    @property
    def row_period(self) -> float:
        """Seconds between rows; `dt` if that divides the duration."""
        return self.duration / self.num_steps

    @property
    def block_size(self) -> int:
        """The number of parameters for each dimension."""
        return self.block_bounds.shape[1] // max(self.action_dim, 1)

    @property
    def timing_names(self) -> tuple[str, ...]:
        """Which of tau, delay and alpha_phase open the parameter vector, in its order."""
        return tuple(self.phase.learned)

    @property
    def num_timing(self) -> int:
        """How many timing values are learned. They are `params[:num_timing]`."""
        return len(self.phase.learned)

    @property
    def num_params(self) -> int:
        """The length of the parameter vector."""
        return self.num_timing + self.action_dim * self.block_size

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest parameter values, each (num_params,) in float32.

        The generator does not clip. To do that, use `jnp.clip(params, *generate.bounds)`.
        """
        timing_bounds = np.reshape(list(self.phase.learned.values()), (-1, 2)).T
        low, high = np.hstack([timing_bounds, self.block_bounds]).astype(np.float32)
        return low, high

    def timing(self, params: Values) -> Timing:
        """The tau, delay and alpha_phase in force for `params`, whether learned or configured."""
        return self.phase.timing(self._checked_params(params))

    def timing_entries(self, timing: Values | None = None) -> jax.Array:
        """Checks values for the (num_timing,) first parameters; None gives the configured ones."""
        if timing is None:
            timing = [getattr(self.phase.configured, name) for name in self.timing_names]
        meaning = f"one value for each learned timing entry {self.timing_names}"
        entries = as_floats("timing", timing, (self.num_timing,), meaning)
        self._check_tau(timing)
        return entries

    def times(self, init_time: Values = 0.0) -> jax.Array:
        """(T,) times of the rows in seconds. The first is one period after `init_time`."""
        return jnp.asarray(init_time, float) + self.row_period * jnp.arange(1, self.num_steps + 1)

    def __call__(
        self, params: Values, init_pos: Values, init_vel: Values, init_time: Values = 0.0
    ) -> tuple[jax.Array, jax.Array]:
        """Returns the whole plan: positions and velocities (per second), each (T, D).

        Every argument may be traced.

        Args:
            params: The (num_params,) parameter vector.
            init_pos: The (D,) positions at `init_time`.
            init_vel: The (D,) velocities at `init_time`.
            init_time: When the plan starts, in seconds into the episode. Row 0 lies one period
                after it. A later start continues the movement from that point of its phase.
        """
        return _whole_plan(self, *self._checked(params, init_pos, init_vel, init_time))

    def start(
        self,
        params: Values,
        init_pos: Values,
        init_vel: Values,
        init_time: Values = 0.0,
        num_steps: jax.typing.ArrayLike | None = None,
    ) -> Cursor:
        """Returns a cursor before the first row of the plan that calling the generator gives.

        With `next`, this gives the same rows without storing the plan, so a batch of episodes needs
        no memory for each step. `num_steps`, which may be traced, ends the plan after 1 to T rows.

        With no learned timing and the plain number 0 as `init_time`, rows are read from a table
        that is computed once in float64. Otherwise the basis is evaluated at each row. The two
        kinds of cursor differ in pytree structure, so pass a JAX array for every `init_time` if
        cursors that start at different times must meet in `where` or `scan`.
        """
        cursor = self._start(*self._checked(params, init_pos, init_vel, init_time))
        if num_steps is None:
            return cursor
        length = jnp.clip(jnp.asarray(num_steps, jnp.int32), 1, self.num_steps)
        return replace(cursor, num_steps=length)

    def next(self, cursor: Cursor) -> tuple[Cursor, jax.Array, jax.Array]:
        """Returns the advanced cursor and one row: position and velocity, each (D,).

        Past the end of the plan, the last row repeats.
        """
        state, position, velocity = self._row(cursor)
        return replace(cursor, row=cursor.row + 1, state=state), position, velocity

    @abc.abstractmethod
    def _features(
        self, xp: ModuleType, timing: Timing, init_time: AnyArray, time: AnyArray
    ) -> AnyArray:
        """All that a row needs and that depends only on time; the leading axes are `time`'s."""

    @abc.abstractmethod
    def _initial_state(
        self, cursor: Cursor, blocks: jax.Array, init_pos: jax.Array, init_vel: jax.Array
    ) -> Any:
        """The `state` of a new cursor, from (D, block_size) parameters."""

    @abc.abstractmethod
    def _row(self, cursor: Cursor) -> tuple[Any, jax.Array, jax.Array]:
        """The next `state`, and the position and velocity of row `cursor.row`."""

    def _all_rows(self, cursor: Cursor) -> tuple[jax.Array, jax.Array]:
        """All rows at once. A primitive whose rows build on each other overrides this."""
        rows = jnp.arange(self.num_steps, dtype=jnp.int32)
        return jax.vmap(lambda row: self._row(replace(cursor, row=row))[1:])(rows)

    def _features_after(self, cursor: Cursor, periods: jax.typing.ArrayLike) -> jax.Array:
        """The features 0 to T `periods` after the plan's start."""
        if cursor.init_time is None:
            return jnp.asarray(self._feature_table, float)[periods]
        init_time = _rounded(cursor.init_time)
        time = init_time + _rounded(self.row_period * periods)
        return self._features(jnp, self.phase.timing(cursor.timing), init_time, time)

    @functools.cached_property
    def _feature_table(self) -> np.ndarray:
        times = self.row_period * np.arange(self.num_steps + 1)
        return self._features(np, self.phase.configured, 0.0, times)

    def _start(
        self,
        params: jax.Array,
        init_pos: jax.Array,
        init_vel: jax.Array,
        init_time: jax.Array | None,
    ) -> Cursor:
        timing, blocks = params[: self.num_timing], params[self.num_timing :]
        # A plan that waits out a delay holds its position, so the movement begins from rest.
        waits = (0.0 if init_time is None else init_time) < self.phase.timing(timing).delay
        init_vel = jnp.where(waits, 0.0, init_vel)
        cursor = Cursor(jnp.int32(0), jnp.int32(self.num_steps), timing, init_time, state=None)
        blocks = blocks.reshape(self.action_dim, self.block_size)
        return replace(cursor, state=self._initial_state(cursor, blocks, init_pos, init_vel))

    def _checked(
        self, params: Values, init_pos: Values, init_vel: Values, init_time: Values
    ) -> tuple[jax.Array, jax.Array, jax.Array, jax.Array | None]:
        starts_at_zero = isinstance(init_time, int | float | np.number) and init_time == 0
        tabulated = starts_at_zero and not self.num_timing
        shape, meaning = (self.action_dim,), "one value per dimension (action_dim)"
        return (
            self._checked_params(params),
            as_floats("init_pos", init_pos, shape, meaning),
            as_floats("init_vel", init_vel, shape, meaning),
            None if tabulated else as_floats("init_time", init_time, (), "one time in seconds"),
        )

    def _checked_params(self, params: Values) -> jax.Array:
        blocks = f"{self.block_size} values for each of {self.action_dim} dimensions"
        layout = ", then ".join([*self.timing_names, blocks])
        array = as_floats("params", params, (self.num_params,), layout)
        self._check_tau(params)
        return array

    def _check_tau(self, entries: Values) -> None:
        known = known_value(entries) if "tau" in self.phase.learned else None
        if known is not None and known[0] <= 0:
            raise PrimitiveError(
                f"The first parameter is tau, the movement's length in seconds, and is "
                f"{known[0]:g}. It must be above 0: clip the parameters to the generator's bounds."
            )


def _rounded(product: Any) -> jax.Array:
    """Keeps a product from merging with the next sum into one instruction, which rounds once.

    XLA computes a time anew for each use, and may merge in one copy and not in another. Most times
    lie on a boundary between rows of ProDMP's table, where the copies would then read different
    rows. `optimization_barrier` does not prevent this on a CPU.
    """
    return jnp.maximum(product, -1e30)


# Without this, every call from outside `jit` would compile a DMP's scan again.
@functools.partial(jax.jit, static_argnums=0)
def _whole_plan(generator: Generator, *start: Any) -> tuple[jax.Array, jax.Array]:
    return generator._all_rows(generator._start(*start))
