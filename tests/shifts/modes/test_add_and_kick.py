"""Additive edits, kicks, and the words that name a robot's parts on any model."""

import mujoco
import numpy as np
import pytest

from shifts import Context, ShiftError, build_stack
from shifts.model.entities import select_rows

ROBOT = """<mujoco><worldbody>
  <body name="ball"><freejoint/><geom size=".1"/></body>
  <body name="trunk" pos="1 0 0"><freejoint/><geom size=".1" pos=".01 .02 .03" mass="4"/>
    <site name="chip"/><site name="nose"/>
    <body name="leg"><joint name="hip"/><joint name="loose"/><joint name="knee" axis="1 0 0"/>
      <geom size=".1" mass="2"/></body></body></worldbody>
  <tendon><fixed name="cord"><joint joint="knee" coef="1"/></fixed></tendon>
  <actuator><motor joint="hip"/><motor tendon="cord"/></actuator>
  <sensor><gyro site="chip"/></sensor></mujoco>"""
MODEL = mujoco.MjModel.from_xml_string(ROBOT)
FIELDS = {name: getattr(MODEL, name) for name in ("body_mass", "body_ipos")}


def shift(mode, schedule=None, **params):
    return {"target": "dynamics", "mode": mode, "params": params, "schedule": schedule}


def added(mode, param="body_mass", index="base", **params):
    return shift(mode, param=param, index=index, operation="add", **params)


def test_roles_find_the_robots_parts_unless_a_name_is_taken(hopper):
    assert select_rows(MODEL, "body", "base") == [2]
    assert select_rows(MODEL, "joint", "actuated") == [2, 4]
    assert select_rows(MODEL, "dof", ["actuated", 0]) == [12, 14, 0]
    assert select_rows(MODEL, "site", "imu") == [0]
    assert select_rows(hopper.mj_model, "body", "base") == [1]
    named = mujoco.MjModel.from_xml_string(ROBOT.replace('"leg"', '"base"'))
    assert select_rows(named, "body", "base") == [3]


def test_the_object_beside_an_arm_is_no_base():
    arm = mujoco.MjModel.from_xml_string(ROBOT.replace('0 0"><freejoint/>', '0 0">'))
    for spec in (added("scale", factor=1), shift("push"), shift("kick")):
        with pytest.raises(ShiftError, match="no floating base"):
            build_stack([spec], Context(arm))


def test_offsets_lie_on_top_of_factors_and_each_entry_has_its_draw(play):
    specs = [
        shift("scale", param="body_mass", index="all", factor=2),
        added("uniform", low=-1, high=1),
        added("gauss", "body_com", ["base", "leg"], sigma=0.05),
    ]
    seen = play(*specs, steps=2, episodes=500, mj_model=MODEL, model=FIELDS)
    assert seen.warned == []
    load = seen.info["dynamics/uniform/body_mass/base/offset"]
    np.testing.assert_allclose(seen.model["body_mass"][..., 2], 8 + load, atol=1e-6)
    assert -1 <= load.min() < -0.95 and 0.95 < load.max() < 1
    moved = seen.model["body_ipos"][:, 1] - MODEL.body_ipos
    drawn = seen.info["dynamics/gauss/body_com/base+leg/offset"][:, 1]
    np.testing.assert_allclose(moved, drawn[:, None] * np.c_[[0, 0, 1, 1]], atol=1e-7)
    np.testing.assert_allclose(drawn.T @ drawn / 500, 0.05**2 * np.eye(3), atol=5e-4)


@pytest.mark.slow
def test_a_scheduled_offset_does_not_pile_up(play):
    spec = added("scale", factor=3) | {"schedule": {"type": "linear", "start": 0, "t1": 3}}
    apart = added("uniform", "body_com", ["base", "leg"], low=1, high=2, independent=True)
    seen = play(spec, apart, steps=5, mj_model=MODEL, model=FIELDS)
    np.testing.assert_allclose(seen.model["body_mass"][0, :, 2], [4, 5, 6, 7, 7])
    moved = (seen.model["body_ipos"][0, -1] - MODEL.body_ipos)[2:]
    assert len(np.unique(moved.round(4))) == 6 and moved.min() >= 1 and moved.max() <= 2


@pytest.mark.parametrize(
    ("spec", "missing"),
    [
        (added("scale"), "'factor'"),
        (added("gauss", mu=1), "'sigma'"),
        (added("uniform", high=1.2), "'low'"),
        (added("loguniform"), "'low' and 'high'"),
    ],
)
def test_the_default_of_a_factor_is_no_offset(spec, missing):
    with pytest.raises(ShiftError, match=f"needs {missing},"):
        build_stack([spec], Context(MODEL))


@pytest.mark.slow
def test_kicks_add_their_speed_to_the_base_once_in_each_interval(play):
    data = {"qvel": np.zeros(MODEL.nv)}
    seen = play(shift("kick", interval=3, speed=2), steps=9, episodes=8, mj_model=MODEL, data=data)
    kicks = np.diff(seen.data["qvel"], axis=1, prepend=0)
    is_due = np.arange(9) % 3 == seen.info["dynamics/kick/phase"]
    expected = 2 * is_due[..., None] * seen.info["dynamics/kick/direction"]
    np.testing.assert_allclose(kicks[..., 6:9], expected, atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(kicks, axis=2), 2 * is_due, atol=1e-6)


def test_a_kick_goes_along_the_slides_that_a_base_has(play, hopper):
    kick, model = shift("kick", interval=1, speed=5, direction=[3, 0, 4]), hopper.mj_model
    seen = play(kick, steps=1, mj_model=model, data={"qvel": np.ones(6)})
    np.testing.assert_allclose(seen.data["qvel"][0, 0], [4, 5, 1, 1, 1, 1])
    warned = []
    build_stack([shift("kick", direction="random_y")], hopper, warned.append)
    assert "cannot move in that direction" in warned[0]
    with pytest.raises(ShiftError, match="Use dynamics/push"):
        build_stack([shift("kick", body="foot")], hopper)


def test_a_push_without_a_torso_strikes_the_base():
    [layer] = build_stack([shift("push")], Context(MODEL)).layers
    assert layer.shift.writes().data["xfrc_applied"].any(1).tolist() == [0, 0, 1, 0]
    with pytest.raises(ShiftError, match="torso"):
        build_stack([shift("push", body="torso")], Context(MODEL))
