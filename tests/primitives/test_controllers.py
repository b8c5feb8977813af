import jax
import numpy as np
import pytest

from primitives import PDController, PrimitiveError, make_controller

# Desired position and velocity, then measured position and velocity.
STATE = tuple(np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [0.5, 1.0, 1.0], [2.0, 1.0, 0.0]]))


@pytest.mark.parametrize(
    ("keys", "action"),
    [
        ({"controller_type": "position"}, [1, 2, 3]),
        ({"controller_type": "Velocity"}, [4, 5, 6]),
        ({"controller_type": "metaworld"}, [0.5, 1, 3]),
        ({"controller_type": "motor"}, [1.5, 3, 5]),
        ({"controller_type": "motor", "p_gains": [2, 1, 0], "d_gains": 0.25}, [1.5, 2, 1.5]),
    ],
)
def test_action(keys, action):
    np.testing.assert_array_equal(jax.jit(make_controller(keys, action_dim=3))(*STATE), action)


def test_gains_can_be_swept():
    sweep = PDController(p_gains=np.array([1.0, 2.0]), d_gains=np.zeros(2))
    actions = jax.vmap(lambda control: control(*STATE))(sweep)
    np.testing.assert_array_equal(actions, [[0.5, 1, 2], [1, 2, 4]])


@pytest.mark.parametrize("controller_type", ["motor", "metaworld"])
def test_a_measurement_that_would_broadcast_is_refused(controller_type):
    with pytest.raises(PrimitiveError, match=r"current_pos has shape \(1,\)"):
        make_controller({"controller_type": controller_type})(*STATE[:2], [0.0], STATE[3])


def test_gains_of_the_wrong_length_are_refused():
    keys = {"controller_type": "motor", "p_gains": [1, 2]}
    with pytest.raises(PrimitiveError, match=r"one per dimension \(3\)"):
        make_controller(keys, action_dim=3)
    with pytest.raises(PrimitiveError, match="one per dimension"):
        make_controller(keys)(*STATE)


def test_only_motor_takes_gains():
    with pytest.raises(PrimitiveError, match="set controller_type to 'motor'"):
        make_controller({"controller_type": "velocity", "p_gains": 1})
