"""What holds of a kernel whatever its physics: lanes, batching, the call frame, the first check."""

import shutil
import subprocess

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from mjxshift.physics.engine import EngineCheckError
from mjxshift.physics.fused import engine as fused
from mjxshift.physics.fused.codegen import cpu
from mjxshift.physics.fused.codegen.ffi import FFI_OFFSETS
from mjxshift.physics.fused.readout.derived import DERIVED
from mjxshift.physics.fused.smooth import motion
from mjxshift.physics.fused.solvers import pivoting
from mjxshift.physics.pytrees import put
from mjxshift.physics.selection import EngineFallback, create_engine
from shifts.model.fields import Writes, set_fields
from tests.physics.fused import oracle

EPISODES = 96


@pytest.fixture(scope="module")
def hopper():
    return fused.FusedEngine(put(oracle.gymnasium_model("hopper")), Writes(), ["xpos"])


@pytest.fixture(scope="module")
def states(hopper):
    return oracle.visited_states([hopper.mj_model] * EPISODES)


def test_a_lane_does_not_depend_on_its_neighbours(hopper, states):
    steps = np.arange(EPISODES) % 5
    together = oracle.in_kernel(hopper.kernels.step, states, steps)
    for lane in range(EPISODES):
        state = {name: values[[lane]] for name, values in states.items()}
        for name, alone in oracle.in_kernel(hopper.kernels.step, state, steps[lane]).items():
            np.testing.assert_array_equal(alone[0], together[name][lane])


@pytest.mark.parametrize("bits", [256, 512])
def test_vectors_of_either_size_match_mujoco(hopper, states, bits, monkeypatch):
    monkeypatch.setattr(cpu, "vector_bits", lambda: bits)
    found = oracle.in_kernel(oracle.kernels(hopper.mj_model, bits=32).step, states, 4)
    expected = oracle.in_mujoco([hopper.mj_model] * EPISODES, states, ["qpos"], 4)
    oracle.assert_parity(found["qpos"], expected["qpos"])


def test_no_steps_leave_an_episode_as_it_is(hopper, states):
    found = oracle.in_kernel(hopper.kernels.step, states | {"xpos": 7.0}, 0)
    np.testing.assert_array_equal(found["qpos"], states["qpos"].astype(np.float32))
    assert (found["xpos"] == 7).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_diverged_lane_shows_it_and_harms_no_other(hopper, states, bad):
    spoilt = states | {"qvel": states["qvel"].copy()}
    spoilt["qvel"][::2, 3] = bad
    clean, found = (oracle.in_kernel(hopper.kernels.step, s, 4)["qvel"] for s in (states, spoilt))
    np.testing.assert_array_equal(found[1::2], clean[1::2])
    assert not (np.abs(found[::2]) < 1e10).all(1).any()


def test_contacts_are_as_accurate_a_kilometre_down_the_track(hopper, states):
    far = states | {"qpos": states["qpos"] + np.eye(6)[0] * 1000}
    here, there = (oracle.in_kernel(hopper.kernels.step, s, 4)["qvel"] for s in (states, far))
    np.testing.assert_array_equal(here, there)


def test_nested_vmap_scan_and_shard_map_give_the_same_numbers(hopper, states):
    def episode(state):
        def step(state, _):
            data, _ = hopper.step(hopper.model, set_fields(hopper.data, state), 1)
            return {name: getattr(data, name) for name in state}, None

        return jax.lax.scan(step, state, length=2)[0]["qpos"]

    moving = {name: jnp.asarray(states[name]) for name in ("qpos", "qvel", "ctrl")}
    flat = jax.jit(jax.vmap(episode))(moving)
    expected = oracle.in_mujoco([hopper.mj_model] * EPISODES, states, ["qpos"], 2)["qpos"]
    oracle.assert_parity(np.asarray(flat), expected)
    nested = jax.jit(jax.vmap(jax.vmap(episode)))(
        {n: x.reshape(8, 12, -1) for n, x in moving.items()}
    )
    np.testing.assert_array_equal(nested.reshape(flat.shape), flat)
    mesh, spec = jax.sharding.Mesh(jax.devices()[:1], ("episodes",)), jax.P("episodes")
    sharded = jax.shard_map(jax.vmap(episode), mesh=mesh, in_specs=spec, out_specs=spec)
    np.testing.assert_array_equal(jax.jit(sharded)(moving), flat)


def test_a_solver_that_gives_up_is_counted(hopper, states, monkeypatch):
    monkeypatch.setattr(pivoting, "MAX_PASSES", 1)
    found = oracle.in_kernel(oracle.kernels(hopper.mj_model).step, states, 4)
    assert 0 < np.count_nonzero(found["unconverged"]) < EPISODES


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_call_frame_is_laid_out_as_xlas_header_says():
    records = {
        "XLA_FFI_Stream_Get_Args.ctx": 16,
        "XLA_FFI_Stream_Get_Args.stream": 24,
        "XLA_FFI_Error_Create_Args.message": 16,
        "XLA_FFI_Error_Create_Args.errc": 24,
    }
    lines = ['#include "xla/ffi/api/c_api.h"'] + [
        f'_Static_assert(offsetof({path.replace(".", ", ", 1)}) == {offset}, "{path}");'
        for path, offset in (FFI_OFFSETS | records).items()
    ]
    command = ["cc", "-fsyntax-only", "-I", jax.ffi.include_dir(), "-xc", "-"]
    result = subprocess.run(command, input="\n".join(lines), text=True, capture_output=True)
    assert result.returncode == 0, result.stderr


@pytest.fixture
def ball():
    return put(
        mujoco.MjModel.from_xml_string(
            '<mujoco><worldbody><body><freejoint/><geom size=".123"/></body></worldbody></mujoco>'
        )
    )


def test_wrong_motion_fails_the_first_check(ball, monkeypatch):
    monkeypatch.setattr(motion, "gravity", lambda model: model["opt.gravity"] * 1.01)
    with pytest.raises(EngineCheckError, match="differs from C MuJoCo's"):
        create_engine("fused", ball, Writes())
    with pytest.warns(EngineFallback, match="failed its check"):
        assert create_engine("auto", ball, Writes()).name != "fused"


def test_a_wrong_output_fails_the_first_check(ball, monkeypatch):
    monkeypatch.setitem(DERIVED, "xpos", lambda bodies: -DERIVED["xipos"](bodies))
    with pytest.raises(EngineCheckError, match="its xpos differs"):
        create_engine("fused", ball, Writes(), ["xpos"])
