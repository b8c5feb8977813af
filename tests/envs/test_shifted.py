"""Shifts on Hopper through `mjxshift.load`, against the same shifts done by hand in Gymnasium."""

import warnings

import chex
import gymnasium
import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

import mjxshift
from shifts import Shift, ShiftSpec, ShiftWarning, build_stack, draws, register_mode, registry

ACTIONS = np.random.default_rng(0).uniform(-1, 1, (10, 3))
RAMP = {"type": "linear", "start": 1.0, "end": 2.0, "t1": 40}


def spec(name, schedule=None, **params):
    return ShiftSpec(*name.split("/"), params, schedule)


def run(env, key, actions, start=None, shifts=None):
    """Returns the states before each step, and after."""

    def step(state, action):
        after = env.step(state, action)
        return after, (state, after)

    return jax.lax.scan(step, env.reset(key, start, shifts), actions)[1]


def stacked(env, lists):
    stacks = [build_stack(specs, env.task_info.context()) for specs in lists]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *stacks)


def test_salts_are_those_of_robustrllib():
    assert spec("observation/gauss").salt == 453773984
    assert spec("dynamics/uniform", param="gravity").salt == 1475074782


def test_published_rollouts_from_one_program():
    gym = gymnasium.make("Hopper-v5").unwrapped
    gym.reset(seed=0)
    start = {"qpos": gym.data.qpos.copy(), "qvel": gym.data.qvel.copy()}

    def shifts(factor=1, steps=0, sigma=0):
        return [
            spec("dynamics/scale", param="gravity", factor=factor),
            spec("latency/fixed", steps=steps),
            spec("observation/gauss", sigma=sigma),
        ]

    env = mjxshift.load("Hopper-v5", shifts(), engine="fused")
    stacks = stacked(env, [shifts(), shifts(factor=1.3), shifts(steps=2), shifts(sigma=0.05)])
    _, after = jax.jit(jax.vmap(lambda s: run(env, jax.random.key(0), ACTIONS, start, s)))(stacks)
    changes = np.abs(after.obs[1:] - after.obs[0]).max((1, 2))
    np.testing.assert_allclose(changes[:2], [0.510, 3.825], atol=6e-4)
    assert 0.08 < changes[2] < 0.2  # The largest of 110 draws, from another generator.
    returns = after.reward.sum(1)
    np.testing.assert_allclose(returns[1:] - returns[0], [-0.108, -1.441, 0], atol=6e-4)


@pytest.mark.parametrize("engine", ["fused", "mujoco"])
def test_each_step_of_a_composition_is_gymnasiums(engine):
    shifts = [
        spec("dynamics/uniform", param="gravity"),
        spec("dynamics/scale", RAMP, param="body_mass", index="thigh"),
        spec("dynamics/push", RAMP, interval=7, duration=3, direction="random_x"),
        spec("dynamics/torque", body="foot", interval=5, duration=2, torque=4, axis=[0, 2, 0]),
        spec("transition/gauss", q_sigma=0.001, v_sigma=0.02),
        spec("action/oppose", eps=0.1),
        spec("latency/buffer", low=1, high=3),
        spec("latency/substep"),
    ]
    env = mjxshift.load("Hopper-v5", shifts, engine=engine, terminate_when_unhealthy=False)
    actions = np.random.default_rng(1).uniform(-1, 1, (50, 3))
    before, after = jax.device_get(jax.jit(lambda key: run(env, key, actions))(jax.random.key(3)))

    gym = gymnasium.make("Hopper-v5", terminate_when_unhealthy=False).unwrapped
    model, data, thigh_mass = gym.model, gym.data, gym.model.body_mass[2]
    errors, noise, contacts = [], [], 0
    for k in range(len(actions)):
        info = {name: values[k] for name, values in after.info.items()}
        strength = 1 + min(k / 40, 1)
        model.opt.gravity[2] = -9.81 * info["dynamics/uniform/gravity/factor"]
        model.body_mass[2] = thigh_mass * strength
        mujoco.mj_setConst(model, data)
        gym.set_state(*(before.episode.data[name][k].astype(float) for name in ("qpos", "qvel")))
        pushed, twisted = k - info["dynamics/push/phase"], k - info["dynamics/torque/phase"]
        force = 50 * strength * info["dynamics/push/direction"]
        data.xfrc_applied[1, :3] = force * (pushed >= 0 and pushed % 7 < 3)
        data.xfrc_applied[4, 4] = 4 * (twisted >= 0 and twisted % 5 < 2)
        gym.frame_skip = int(info["latency/substep/substeps"])
        command = actions[max(0, k - info["latency/buffer/steps"])]
        obs, reward, *_ = gym.step(command - 0.1 * command / np.linalg.norm(command))
        errors.append([np.abs(obs - after.obs[k]).max(), abs(reward - after.reward[k])])
        noise.append(
            [after.episode.data[name][k] - getattr(data, name) for name in ("qpos", "qvel")]
        )
        contacts += data.ncon > 0

    assert contacts > 10
    assert len(set(after.info["latency/substep/substeps"])) > 2
    assert np.max(errors) < 1e-4
    np.testing.assert_allclose(np.std(noise, (0, 2)), [0.001, 0.02], rtol=0.15)


@pytest.mark.slow
def test_draws_depend_on_the_key_alone_and_not_on_the_batch_or_other_shifts():
    gravity, noise = spec("dynamics/uniform", param="gravity"), spec("observation/gauss")
    env = mjxshift.load("Hopper-v5", [gravity, noise])
    keys = jax.random.split(jax.random.key(0), 256)
    episodes = jax.jit(jax.vmap(lambda key: run(env, key, ACTIONS[:3])[1]))
    full, name = episodes(keys), "dynamics/uniform/gravity/factor"
    assert len(set(full.info[name][:, 0].tolist())) == 256
    chex.assert_trees_all_equal(episodes(keys), full)
    for size in (1, 7):
        part = episodes(keys[-size:])
        np.testing.assert_array_equal(part.info[name], full.info[name][-size:])
        np.testing.assert_allclose(part.obs, full.obs[-size:], atol=1e-5)
    other = mjxshift.load(
        "Hopper-v5", [spec("observation/bias"), spec("action/gauss"), gravity][::-1]
    )
    assert jax.jit(other.reset)(keys[5]).info[name] == full.info[name][5, 0]


def test_an_edit_after_an_observation_shift_reads_the_first_observation_afresh():
    gravity, offset = spec("dynamics/scale", param="gravity"), spec("observation/shift", shift=1)
    with pytest.warns(ShiftWarning, match="first observation"):
        stripped = mjxshift.load("Hopper-v5", [offset, gravity])
    with warnings.catch_warnings(action="error"):
        kept = mjxshift.load("Hopper-v5", [gravity, offset])
    key = jax.random.key(0)
    np.testing.assert_allclose(jax.jit(kept.reset)(key).obs, jax.jit(stripped.reset)(key).obs + 1)


class Leak(Shift):
    """Starts with a drawn load on the torso, which drains away."""

    random = True
    most: float

    def reset(self, frame, key):
        load = self.most * draws.uniform(key)
        return self.carry(frame, load), load

    def before_step(self, frame, load, key):
        return self.carry(frame, -0.1 * load), 0.9 * load

    def carry(self, frame, extra):
        mass = frame.model.body_mass.at[1].add(extra)
        return frame.replace(model=frame.model.replace(body_mass=mass))

    def report(self, load):
        return {"load": load}


def test_a_users_own_mode_runs_on_fused(monkeypatch):
    monkeypatch.setitem(registry.MODES, "dynamics", dict(registry.MODES["dynamics"]))

    @register_mode("dynamics", "leak")
    def leak(context, most: float = 5.0):
        return Leak(most)

    env = mjxshift.load("Hopper-v5", [spec("dynamics/leak", most="20")], engine="fused")
    actions = jnp.zeros((25, 3))
    before, after = jax.device_get(jax.jit(lambda key: run(env, key, actions))(jax.random.key(0)))

    gym = gymnasium.make("Hopper-v5").unwrapped
    torso, load = gym.model.body_mass[1], before.info["dynamics/leak/load"][0]
    assert 1 < load < 20
    for k in range(25):
        gym.model.body_mass[1] = torso + load * 0.9 ** (k + 1)
        mujoco.mj_setConst(gym.model, gym.data)
        gym.set_state(*(before.episode.data[name][k].astype(float) for name in ("qpos", "qvel")))
        np.testing.assert_allclose(after.obs[k], gym.step(np.zeros(3))[0], atol=1e-4)
    assert gym.data.ncon > 0
