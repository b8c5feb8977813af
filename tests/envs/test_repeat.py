import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import mjxshift
from mjxshift.tasks.gym.pendulums import InvertedPendulum
from tests.quick import unoptimised  # noqa: F401

SHIFTS = {
    "jitter": {
        "target": "latency",
        "mode": "substep",
        "params": {"lambda_low": 20, "lambda_high": 30},
    },
    "delay": {"target": "actuator", "mode": "delay", "params": {"seconds": 0.06}},
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Counting(InvertedPendulum):
    def reset(self, scene, key, start, physics):
        return super().reset(scene, key, start, physics).replace(memory=jnp.int32(0))

    def step(self, scene, action, physics):
        def count(scene, physics):
            return physics.step(scene, 1).replace(memory=scene.memory + 1)

        after = physics.repeat(physics.substeps, count, scene.with_data(ctrl=action))
        return after, self.judge(scene, action, after, physics.dt)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "frame_skip"), [("jitter delay", 2), ("jitter", 2), ("delay", 2), ("delay", 7)]
)
def test_single_steps_in_rounds_are_the_whole_step(names, frame_skip):
    def ends(task):
        shifts = [SHIFTS[name] for name in names.split()]
        env = mjxshift.load(task, shifts, engine="mujoco", frame_skip=frame_skip)

        def episode(key):
            actions = jnp.array([[0.3], [-0.5], [0.2]])
            state = jax.lax.scan(lambda s, a: (env.step(s, a), None), env.reset(key), actions)[0]
            return state.obs, env.scene(state).data.time, env.scene(state).memory

        return jax.jit(jax.vmap(episode))(jax.random.split(jax.random.key(0), 4))

    (obs, _, rounds), (expected, time, _) = ends(Counting), ends(InvertedPendulum)
    assert_allclose(obs, expected, atol=1e-5)
    assert rounds.tolist() == np.round(time / 0.02).tolist()
    assert (len(set(rounds.tolist())) > 1) == ("jitter" in names)


@pytest.mark.parametrize(("slip", "words"), [("outer", "outer `physics`"), ("edit", "dof_damping")])
def test_what_a_loop_would_lose_is_refused(slip, words):
    class Slipping(InvertedPendulum):
        def step(self, scene, action, outer):
            def body(scene, physics):
                if slip == "edit":
                    scene = scene.with_model(dof_damping=scene.model.dof_damping + 1)
                return (outer if slip == "outer" else physics).step(scene, 1)

            after = outer.repeat(2, body, scene.with_data(ctrl=action))
            return after, self.judge(scene, action, after, outer.dt)

    with pytest.raises(mjxshift.UsageError, match=words):
        env = mjxshift.load(Slipping(), [SHIFTS["delay"]], engine="mujoco")
        jax.eval_shape(lambda key: env.step(env.reset(key), jnp.ones(1)), jax.random.key(0))
