"""MJX's Warp implementation: nearly any model, on an NVIDIA GPU or a CPU, in float32."""

import copy
import dataclasses
import functools
import importlib.util
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from mjxshift.devices import local_devices, platform
from mjxshift.errors import UsageError, how_to_install
from mjxshift.physics.engine import UnsupportedModel
from mjxshift.physics.mjx.base import Fields, MjxEngine
from mjxshift.physics.mjx.warp_gaps import (
    SUBTREE_FIELDS,
    capacity,
    static_geom_poses,
    subtree_velocities,
    with_int32_masks,
)
from mjxshift.physics.pytrees import ADDED_FIELDS, Pytrees, equivalent_for_mjx, put
from shifts.model.constants import set_const
from shifts.model.fields import Writes, get_field, get_fields, set_fields
from shifts.model.local import make_data, put_model
from shifts.model.mjx_import import mjx

_GEOM_POSE_INPUTS = frozenset({"body_pos", "body_quat", "geom_pos", "geom_quat"})
# Warp's physics does not read these, and they may have no room for a value per episode.
_UNREAD = ("geom_rgba", "geom_matid", "site_rgba", "tendon_rgba", "mat_", "light_", "dof_M0")


NEEDS = f"needs a CPU or an NVIDIA GPU, and the extra 'warp'. {how_to_install('warp')}"


def is_available() -> bool:
    return importlib.util.find_spec("warp") is not None and platform() != "tpu"


class WarpEngine(MjxEngine):
    def __init__(self, pytrees: Pytrees, varying: Writes, outputs: Collection[str] = ()) -> None:
        if not is_available():
            raise UsageError(f"MJX's Warp implementation {NEEDS}")
        super().__init__(pytrees, varying, outputs)
        self._physical = [name for name in self.carried.model if not name.startswith(_UNREAD)]
        self._model, self._blank = _put_for_warp(self.mj_model, self._physical, self.outputs)
        self._smooth = _smooth_model(pytrees) if self.constants else None
        self._step_worlds = _over_worlds(functools.partial(self._run, mjx.step, self._results))
        self._forward_worlds = _over_worlds(functools.partial(self._run, mjx.forward, self.outputs))

    def step(self, model: mjx.Model, data: mjx.Data, steps: Any) -> tuple[mjx.Data, jax.Array]:
        self._refuse_gradients(model, data)
        return super().step(model, data, steps)

    def _one_step(self, parameters: Fields, inputs: Fields) -> tuple[Fields, jax.Array]:
        return _in_one_world(self._step_worlds, self._used(parameters), inputs)

    def _forward(self, parameters: Fields, inputs: Fields) -> Fields:
        return _in_one_world(self._forward_worlds, self._used(parameters), inputs)[0]

    def _used(self, parameters: Fields) -> Fields:
        return {name: parameters[name] for name in self._physical}

    def _constants(self, parameters: Fields) -> Fields:
        refreshed = set_const(set_fields(self._smooth, parameters), self.constants)
        return get_fields(refreshed, self.constants)

    def _run(
        self, stage: Callable[..., mjx.Data], names: Collection[str], *worlds: Fields
    ) -> tuple[Fields, jax.Array]:
        """Runs `stage` on parameters and inputs that have one row for each world."""
        from mujoco.mjx.third_party.mujoco_warp import OverflowType

        blank = _with_room(self._blank, len(worlds[1]["qpos"]))
        harmless = OverflowType.ITERATIONS | OverflowType.LS_ITERATIONS | OverflowType.BADQACC

        def one_world(parameters: Fields, inputs: Fields) -> tuple[Fields, jax.Array]:
            # All worlds share the room for contacts, which one that has blown up could fill.
            sound = jnp.array([(abs(x) < mujoco.mjMAXVAL).all() for x in inputs.values()]).all()
            inputs = {n: jnp.where(sound, x, get_field(blank, n)) for n, x in inputs.items()}
            model, data = _filled(self._model, parameters), _filled(blank, inputs)
            if _GEOM_POSE_INPUTS.intersection(parameters):
                data = set_fields(data, static_geom_poses(self.mj_model, model))
            data = stage(model, data)
            sound &= data._impl.overflow & int(OverflowType.BADQACC) == 0
            fields = self._read(model, data, names)
            fields = {name: jnp.where(sound, value, jnp.nan) for name, value in fields.items()}
            return fields, data._impl.overflow & ~int(harmless) != 0

        # JAX's default device may be a platform's name, which Warp would take for a device.
        chosen = jax.default_device.value
        with jax.default_device(local_devices()[0] if isinstance(chosen, str) else chosen):
            return jax.vmap(one_world)(*worlds)

    def _read(self, model: mjx.Model, data: mjx.Data, names: Collection[str]) -> Fields:
        found = subtree_velocities(model, data) if SUBTREE_FIELDS.intersection(names) else {}
        for name in set(names).difference(found):
            found[name] = getattr(data._impl if name in ADDED_FIELDS else data, name)
        like = get_fields(self.data, names)
        return {n: found[n].reshape(value.shape).astype(value.dtype) for n, value in like.items()}


def _put_for_warp(
    mj_model: mujoco.MjModel, varying: Collection[str], outputs: Collection[str]
) -> tuple[mjx.Model, mjx.Data]:
    import warp
    from mujoco.mjx.warp.types import _BATCH_DIM

    # Warp would report its start, and every kernel that it loads.
    warp.config.log_level = max(warp.config.log_level, warp.LOG_WARNING)
    fixed = [name for name in varying if not _BATCH_DIM["Model"].get(name.replace(".", "__"))]
    if fixed:
        raise UnsupportedModel(WarpEngine.name, [f"a varying {name} with Warp" for name in fixed])
    accepted = equivalent_for_mjx(mj_model)
    contacts, rows = capacity(accepted, "dof_frictionloss" in varying)
    try:
        with jax.ensure_compile_time_eval():
            model = put_model(accepted, impl="warp")
            data = make_data(accepted, impl="warp", naconmax=contacts, njmax=rows)
            # Arrays that are committed to one device cannot enter a sharded program.
            model, data = jax.device_put(jax.tree.map(np.asarray, (model, data)))
    except (NotImplementedError, ValueError) as error:
        refusal = str(error).removesuffix(".")
        raise UnsupportedModel(WarpEngine.name, [f"this model with Warp ({refusal})"]) from error
    in_fluid = model._impl.has_fluid or bool({"opt.density", "opt.viscosity"} & {*varying})
    options = {
        "opt._impl.warn_overflow": 0,
        "opt._impl.run_rne_postconstraint": "cfrc_ext" in outputs,
        "_impl.has_fluid": in_fluid,
        "flg_gravcomp": model.flg_gravcomp or "body_gravcomp" in varying,
    }
    return with_int32_masks(set_fields(model, options)), data


def _smooth_model(pytrees: Pytrees) -> mjx.Model:
    """Returns a model of the JAX implementation from which to derive constants."""
    if pytrees.refusal:
        bare = copy.copy(pytrees.mj_model)
        bare.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        bare.opt.integrator, bare.opt.enableflags = mujoco.mjtIntegrator.mjINT_EULER, 0
        bare.sensor_type[:] = mujoco.mjtSensor.mjSENS_CLOCK
        pytrees = put(bare)
    if pytrees.refusal:
        feature = f"a shift of masses, poses or sizes in this model ({pytrees.refusal})"
        raise UnsupportedModel(WarpEngine.name, [feature])
    return pytrees.model


def _filled(tree: Any, fields: Fields) -> Any:
    """Warp has its own shape for a few fields, and knows only float32."""
    like = get_fields(tree, fields)
    return set_fields(
        tree, {n: fields[n].reshape(x.shape).astype(x.dtype) for n, x in like.items()}
    )


def _with_room(data: mjx.Data, worlds: int) -> mjx.Data:
    """Contacts are kept in one pool for the whole batch, so its size follows the batch's."""
    pool = {
        field.name: jnp.repeat(getattr(data._impl, field.name), worlds, 0)
        for field in dataclasses.fields(data._impl)
        if field.name.startswith("contact__")
    }
    room = worlds * data._impl.naconmax
    return data.replace(_impl=data._impl.replace(**pool, naconmax=room, naccdmax=room))


def _over_worlds(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes every `vmap` of a function of rows, however nested, add rows to one call."""
    merged = jax.custom_batching.custom_vmap(function)

    @merged.def_vmap
    def add_rows(size: int, batched: Any, *arguments: Any) -> tuple[Any, Any]:
        def rows(is_batched: bool, leaf: jax.Array) -> jax.Array:
            leaf = leaf if is_batched else jnp.broadcast_to(leaf, (size, *leaf.shape))
            return jax.lax.collapse(leaf, 0, 2)

        results = merged(*jax.tree.map(rows, tuple(batched), arguments))
        results = jax.tree.map(lambda x: x.reshape(size, len(x) // size, *x.shape[1:]), results)
        return results, jax.tree.map(lambda _: True, results)

    return merged


def _in_one_world(function: Callable[..., Any], *arguments: Fields) -> Any:
    return jax.tree.map(lambda x: x[0], function(*jax.tree.map(lambda x: x[None], arguments)))
