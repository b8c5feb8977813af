"""Whole movement-primitive episodes on the JAX implementation: gradients, and lowering for CUDA."""

import dataclasses
import re

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift.core.recipe import Recipe
from mjxshift.evaluation.run.programs import BatchPrograms
from mjxshift.evaluation.run.run import Run
from mjxshift.evaluation.run.variants import TaskVariants
from mjxshift.grids.read import read_grid
from mjxshift.policies.fitting import as_policy
from tests import quick
from tests.toys import scale, shift

XML = """
<mujoco>
  <option timestep="0.005" tolerance="1e-14"/>
  <worldbody>
    <geom type="plane" size="9 9 1" friction="0.4"/>
    <body name="puck" pos="0 0 0.0995">
      <joint type="slide" axis="1 0 0" name="x" damping="1"/><joint type="slide" axis="0 0 1"/>
      <geom size="0.1" friction="0.3"/>
    </body>
  </worldbody>
  <actuator><motor joint="x" gear="100" ctrlrange="-9 9"/></actuator>
</mujoco>
"""
WEIGHTS = np.array([0.3, 0.8, -0.2])
SHIFTS = [scale("body_mass", 1.3, index="puck"), scale("geom_friction", 0.8, index="all")]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Puck(mjxshift.Task):
    max_episode_steps: int = 20
    frame_skip: int = 2

    def make_model(self):
        return mujoco.MjModel.from_xml_string(XML)

    def judge(self, before, action, after, dt):
        return mjxshift.Outcome(-((after.data.qpos[0] - 0.1) ** 2))


def promp():
    return mjxshift.BlackBox(mjxshift.RawInterface, "ProMP", basis_kwargs={"num_basis": 3})


def episode_return(engine):
    env = mjxshift.load(Puck(), SHIFTS, [promp()], engine=engine)

    def total(weights, factors):
        layers = [
            layer.replace(shift=layer.shift.replace(factor=layer.shift.factor.replace(a=factor)))
            for layer, factor in zip(env.shifts.layers, factors, strict=True)
        ]
        state = env.reset(jax.random.key(0), shifts=env.shifts.replace(layers=tuple(layers)))
        return env.step(state, weights).reward

    return lambda numbers: total(numbers[:3], numbers[3:])


@pytest.mark.slow
def test_the_gradient_of_a_return_through_contact_is_that_of_mujoco_by_finite_differences():
    # Actions are float32 even with x64, and their rounding would swamp a finer step.
    numbers, step = np.array([*WEIGHTS, 1.3, 0.8]), 1e-4
    found = jax.jit(jax.grad(episode_return("mjx")), compiler_options=quick.QUICKEST)(numbers)
    with jax.enable_x64(True):
        exact = jax.jit(episode_return("mujoco"))
        moves = step * np.eye(len(numbers))
        expected = [(exact(numbers + move) - exact(numbers - move)) / (2 * step) for move in moves]
    assert np.abs(expected).min() > 1e-4
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_an_engine_without_gradients_names_the_one_that_has_them():
    env = mjxshift.load(Puck(), engine="mujoco")
    state = env.reset(jax.random.key(0))
    with pytest.raises(mjxshift.UsageError, match="mjx-jax"):
        jax.grad(jax.jit(lambda action: env.step(state, action).reward))(jnp.ones(1))


def test_a_shifted_promp_evaluation_lowers_for_cuda_with_no_callback_and_in_full_precision():
    shifts = [*SHIFTS, shift("action", "gauss"), shift("latency", "substep")]
    grid = read_grid({"grid": [{"name": "shifted", "shifts": shifts}]}, 4, 0)
    variants = TaskVariants(Recipe(Puck(), (promp(),)), {}, "mjx")
    (group,) = Run(variants, grid, as_policy(WEIGHTS)).groups
    programs = BatchPrograms(group, 1)

    def evaluation(keys, numbers, policy):
        lanes = jax.vmap(programs._start, (0, 0, None))(keys, numbers, policy)
        return programs._advance(lanes, 5, policy).tally

    traced = jax.jit(evaluation).trace(jnp.zeros((1, 2), "uint32"), group.numbers, group.policy)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    # AllocateBuffer is XLA's own, and reserves memory on the device.
    calls = set(re.findall(r"custom_call @(\w+)", text)) - {"AllocateBuffer"}
    assert calls and all(name.startswith("cu") for name in calls), calls
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products and all("HIGHEST, HIGHEST" in line for line in products)
