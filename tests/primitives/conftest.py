import pytest

import primitives

_TYPES = {"promp": ("linear", "zero_rbf"), "dmp": ("exp", "rbf"), "prodmp": ("exp", "prodmp")}


@pytest.fixture(params=list(_TYPES))
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def build():
    """Makes a two-dimensional generator with five basis functions, plus the given keys."""

    def build(kind, generator=(), phase=(), basis=(), duration=2.0, dt=0.02):
        phase_type, basis_type = _TYPES[kind]
        return primitives.make_generator(
            {"trajectory_generator_type": kind, "action_dim": 2, **dict(generator)},
            {"phase_generator_type": phase_type, **dict(phase)},
            {"basis_generator_type": basis_type, "num_basis": 5, **dict(basis)},
            duration=duration,
            dt=dt,
        )

    return build
