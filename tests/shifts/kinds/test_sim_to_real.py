"""A robot's shifts in whole tasks, against C MuJoCo on a model that was built that way."""

import dataclasses

import gymnasium
import jax
import mujoco
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import mjxshift
from mjxshift import Outcome, ShiftError, Task, UsageError
from shifts import Context, build_stack
from shifts.model.selection import select
from tests.shifts.kinds.scenes import alike, compiled, motion, scene, shifted
from tests.shifts.kinds.test_in_tasks import edit, play

pytestmark = pytest.mark.filterwarnings("error::shifts.ShiftWarning")
STEPS, SUBSTEPS = 10, 15
PLANE = '<geom name="floor" type="plane" size="9 9 1" solref="[soft .02] 1"/>'
HILLS = '<geom name="floor" type="hfield" hfield="hills" solref="[soft .02] 1"/>'
RAMP = " ".join(str(column) for _ in range(3) for column in range(11))


def walker(ground=PLANE, foot='size=".05"'):
    """A trunk and a leg whose servo is damped by its joint, with an IMU and a rangefinder."""
    return scene(
        f"""<body pos=".1 0 0" euler="0 0 {0.5 * (ground == PLANE)}">{ground}</body>
        <body name="trunk" pos=".52 .2 .16"><freejoint/>
          <geom size=".1" mass="2" solref="[soft .02] 1"/>
          <site name="chip" pos=".01 .02 0" euler=".1 .2 .3"/><site name="eye" zaxis="-.3 0 -1"/>
          <body><joint name="hip" axis="0 1 0" damping="[kd .3]" actuatorfrcrange="[limit -1 1]"
              range="-.2 .3" stiffness="1" springref=".1" armature=".01"/>
            <geom {foot} pos=".15 0 -.03" mass=".5" solref="[soft .02] 1"/></body></body>""",
        f"""<asset><material name="mjx_rays_need_one"/><hfield name="hills"
          nrow="3" ncol="11" size="1 1 [high .05] .1"
          elevation="{RAMP}"/></asset>
        <actuator><position joint="hip" kp="[kp 4]"/></actuator>
        <sensor><gyro site="chip"/><velocimeter site="chip"/><rangefinder site="eye"/>
          <framezaxis objtype="site" objname="chip"/></sensor>""",
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Walker(Task):
    xml: str = walker()
    frame_skip: int = SUBSTEPS

    def make_model(self):
        return compiled(self.xml)

    def initial_state(self, scene, key):
        return scene.data.qpos, scene.data.qvel.at[0].set(0.3)

    def observe(self, scene):
        return jax.numpy.concatenate([scene.data.qpos, scene.data.qvel, scene.data.sensordata])

    def judge(self, before, action, after, dt):
        return Outcome(dt)


class HostedWalker(gymnasium.Env):
    """Without shifts it is the oracle. `start` and `between` may write to the data."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (25,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    frame_skip = SUBSTEPS

    def __init__(self, model, start=lambda data: None, between=lambda data: None):
        self.model, self.data = model, mujoco.MjData(model)
        self._start, self._between = start, between

    def reset(self, *, seed=None, options=None):
        mujoco.mj_resetData(self.model, self.data)
        self.data.qvel[0] = 0.3
        self._start(self.data)
        mujoco.mj_forward(self.model, self.data)
        return self._get_obs(), {}

    def step(self, action):
        self.data.ctrl = action
        self._between(self.data)
        mujoco.mj_step(self.model, self.data, self.frame_skip)
        return self._get_obs(), 0.0, False, False, {}

    def _get_obs(self):
        return np.concatenate([self.data.qpos, self.data.qvel, self.data.sensordata])


def mode(name, **params):
    return {"target": "dynamics", "mode": name, "params": params}


def under(specs, engine, xml):
    if engine == "hosted":
        return play(mjxshift.build_pipeline(HostedWalker(compiled(xml)), specs), STEPS)[0]
    if engine == "mjx-warp":
        pytest.importorskip("warp")
    return play(mjxshift.load(Walker, specs, xml=xml, engine=engine), STEPS)[0]


def engines(*quick):
    names = ("fused", "mujoco", "hosted", "mjx-jax", "mjx-warp")
    return [pytest.param(name, marks=() if name in quick else pytest.mark.slow) for name in names]


def warned(model, *specs):
    found = []
    build_stack(list(specs), Context(model), found.append)
    return " ".join(found)


def turned(quaternion, rotation):
    return (rotation * Rotation.from_quat(quaternion, scalar_first=True)).as_quat(scalar_first=True)


@pytest.mark.parametrize("engine", engines("mujoco")[:4])
def test_all_of_them_together_on_a_slope(engine):
    names = ("servo_kp", "servo_kd", "torque_limit", "contact_softness")
    specs = [
        *(edit(name, factor=1.5) for name in names),
        edit("joint_zero", factor=0.1, operation="add"),
        edit("site_pos", "translate", index="imu", offset=[0.05, 0, 0]),
        mode("sensor_tilt", degrees=20, axis=[0, 1, 0]),
        mode("slope", degrees=15, direction=[1, 1, 0]),
        mode("kick", interval=1, speed=0.05, direction=[0, 1, 0]),
    ]
    xml = walker().replace('ref=".1"', 'ref=".2" ref=".1"').replace("-.2 .3", "-.1 .4")
    chip = Rotation.from_euler("XYZ", [0.1, 0.2, 0.3]) * Rotation.from_euler("y", 20, degrees=True)
    xml = xml.replace(
        '.01 .02 0" euler=".1 .2 .3"', f'.06 .02 0" euler="{_text(chip.as_euler("XYZ"))}"'
    )
    tilt, pivot = (
        Rotation.from_rotvec(np.radians(15) * np.array([1, -1, 0]) / 2**0.5),
        [0.52, 0.2, 0],
    )
    frame = (
        f'pos="{_text(pivot - tilt.apply(pivot))}" quat="{_text(tilt.as_quat(scalar_first=True))}"'
    )
    xml = xml.replace("<worldbody>", f"<worldbody><frame {frame}>").replace(
        "</worldbody>", "</frame></worldbody>"
    )
    grounds = []

    def start(data):
        data.qpos[7], data.qvel[:3] = 0, tilt.apply(data.qvel[:3])

    def between(data):
        data.qvel[1] += 0.05
        grounds.append(np.tan(np.radians(15)) * np.sum((data.qpos[:3] - pivot)[:2]) / 2**0.5)

    model = compiled(xml, ["kp", "kd", "limit", "soft"], 1.5)
    expected = play(HostedWalker(model, start, between), STEPS)[0]
    expected[:, 2] -= grounds
    np.testing.assert_allclose(under(specs, engine, walker()), expected, atol=2e-3)


def _text(numbers):
    return " ".join(map(repr, np.asarray(numbers).tolist()))


@pytest.mark.parametrize("engine", engines("hosted")[:3])
def test_raised_terrain_lifts_the_robot_and_is_what_it_touches_and_sees(engine):
    # The fused engine collides the sphere itself, and leaves the capsule and the ray to MuJoCo.
    xml = walker(HILLS, 'type="capsule" size=".04 .02"')

    def start(data):
        # The leg reaches over the last nodes, where the ramp is highest.
        data.qpos[2] += 0.1

    expected = play(HostedWalker(compiled(xml, ["high"], 3), start), STEPS)[0]
    found = under([edit("terrain_height", factor=3)], engine, xml)
    np.testing.assert_allclose(found, expected, atol=2e-3)
    assert np.abs(expected[:, 8:] - play(HostedWalker(compiled(xml)), STEPS)[0][:, 8:]).max() > 0.1


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["fused", "mujoco"])
def test_each_episode_has_its_own_terrain(engine):
    xml = walker(HILLS, 'type="capsule" size=".04 .02"')
    specs = [edit("terrain_height", "uniform", low=1, high=4)]
    env = mjxshift.load(Walker, specs, xml=xml, engine=engine)
    state = jax.jit(jax.vmap(env.reset))(jax.random.split(jax.random.key(0), 4))
    lifts, step = np.array(state.obs[:, 2]), jax.jit(jax.vmap(env.step, (0, None)))
    for _ in range(STEPS):
        state = step(state, np.float32([0.5]))
    factors = np.array(state.info["dynamics/uniform/terrain_height/factor"], float)
    for factor, lift, found in zip(factors.tolist(), lifts, state.obs, strict=True):
        oracle = HostedWalker(compiled(xml, ["high"], factor), lambda d, z=lift: d.qpos.put(2, z))
        np.testing.assert_allclose(found, play(oracle, STEPS)[0][-1], atol=2e-3)
    assert np.isfinite(env.data(state).geom_xpos).all()


def test_mjx_refuses_another_terrain_height():
    with pytest.raises(UsageError, match="varying hfield_size"):
        mjxshift.load(Walker, [edit("terrain_height")], xml=walker(HILLS), engine="mjx-jax")


def test_an_encoders_offset_changes_what_is_read_and_nothing_else():
    model = compiled(walker().replace('kp="[kp 4]"', 'kp="0"'))
    offset, doubts = shifted(model, "set", param="joint_zero", value=0.2)
    assert doubts == []
    assert alike(motion(offset) - 0.2 * np.eye(8)[7], motion(model))


GEARED = scene(
    """<body><joint name="a" damping="2" actuatorfrcrange="-9 9"/><geom size=".1"/></body>
    <body pos="1 0 0"><joint name="b"/><geom size=".1"/></body>""",
    """<actuator><general joint="a" gear="2" gainprm="5" biastype="affine" biasprm="0 -10 0"
      forcerange="-2 4"/><motor joint="b" gear="50" ctrlrange="-1 1"/></actuator>""",
)


def test_values_are_set_and_added_in_the_units_of_the_joint_and_of_the_servo():
    model = compiled(GEARED)
    nominal = [select(Context(model), p, "all").nominal for p in ("torque_limit", "servo_kd")]
    np.testing.assert_allclose(nominal, [[8, 50], [0.5, 0]])
    limited, _ = shifted(model, "set", param="torque_limit", value=6)
    np.testing.assert_allclose(limited.actuator_forcerange[0], [-1.5, 3])
    np.testing.assert_allclose(limited.jnt_actfrcrange[0], [-6, 6])
    np.testing.assert_allclose(limited.actuator_ctrlrange[1], [-0.12, 0.12])
    dead, [doubt] = shifted(model, param="torque_limit", factor=-20, operation="add")
    assert not dead.actuator_forcerange.any() and "counts as 0" in doubt
    stiff, _ = shifted(model, param="servo_kp", factor=10, operation="add")
    np.testing.assert_allclose(stiff.actuator_gainprm[:, 0], [10, 1])
    np.testing.assert_allclose(stiff.actuator_biasprm[:, 1], [-20, 0])
    damped, _ = shifted(model, "set", param="servo_kd", value=3)
    np.testing.assert_allclose(damped.dof_damping, [12, 0])


CORD = '<tendon><fixed range="-1 1"><joint joint="a" coef="1"/></fixed></tendon></mujoco>'
ANCHORED = walker().replace('<position joint="hip" kp="[kp 4]"/>', '<motor site="chip"/>')
ON_RAIL = walker(HILLS).replace("<freejoint/>", '<joint type="slide"/>')
CROWD = walker().replace("</worldbody>", '<body><freejoint/><geom size=".1"/></body></worldbody>')


@pytest.mark.parametrize(
    ("xml", "spec", "text"),
    [
        (walker(), edit("contact_softness", factor=0.1), "below two timesteps"),
        (CROWD, edit("contact_softness", index="floor", factor=2), "change too"),
        (GEARED, edit("torque_limit", factor=2), "not the task's range of actions"),
        (GEARED.replace("</mujoco>", CORD), edit("joint_zero", "set", value=1), "fixed tendon"),
        (walker(), edit("joint_zero", "set", index=0, value=1), "only a hinge or a slide"),
        (ANCHORED, edit("site_pos", index="chip"), "changes the motion too"),
        (ANCHORED, mode("sensor_tilt", degrees=1), "changes the motion too"),
        (ON_RAIL, edit("terrain_height", factor=2), "may start inside"),
        (walker(HILLS), edit("terrain_height", factor=-1), "counts as 0"),
    ],
    ids=lambda part: part if isinstance(part, str) and len(part) < 40 else "",
)
def test_what_does_not_act_as_named_says_so(xml, spec, text):
    assert text in warned(compiled(xml), spec)


@pytest.mark.parametrize(
    ("xml", "spec", "text"),
    [
        (walker(), edit("joint_zero", "uniform"), "'operation: add'"),
        (GEARED, edit("terrain_height"), "has no hfield"),
        (ANCHORED, edit("torque_limit", "set", value=1), "give it a forcerange"),
        (
            walker().replace("[soft .02] 1", "-900 -40"),
            edit("contact_softness", "set", value=1),
            "negative",
        ),
        (ON_RAIL, mode("slope", degrees=5), "tilt gravity instead"),
        (walker(), mode("slope", degrees=90), "less than 90"),
        (walker(), mode("slope", degrees=5, direction=[0, 0, 1]), "horizontal"),
        (GEARED, mode("sensor_tilt", degrees=5), "no site with a gyro"),
    ],
    ids=lambda part: part if isinstance(part, str) and len(part) < 40 else "",
)
def test_what_cannot_be_done_is_refused(xml, spec, text):
    with pytest.raises(ShiftError, match=text):
        warned(compiled(xml), spec)
