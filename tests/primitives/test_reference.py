"""Plans agree with those of Fancy Gym; data/README.md says where the numbers come from."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import primitives

DATA = Path(__file__).parent / "data"
CASES = json.loads((DATA / "trajectories.json").read_text())["cases"]
with np.load(DATA / "trajectories.npz") as archive:
    ARRAYS = dict(archive)


def generator_of(case):
    dictionaries = case["traj_gen_kwargs"], case["phase_kwargs"], case["basis_kwargs"]
    return primitives.make_generator(*dictionaries, duration=case["duration"], dt=case["dt"])


def start_of(case):
    return [np.array(case[key]) for key in ("params", "init_pos", "init_vel")]


def assert_matches(case, positions, velocities):
    for field, actual in ("positions", positions), ("velocities", velocities):
        expected = ARRAYS[f"{case['name']}.{field}"]
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def cases(keep):
    return pytest.mark.parametrize("case", list(filter(keep, CASES)), ids=lambda case: case["name"])


@cases(lambda case: "num_steps" not in case)
def test_whole_plan(case):
    assert_matches(case, *generator_of(case)(*start_of(case), case["init_time"]))


@pytest.mark.slow_except("promp")
@cases(lambda case: case["init_time"] > 0 or "num_steps" in case or "delay" in case["name"])
def test_row_by_row_with_traced_start_time_and_length(case):
    generator = generator_of(case)
    length = case.get("num_steps", generator.num_steps)

    def advance(cursor, _):
        cursor, position, velocity = generator.next(cursor)
        return cursor, (position, velocity, cursor.done)

    @jax.jit
    def unroll(*start):
        return jax.lax.scan(advance, generator.start(*start), length=length + 2)[1]

    rows = unroll(*start_of(case), float(case["init_time"]), length)
    positions, velocities, done = map(np.asarray, rows)

    assert_matches(case, positions[:length], velocities[:length])
    assert done.tolist() == [False] * (length - 1) + [True] * 3
    np.testing.assert_array_equal(positions[-1], positions[length - 1])
    np.testing.assert_array_equal(velocities[-1], velocities[length - 1])


@cases(lambda case: f"{case['name']}.auto_scale_factors" in ARRAYS)
def test_auto_scale_factors_and_times(case):
    generator = generator_of(case)
    factors, times = (ARRAYS[f"{case['name']}.{key}"] for key in ("auto_scale_factors", "times"))
    np.testing.assert_allclose(generator.basis.auto_scale, factors, rtol=1e-4)
    np.testing.assert_allclose(generator.times(case["init_time"]), times, rtol=1e-6)
