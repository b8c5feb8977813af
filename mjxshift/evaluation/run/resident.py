"""Keeps a batch on an accelerator. The host sends lanes' numbers, and gets finished rows back."""

import copy
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import make_single_device_sharding

from mjxshift.evaluation.run.groups import Group
from mjxshift.evaluation.run.memory import check_room, device_bytes
from mjxshift.evaluation.run.programs import ADVANCE, START, BatchPrograms, Lane, Programs
from mjxshift.learning.learner import horizon_of
from mjxshift.physics.fused.codegen.cuda import WARP
from mjxshift.policies.policy import Policy
from shifts import Stack
from shifts.pytree import tree_where

REFILL, PICK = 2, 3

# A loop of a fixed length needs no word from the host between its steps.
_STEPS_PER_CALL = 8
# Rows come back in pages, of this share of the batch.
_PAGES = 16
# Warp and C MuJoCo take memory for each lane that XLA does not see, and the host's cores gain
# nothing from more.
MOST_LANES, _MOST_OUTSIDE_XLA = 2**16, 2**13
# The rest is left to the driver's scratch, to fragments, and to a training that is evaluated.
_SHARE_OF_MEMORY = 0.5


class ResidentPrograms(BatchPrograms):
    """Its leaves lie on one device, and `advance` and `refill` use up those that they are given."""

    def __init__(self, group: Group, size: int, device: Any) -> None:
        self.steps_per_call = min(_STEPS_PER_CALL, horizon_of(group.env))
        self._page = -(-size // _PAGES)
        super().__init__(group, size, [device])

    def on(self, group: Group, device: Any) -> Self:
        """Returns the same programs for another device, without a second trace."""
        other = copy.copy(self)
        other._bind(group, [device])
        return other

    @property
    def needed_bytes(self) -> int:
        """A call's own memory, beside the running lanes and those in reserve."""
        return self.working_bytes() + 2 * self.state_bytes

    def start(self, keys: np.ndarray, numbers: Stack) -> list[Any]:
        return jax.tree.leaves(self._shared.compiled[START](keys, numbers, self._policy))

    def emptied(self, reserve: list[Any]) -> list[Any]:
        """The lanes that never get an episode play a copy of one, which nobody records."""
        return jax.device_put(reserve, self.devices[0], may_alias=False)  # type: ignore[no-any-return]

    def refill(self, leaves: list[Any], lanes: np.ndarray, reserve: list[Any], first: int) -> Any:
        sources = np.full(self.size, -1, np.int32)
        sources[lanes] = first + np.arange(len(lanes))
        return self._shared.compiled[REFILL](leaves, reserve, sources)

    def advance(self, leaves: list[Any], max_steps: int) -> list[Any]:
        for _ in range(-(-max_steps // self.steps_per_call)):
            leaves = self._shared.compiled[ADVANCE](leaves, self._policy)
        return leaves

    def pick(self, view: Lane, lanes: np.ndarray) -> Lane:
        pages = np.resize(lanes.astype(np.int32), (-(-len(lanes) // self._page), self._page))
        columns, take = (view.tally, view.refused), self._shared.compiled[PICK]
        found = jax.device_get([take(columns, page) for page in pages])
        tally, refused = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(lanes)], *found)
        return Lane(None, None, tally, refused)  # type: ignore[arg-type]

    @functools.cached_property
    def _functions(self) -> tuple[Any, Any]:
        start, step = jax.vmap(self._start, (0, 0, None)), jax.vmap(self._step, (0, None))
        return jax.jit(start), jax.jit(step)

    def _lowered(self, table: Stack) -> Programs:
        here = functools.partial(shapes_on, self.devices[0])
        (start, step), policy = self._functions, here(self._policy)
        starting = start.lower(*here(self._start_shapes(table)), policy)
        lanes = here(starting.out_info)
        tree: Any
        leaves, tree = jax.tree.flatten(lanes)

        def advance(leaves: list[jax.Array], policy: Policy) -> list[jax.Array]:
            def go_on(_: jax.Array, lanes: Lane) -> Any:
                return step(lanes, policy)

            return jax.tree.leaves(
                jax.lax.fori_loop(0, self.steps_per_call, go_on, tree.unflatten(leaves))
            )

        def numbers(count: int) -> Any:
            return here(jax.ShapeDtypeStruct((count,), np.int32))

        in_place = functools.partial(jax.jit, donate_argnums=0, keep_unused=True)
        lowered = {
            START: starting,
            ADVANCE: in_place(advance).lower(leaves, policy),
            REFILL: in_place(_refill).lower(leaves, leaves, numbers(self.size)),
            PICK: jax.jit(_take).lower((lanes.tally, lanes.refused), numbers(self._page)),
        }
        return Programs(lanes, {index: (one, {}) for index, one in lowered.items()})


def resident_batches(
    group: Group, episodes: int, lanes: int | None, devices: Sequence[Any], most: int
) -> list[BatchPrograms]:
    """Returns a batch for each device, at most `most`: of `lanes`, or else as large as fits."""
    each = -(-episodes // (len(devices) * WARP)) * WARP
    if lanes is None:
        is_outside = group.env.engine == "mjx" or group.env.physics_on_host
        widest = _MOST_OUTSIDE_XLA if is_outside else MOST_LANES
        first = _fitting(group, min(each, widest), devices[0])
    else:
        first = ResidentPrograms(group, min(lanes, each), devices[0])
        room = device_bytes(devices[0])
        check_room(first.size, 2 * first.state_bytes, room)
        first.compile()
        check_room(first.size, first.needed_bytes, room)
    batches: list[BatchPrograms] = [first, *(first.on(group, device) for device in devices[1:most])]
    # Otherwise the first card would take all episodes while the others compile.
    with ThreadPoolExecutor(len(batches)) as pool:
        list(pool.map(BatchPrograms.compile, batches))
    return batches


def _fitting(group: Group, size: int, device: Any) -> ResidentPrograms:
    """The size follows from the program and the kind of card, so a resumed run has the same."""
    room = _SHARE_OF_MEMORY * device_bytes(device)
    while True:
        programs = ResidentPrograms(group, size, device)
        needed = 2.0 * programs.state_bytes
        if needed <= room or size == 1:
            try:
                programs.compile()
                needed = programs.needed_bytes
            except jax.errors.JaxRuntimeError as error:
                # XLA tries kernels on the card while it compiles.
                if "RESOURCE_EXHAUSTED" not in str(error) or size == 1:
                    raise
                needed = 4 * room
        if needed <= room or size == 1:
            return programs
        # A power of two has a margin for what does not shrink with the batch.
        size = 2 ** max(int(size * room / needed).bit_length() - 1, 0)


def shapes_on(device: Any, tree: Any) -> Any:
    sharding = make_single_device_sharding(device)
    return jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), tree)


def _refill(leaves: list[jax.Array], reserve: list[jax.Array], sources: jax.Array) -> Any:
    """A lane takes the row of the reserve that `sources` names, and keeps its own for -1."""
    return jax.vmap(tree_where)(sources >= 0, _take(reserve, sources), leaves)


def _take(tree: Any, rows: jax.Array) -> Any:
    return jax.tree.map(lambda x: jnp.take(x, rows, axis=0, mode="clip"), tree)
