import jax
import numpy as np
import pytest

import mjxshift
from shifts.boundaries import boundaries_of, narrowed
from tests.toys import shift

SHIFTS = [
    shift("dynamics", "loguniform", param="masspole", low=0.25, high=9),
    shift("dynamics", "uniform", param="length", low=-0.2, high=0.4, operation="add"),
    shift("dynamics", "uniform", param="masscart", low=2, high=4),
    shift("dynamics", "scale", param="gravity", factor=3),
]
# For each parameter, its values with every boundary half of the way out.
HALFWAY = {
    "masspole": (0.05, 0.3),
    "length": (0.4, 0.7),
    "masscart": (2, 3),
    "gravity": (9.8, 19.6),
}
ENDS = [("masspole", 0), ("masspole", 1), ("length", 0), ("length", 1)]
ENDS += [("masscart", 1), ("gravity", 1)]


def test_episodes_fill_the_boundaries_and_a_pinned_one_lies_on_its_own():
    env = mjxshift.load("CartPole-v1", SHIFTS)
    boundaries = boundaries_of(env.shifts)
    assert [one.side for one in boundaries] == ["low", "high", "low", "high", "high", "severity"]

    def model(pinned, key):
        shifts = narrowed(env.shifts, boundaries, np.full(6, 0.5), pinned, key)
        return env.model(env.reset(key, None, shifts))

    keys = jax.random.split(jax.random.PRNGKey(0), 500)
    models = jax.jit(jax.vmap(jax.vmap(model, (None, 0)), (0, None)))(np.arange(7), keys)
    for name, ends in HALFWAY.items():
        for pinned, values in enumerate(np.asarray(models[name])):
            on, side = [*ENDS, (None, None)][pinned]
            expected = [ends[side]] * 2 if on == name else ends
            assert [values.min(), values.max()] == pytest.approx(expected, rel=0.02)
