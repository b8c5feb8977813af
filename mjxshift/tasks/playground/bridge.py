"""Runs an environment's own `reset` or `step`, with its calls of MJX led to other physics."""

import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NoReturn, Protocol

import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state

from mjxshift.core.quick_random import QUICK_DRAWS
from mjxshift.errors import UsageError
from mjxshift.tasks.playground.redirection import redirected
from shifts.model.fields import changed_fields
from shifts.model.mjx_import import mjx

# isort: split
from mujoco.mjx._src import smooth
from mujoco_playground._src import mjx_env

from mjxshift.tasks.playground.twins import twin_of

# Read once, since another thread may have them redirected at any later time.
_STEP, _FORWARD, _MAKE_DATA, _RENDER = mjx.step, mjx.forward, mjx.make_data, mjx.refit_bvh
_STEPS, _INERTIA, _CLIP = mjx_env.step, smooth.crb, jnp.clip


class DataPhysics(Protocol):
    """What stands in for MJX. All take and return an `mjx.Data`."""

    def blank(self) -> Any: ...

    def step(self, data: Any, steps: Any) -> Any: ...

    def forward(self, data: Any) -> Any: ...


def run_bridged(env: Any, model: Any, physics: DataPhysics, call: Callable[[Any], Any]) -> Any:
    """Returns `call(copy)`, for a copy of `env` whose `mjx_model` is `model`."""
    outermost, jit_is_off = get_opaque_trace_state(), jax.config.values["jax_disable_jit"]
    twin = twin_of(env, model)

    def check(given: Any) -> None:
        if given is model or given is env.mjx_model:
            return
        changed = changed_fields(model, given)
        settings: Any = jax.tree.structure(given)
        if changed or settings != jax.tree.structure(model):
            refuse(
                env,
                "simulates another model than the `mjx_model` that it was made with (it differs "
                f"in {changed[0] if changed else 'a setting'}). Make a fixed change in its "
                "constructor, and a random one with a dynamics shift",
            )

    def step(m: Any, d: Any, steps: Any = 1) -> Any:
        check(m)
        if get_opaque_trace_state() != outermost:
            refuse(
                env,
                "steps the physics inside a `cond`, a `while_loop` or a `vmap`. Step it outside "
                "them, in a `scan` or a Python loop if need be",
            )
        with jax.disable_jit(jit_is_off):
            return physics.step(d, steps)

    def steps(model: Any, data: Any, action: Any, n_substeps: Any = 1) -> Any:
        return step(model, data.replace(ctrl=action), n_substeps)

    def forward(m: Any, d: Any) -> Any:
        check(m)
        with jax.disable_jit(jit_is_off):
            return physics.forward(d)

    replacements: dict[Any, Any] = {
        **QUICK_DRAWS,
        _STEP: step,
        _STEPS: steps,
        _FORWARD: forward,
        _MAKE_DATA: lambda *arguments, **sizes: physics.blank(),
        _CLIP: _clip,
        _RENDER: lambda *arguments: refuse(env, "draws pictures with MJX's renderer"),
        # All of MJX's dynamics begin with the inertia.
        _INERTIA: lambda *arguments: refuse(
            env,
            "runs MJX's dynamics by a route that cannot be led elsewhere. Call `mjx_env.step`, "
            "`mjx.step` or `mjx.forward` by that name, and none of their parts",
        ),
    }
    # A function of the user's under `jit` would keep this physics for later calls, stock ones too.
    with (
        redirected(replacements, [mjx, mjx_env, smooth, jnp, jax.random, *_modules(env)]),
        jax.disable_jit(),
    ):
        result = call(twin)
    check(twin.mjx_model)
    return result


def refuse(env: Any, reason: str) -> NoReturn:
    raise UsageError(f"{type(env).__name__} cannot run on this library's physics: it {reason}.")


def _modules(env: Any) -> Iterator[ModuleType]:
    """Those that define it, which may have imported MJX's functions by name."""
    yield from filter(None, (sys.modules.get(kind.__module__) for kind in type(env).__mro__))
    for value in vars(env).values():
        if isinstance(value, mjx_env.MjxEnv):
            yield from _modules(value)


def _clip(*arguments: Any, **named: Any) -> Any:
    """Two of Playground's environments say `a_max`, as JAX once did."""
    return _CLIP(*arguments, **{name.removeprefix("a_"): value for name, value in named.items()})
