"""Runs C MuJoCo and the fused kernels from the same states, each episode with its own model."""

import copy
from pathlib import Path

import gymnasium
import jax
import mujoco
import numpy as np

from mjxshift.physics.fused.codegen.cpu import CpuKernel
from mjxshift.physics.fused.kernels import ModelKernels
from mjxshift.tasks.mjcf import load_mjcf
from shifts.model.fields import Writes, get_field, get_fields, set_fields

STATE = ("time", "qpos", "qvel", "act", "qacc_warmstart", "ctrl")
INPUTS = ("qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat")
# Some ties fall the other way only once in thousands of nudges.
NUDGES = (5, 50, 500, 5000, 20_000)


def gymnasium_model(name):
    path = Path(gymnasium.__file__).parent / "envs/mujoco/assets" / f"{name}.xml"
    return load_mjcf(path)


def converging(model):
    """Returns a copy whose solver runs to the end, as the fused one always does."""
    model = copy.copy(model)
    model.opt.solver = mujoco.mjtSolver.mjSOL_NEWTON
    model.opt.tolerance, model.opt.iterations = 1e-14, 200
    return model


def kernels(model, outputs=(), varying=(), constants=(), inputs=(), bits=64, kind=CpuKernel):
    """`varying` and `inputs` name the fields of the model and of the data that vary whole."""
    data = mujoco.MjData(model)
    outputs = [name for name in outputs if getattr(data, name).size]
    names = [name for name in (*STATE, *inputs, *outputs) if np.size(getattr(data, name))]
    masks = Writes(
        {name: np.ones(np.shape(get_field(model, name)), bool) for name in (*varying, *constants)},
        {name: np.ones(np.shape(getattr(data, name)), bool) for name in names},
    )
    return ModelKernels(model, masks, outputs, constants, np.dtype(f"float{bits}"), bits, kind)


def visited_states(models, steps=10, episode=40, seed=0, push=0.0, start=None):
    """Returns one state for each of `models`, which take turns in a rollout of random actions."""
    random, data, states = np.random.default_rng(seed), mujoco.MjData(models[0]), []
    for number, model in enumerate(models):
        if number % episode == 0:
            mujoco.mj_resetData(model, data)
            mujoco.mj_integratePos(model, data.qpos, random.normal(size=model.nv), 0.005)
            if start:
                start(data, random)
        data.ctrl = random.uniform(-1.1, 1.1, model.nu)
        data.qfrc_applied = random.normal(size=model.nv) * push
        data.xfrc_applied = random.normal(size=(model.nbody, 6)) * push
        data.mocap_pos += random.normal(size=(model.nmocap, 3)) * push / 100
        data.mocap_quat += random.normal(size=(model.nmocap, 4)) * push / 10
        mujoco.mj_step(model, data, steps)
        data.ctrl = random.uniform(-1.1, 1.1, model.nu)
        states.append({name: np.array(getattr(data, name)) for name in (*STATE, *INPUTS)})
    return {name: np.stack([state[name] for state in states]) for name in states[0]}


def in_mujoco(models, states, fields, steps=0):
    """Returns `fields` after `steps` steps from each state; after a forward pass if that is 0."""
    data, results = mujoco.MjData(models[0]), {field: [] for field in fields}
    for number, model in enumerate(models):
        mujoco.mj_resetData(model, data)
        for name, values in states.items():
            setattr(data, name, values[number])
        mujoco.mj_step(model, data, steps) if steps else mujoco.mj_forward(model, data)
        if "subtree_linvel" in fields or "subtree_angmom" in fields:
            mujoco.mj_subtreeVel(model, data)
        if "cfrc_ext" in fields:
            mujoco.mj_rnePostConstraint(model, data)
        for field in fields:
            results[field].append(np.array(getattr(data, field)))
    return {field: np.stack(values) for field, values in results.items()}


def assert_parity(found, expected):
    """The bounds that float32 must keep on `qpos` over one control step."""
    median, p99 = np.quantile(errors(found, expected), [0.5, 0.99])
    assert median < 1e-6
    assert p99 < 1e-4


def in_engine(engine, models, states, steps):
    """Refreshes the constants and steps, as an environment does, from float32 copies."""

    def one(parameters, state):
        model = engine.refresh(set_fields(engine.model, parameters))
        data, unconverged = engine.step(model, set_fields(engine.data, state), steps)
        return get_fields(data, ("qpos", "qvel", "time", *engine.outputs)), unconverged

    results, unconverged = jax.jit(jax.vmap(one))(parameters(models, engine.varying.model), states)
    assert not unconverged.any()
    return jax.tree.map(np.asarray, results)


def parameters(models, fields):
    return {field: np.stack([get_field(model, field) for model in models]) for field in fields}


def in_kernel(kernel, buffers, steps=1):
    count = len(next(iter(buffers.values())))
    blanks = dict.fromkeys(kernel.results, 0.0)
    return kernel.run(np.broadcast_to(steps, count), blanks | buffers)[0]


def errors(found, expected, relative=False):
    """Returns each episode's largest error; if `relative`, as a share of 1 + its largest value."""
    expected = expected.reshape(len(expected), -1)
    largest = np.abs(found.reshape(expected.shape) - expected).max(1)
    return largest / (1 + np.abs(expected).max(1)) if relative else largest


def assert_same(found, expected, tolerance):
    worst = {name: errors(found[name], expected[name], True).max() for name in expected}
    wrong = {name: error for name, error in worst.items() if not error < tolerance}
    assert not wrong, wrong


def ties(found, models, states, fields, steps=0):
    """Returns the share of the states in which `fields` are not within 1e-7 of MuJoCo's.

    Rounding settles exact ties in MuJoCo's line search and among its contacts. Each such state must
    be one: a nudge of 1e-15 makes MuJoCo give the same answer, or vary by half the difference.
    """

    def differences(first, second):
        return np.max([errors(first[field], second[field], True) for field in fields], axis=0)

    def is_tie(number, count):
        nearby, ours, its = (
            {name: np.repeat(value[[number]], count, axis=0) for name, value in values.items()}
            for values in (states, found, expected)
        )
        for name in ("qpos", "qvel"):
            nearby[name] = random.normal(nearby[name], 1e-15 * (1 + np.abs(nearby[name])))
        nudged = in_mujoco([models[number]] * count, nearby, fields, steps)
        return differences(ours, nudged).min() < max(1e-7, 2 * differences(nudged, its).max())

    random, expected = np.random.default_rng(0), in_mujoco(models, states, fields, steps)
    gaps = differences(found, expected)
    differing = np.flatnonzero(~(gaps < 1e-7)).tolist()
    for number in differing:
        assert any(is_tie(number, count) for count in NUDGES), (
            f"State {number} is off by {gaps[number]:.1e}; {len(differing)} differ in all."
        )
    return len(differing) / len(models)
