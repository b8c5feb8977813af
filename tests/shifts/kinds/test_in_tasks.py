"""Parameters and their warnings in whole tasks: native, on each engine, and hosted."""

import dataclasses
import warnings

import gymnasium
import jax
import mujoco
import numpy as np
import pytest

import mjxshift
from mjxshift import Outcome, ShiftError, ShiftWarning, Task
from mjxshift.envs.spec import TaskSpec
from mjxshift.grids.default import default_grid
from shifts import Parameter, build_stack
from shifts.model.parameters import PARAMETERS
from tests import quick
from tests.shifts.kinds.scenes import compiled, scene

pytestmark = pytest.mark.filterwarnings("error::shifts.ShiftWarning")
ENGINES = [
    "mujoco",
    "fused",
    *(pytest.param(e, marks=pytest.mark.slow) for e in ("mjx-jax", "mjx-warp")),
]


def edit(param, mode="scale", schedule=None, **params):
    params = {"param": param, **params}
    return {"target": "dynamics", "mode": mode, "params": params, "schedule": schedule}


def warned(task, *specs):
    found = []
    build_stack(list(specs), TaskSpec.read(task).context(), found.append)
    return " ".join(found)


def robot(pair=True, servo='<position joint="arm" kp="[s 20]" kv="[s 2]" forcerange="[s -3 3]"/>'):
    """A sledge, and an arm whose servo is limited twice over."""
    return scene(
        """<geom name="floor" type="plane" size="9 9 1" friction="[f .6]"/>
        <body name="sledge" pos="0 0 .1"><joint type="slide" axis="1 0 0"/><joint type="slide"/>
          <geom name="runner" size=".1" friction="[f .3]"/></body>
        <body pos="0 2 1"><joint name="arm" actuatorfrcrange="[s -2 2]"/>
          <geom size=".1" pos=".2 0 0" contype="0" conaffinity="0"/></body>
        <body name="marker" mocap="true" pos="0 0 3"/>""",
        '<contact><pair geom1="floor" geom2="runner" friction="[f .6 .6]"/></contact>' * pair
        + f'<option timestep="[t .002]"/><actuator>{servo}</actuator>',
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sledge(Task):
    xml: str = robot()
    frame_skip: int = 50

    def make_model(self):
        return compiled(self.xml)

    def initial_state(self, scene, key):
        return scene.data.qpos, scene.data.qvel.at[0].set(2.0)

    def judge(self, before, action, after, dt):
        return Outcome(dt)


class HostedSledge(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (6,), np.float64)
    action_space = gymnasium.spaces.Box(-1, 1, (1,))
    frame_skip = 50

    def __init__(self, model=None):
        self.model = model or compiled(robot())
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        mujoco.mj_resetData(self.model, self.data)
        self.data.qvel[0] = 2
        return self._get_obs(), {}

    def step(self, action):
        self.data.ctrl = action
        mujoco.mj_step(self.model, self.data, self.frame_skip)
        return self._get_obs(), 0.0, False, False, {}

    def _get_obs(self):
        return np.concatenate([self.data.qpos, self.data.qvel])


def play(env, steps, action=0.5):
    """Returns the observations and the rewards of a pure or a Gymnasium environment."""
    action = np.full(env.action_space.shape, action, np.float32)
    if isinstance(env, gymnasium.Env):
        env.reset(seed=0)
        obs, rewards, *_ = zip(*(env.step(action) for _ in range(steps)), strict=True)
        return np.array(obs), np.array(rewards)

    def step(state, _):
        state = env.step(state, action)
        return state, (state.obs, state.reward)

    return quick.jit(lambda key: jax.lax.scan(step, env.reset(key), length=steps)[1])(
        jax.random.key(0)
    )


THREE = [edit(name, factor=0.25) for name in ("contact_friction", "actuator_strength", "timestep")]


@pytest.mark.parametrize("engine", ENGINES)
def test_friction_strength_and_timestep_act_as_in_the_xml_on_each_engine(engine):
    if engine == "mjx-warp":
        pytest.importorskip("warp")
    xml = robot(pair=engine != "fused")
    obs, periods = play(mjxshift.load(Sledge, THREE, xml=xml, engine=engine), 8)
    expected, _ = play(HostedSledge(compiled(xml, "fst", 0.25)), 8)
    np.testing.assert_allclose(obs, expected, atol=2e-3)
    np.testing.assert_allclose(periods, 0.025, rtol=1e-6)


def test_they_act_so_on_a_hosted_task_and_are_taken_back():
    inner = HostedSledge()
    env = mjxshift.build_pipeline(inner, THREE)
    expected, _ = play(HostedSledge(compiled(robot(), "fst", 0.25)), 8)
    np.testing.assert_allclose(play(env, 8)[0], expected, atol=1e-4)
    env.close()
    np.testing.assert_array_equal(play(inner, 8)[0], play(HostedSledge(), 8)[0])


def test_the_adapter_scales_and_reads_them():
    env = HostedSledge()
    adapter = mjxshift.adapters.get_adapter(env)
    for name in ("contact_friction", "actuator_strength", "timestep"):
        adapter.apply(name, factor=0.25)
    expected, _ = play(HostedSledge(compiled(robot(), "fst", 0.25)), 8)
    np.testing.assert_allclose(play(env, 8)[0], expected, atol=1e-9)
    assert adapter.read("contact_friction", "runner") == pytest.approx(0.15)
    assert adapter.read("actuator_strength") == pytest.approx(0.25)
    adapter.reset_all()
    np.testing.assert_array_equal(play(env, 8)[0], play(HostedSledge(), 8)[0])
    with pytest.warns(ShiftWarning, match="contact_friction"):
        adapter.apply("geom_friction", factor=0.25, index="all")


@pytest.mark.parametrize("task", [Sledge, HostedSledge])
def test_the_default_grid_of_a_robot_with_pairs_and_servos(task):
    grid = default_grid(TaskSpec.read(task).context())["grid"][1:]
    params = {one["axis"]: one["shifts"][0]["params"].get("param") for one in grid}
    assert params["friction"] == "contact_friction"
    assert params["strength"] == "actuator_strength"
    assert "gear" not in params
    assert "contact_friction" in warned(task, edit("geom_friction", index="all", factor=0.25))
    assert "actuator_strength" in warned(task, edit("actuator_gear", index="all", factor=0.7))


def test_a_sledge_on_a_pair_slides_as_far_as_coulomb_says_and_a_weak_servo_reaches_its_target():
    shifts = [edit("contact_friction", factor=0.25), edit("actuator_strength", factor=0.7)]
    obs, _ = play(mjxshift.load(Sledge, shifts, engine="mujoco"), 25)
    assert obs[-1, 0] == pytest.approx(2**2 / (2 * 0.15 * 9.81), abs=0.01)
    assert obs[-1, 2] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(
    "name", ["Hopper-v5", "Ant-v5", "Humanoid-v5", "InvertedDoublePendulum-v5"]
)
def test_the_gymnasium_tasks_keep_their_default_grid(name):
    context = TaskSpec.read(f"gymnasium:{name}").context()
    params = [one["shifts"][0]["params"] for one in default_grid(context)["grid"][1:]]
    names = [
        "body_density",
        "actuator_gear",
        "dof_damping",
        *["geom_friction"] * ("Inv" not in name),
    ]
    edits = [{"param": "gravity"}, *({"param": name, "index": "all"} for name in names)]
    expected = [one | {"factor": factor} for one in edits for factor in (0.7, 0.85, 1.15, 1.3)]
    assert [one for one in params if "param" in one] == expected


@pytest.mark.parametrize(
    ("task", "spec", "message"),
    [
        (
            "gymnasium:Ant-v5",
            edit("body_pos_xyz", "translate", index="torso", offset=0.3),
            "freejoint_pos",
        ),
        ("gymnasium:Hopper-v5", edit("body_inertia", index="all", factor=3), "body_inertia_xyz"),
        ("gymnasium:Walker2d-v5", edit("body_inertia", index="all", factor=3), "turns about"),
        (
            "gymnasium:Hopper-v5",
            edit("dof_damping", index=["rootx", "leg_joint"]),
            "on 'rootx', because",
        ),
        (
            "gymnasium:Hopper-v5",
            edit("jnt_range", index=["leg_joint", "root*"]),
            "'rooty', because",
        ),
        (HostedSledge, edit("body_mass", index=["sledge", "marker"]), "on 'marker', because"),
        (HostedSledge, edit("body_pos_xyz", index="all"), "On 'marker', body_pos_xyz"),
    ],
)
def test_each_entity_of_an_index_is_judged(task, spec, message):
    assert message in warned(task, spec)


def test_all_and_patterns_may_take_in_idle_entities(hopper):
    names = "body_mass body_density body_inertia_xyz dof_damping dof_armature jnt_range geom_size"
    for name in [*names.split(), "geom_size_xyz", "actuator_gain", "servo_gain"]:
        assert build_stack([edit(name, index="all", factor=1.2)], hopper).layers
    assert build_stack([edit("dof_damping", index="*", factor=1.2)], hopper).layers


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"body": "marker"}, "mocap"),
        ({"body": ["sledge", "world"]}, "on 'world'"),
        ({"body": "sledge", "direction": "random_y"}, "in that direction"),
    ],
)
def test_a_push_that_moves_nothing_warns(params, message):
    assert message in warned(HostedSledge, {"target": "dynamics", "mode": "push", "params": params})


def test_freejoint_pos_moves_a_mocap_body():
    moved = [edit("freejoint_pos", "translate", index="marker", offset=[0.3, 0, 0])]
    native = mjxshift.load(Sledge, moved, engine="mujoco")
    state = quick.jit(native.reset)(jax.random.key(0))
    hosted = mjxshift.build_pipeline(HostedSledge(), moved)
    hosted.reset()
    for data in (native.data(state), hosted.unwrapped.data):
        np.testing.assert_allclose(data.xpos[3], [0.3, 0, 3], atol=1e-6)


def test_the_size_of_a_geom_that_only_the_task_reads_draws_no_warning():
    pytest.importorskip("dm_control")
    assert warned("dmc:reacher-easy", edit("geom_size", index="target")) == ""
    assert "touch nothing" in warned("Reacher-v5", edit("geom_size", index="target"))


def test_a_hosted_tracking_camera_follows_its_shift():
    with warnings.catch_warnings(action="ignore"):
        moved = [edit("cam_pos", "translate", index="track", offset=[0, 0, 1])]
        envs = [mjxshift.make_robust("gymnasium:Hopper-v5", shifts) for shifts in ([], moved)]
    for env in envs:
        env.reset(seed=0)
    nominal, shifted = (env.unwrapped.data.cam_xpos[0] for env in envs)
    np.testing.assert_allclose(shifted - nominal, [0, 0, 1], atol=1e-6)


@pytest.mark.parametrize("name", ["timestep", "registered"])
def test_halfcheetah_is_rewarded_for_its_true_speed_under_another_timestep(name, monkeypatch):
    monkeypatch.setitem(PARAMETERS, "registered", Parameter("opt.timestep"))
    original = gymnasium.make("HalfCheetah-v5").unwrapped
    original.reset(seed=0)
    original.model.opt.timestep *= 0.5
    start = {"qpos": np.zeros(9), "qvel": np.eye(9)[0] * 4}
    original.set_state(**start)
    env = mjxshift.load("HalfCheetah-v5", [edit(name, factor=0.5)], engine="mujoco")
    state = quick.jit(lambda key: env.step(env.reset(key, start), np.zeros(6)))(jax.random.key(0))
    assert state.reward == pytest.approx(original.step(np.zeros(6))[1], rel=1e-4)
    assert state.reward == pytest.approx(4, abs=0.1)


def test_the_period_follows_a_schedule_and_a_stretch():
    drift = edit("timestep", schedule={"type": "linear", "start": 1, "end": 0.5, "t1": 2})
    _, periods = play(mjxshift.load(Sledge, [drift], engine="mujoco"), 4)
    np.testing.assert_allclose(periods, [0.1, 0.075, 0.05, 0.05], rtol=1e-6)
    rates = {"lambda_low": 1e9, "lambda_high": 1e9}
    for params, period in [(rates, 0.05), (rates | {"dt0": 0.02}, 0.02)]:
        stretch = {"target": "latency", "mode": "substep", "params": params}
        env = mjxshift.load(Sledge, [edit("timestep", factor=0.5), stretch], engine="mujoco")
        np.testing.assert_allclose(play(env, 2)[1], period, rtol=1e-6)


@pytest.mark.parametrize("hosted", [False, True])
def test_a_delay_in_seconds_spans_more_of_the_shorter_steps(hosted):
    def seen(*shifts):
        if hosted:
            return play(mjxshift.build_pipeline(HostedSledge(), list(shifts)), 12)[0]
        return play(mjxshift.load(Sledge, list(shifts), engine="mujoco"), 12)[0]

    late = {"target": "latency", "mode": "interp", "params": {"low": 0.2, "high": 0.2}}
    short = edit("timestep", factor=0.25)
    np.testing.assert_allclose(seen(short, late)[8:], seen(short)[:4], atol=1e-4)


def test_a_list_where_one_number_belongs_hints_at_a_sweep(hopper):
    with pytest.raises(ShiftError, match=r"offset: \{values: \[3.0, 6.0, 10.0, 15.0\]\}"):
        build_stack([edit("body_mass", "translate", index=1, offset=[3, 6, 10, 15])], hopper)


def test_a_hosted_body_that_was_compiled_as_centred_is_refused_at_once():
    moved = [edit("body_com", "translate", index="it", offset=0.05)]
    ball = '<body name="it"><freejoint/><geom size=".1"/></body>'
    with pytest.raises(mjxshift.UsageError, match='simple="false"'):
        mjxshift.build_pipeline(HostedSledge(compiled(scene(ball))), moved)


CLOTH = """<flexcomp name="cloth" type="grid" count="2 2 1" spacing=".2 .2 .2" pos="0 5 .004"
    dim="2" radius=".005"><edge equality="true"/><contact friction="[f .9]"/></flexcomp>"""
OVERRIDE = '<option o_friction="[f .8 .8]"><flag override="enable"/></option><actuator>'
TILTED = '<option gravity="3 0 -9"/><actuator>'
RARE = {
    "override": robot().replace("<actuator>", OVERRIDE),
    "flex": robot().replace("</worldbody>", CLOTH + "</worldbody>").replace("<actuator>", TILTED),
    "dcmotor": robot(servo='<dcmotor joint="arm" resistance="[1/s 2]" motorconst=".5"/>'),
    "pid": robot(servo='<pid joint="arm" kp="[s 2]" kv="[s .2]" ki="[s 1]"/>'),
}


@pytest.mark.slow_except("override")
@pytest.mark.parametrize("kind", RARE)
def test_what_only_c_mujoco_has_is_reached_in_a_native_task(kind):
    env = mjxshift.load(Sledge, THREE, xml=RARE[kind], engine="mujoco")
    original = HostedSledge(compiled(RARE[kind], "fst", 0.25))
    original.action_space = env.action_space
    np.testing.assert_allclose(play(env, 8)[0], play(original, 8)[0], atol=2e-3)


@pytest.mark.slow
def test_a_dead_dc_motor_gives_no_force():
    motor = '<dcmotor joint="arm" resistance="2" motorconst=".5" input="pos" controller="4 2 0"/>'
    dead = [edit("actuator_strength", factor=0)]
    obs, _ = play(mjxshift.load(Sledge, dead, xml=robot(servo=motor), engine="mujoco"), 3)
    assert obs[-1, 0] > 0.2 and abs(obs[-1, 2]) < 1e-6


@pytest.mark.slow
def test_a_registered_field_that_mjx_lacks_acts_in_c_mujoco_and_is_refused_by_mjx(monkeypatch):
    monkeypatch.setitem(PARAMETERS, "drag", Parameter("actuator_damping", "actuator"))
    xml = robot(servo='<motor joint="arm" damping="[d 1]"/>')
    thinner = [edit("drag", index=0, factor=0.25)]
    expected, _ = play(HostedSledge(compiled(xml, "d", 0.25)), 4)
    obs, _ = play(mjxshift.load(Sledge, thinner, xml=xml, engine="mujoco"), 4)
    np.testing.assert_allclose(obs, expected, atol=1e-4)
    with pytest.raises(mjxshift.UsageError, match="a varying actuator_damping"):
        mjxshift.load(Sledge, [edit("drag", "set", index=0, value=1)], engine="mjx-jax")


def test_a_gymnasium_environment_shows_the_shifted_timestep_and_period():
    env = mjxshift.make(Sledge, shifts=[edit("timestep", factor=0.5)], engine="mujoco")
    env.reset(seed=0)
    assert env.unwrapped.model.opt.timestep == pytest.approx(0.001)
    assert env.step(np.zeros(1))[1] == pytest.approx(0.05)
    assert env.unwrapped.dt == pytest.approx(0.05)


def test_a_movement_primitive_says_that_it_keeps_the_nominal_timestep():
    with pytest.warns(mjxshift.ShiftWarning, match="keeps the nominal timestep"):
        mjxshift.load("Reacher5dProMP-v0", [edit("timestep", factor=0.5)], engine="mujoco")


def test_an_edit_of_one_foots_friction_that_would_undo_anothers_is_refused():
    left, right = ({"index": f"{side}_ankle_geom"} for side in ("left", "right"))
    both = [edit("contact_friction", factor=0.2, **foot) for foot in (left, right)]
    with pytest.raises(ShiftError, match="undo an earlier edit"):
        warned("Ant-v5", *both)
    adapter = mjxshift.get_adapter(gymnasium.make("Ant-v5"))
    adapter.apply("contact_friction", factor=0.2, **left)
    with pytest.raises(ShiftError, match="undo an earlier edit"):
        adapter.apply("contact_friction", factor=0.9, **right)
    adapter.apply("contact_friction", factor=0.3, **left)
    assert adapter.read("contact_friction", **left) == pytest.approx(0.3)


def test_negative_friction_warns_and_a_pattern_may_take_in_a_free_joint_without_damping():
    assert "negative" in warned(Sledge, edit("contact_friction", "gauss", mu=0.5, sigma=0.5))
    assert not warned("Ant-v5", edit("dof_damping", index="*", factor=2))


def test_the_strength_of_a_robot_that_a_mocap_body_leads_is_no_axis():
    weld = '<equality><weld body1="marker" body2="sledge"/></equality><actuator>'
    led = Sledge(xml=robot().replace("<actuator>", weld))
    assert "mocap body pulls it" in warned(led, edit("actuator_strength", factor=0.7))
    axes = {
        condition.get("axis") for condition in default_grid(TaskSpec.read(led).context())["grid"]
    }
    assert "gravity" in axes and not {"gear", "strength"} & axes


def test_a_list_of_noise_levels_is_told_to_be_a_sweep():
    with pytest.raises(ShiftError, match=r"sigma: \{values: \[0.1, 0.2\]\}"):
        warned(
            "Pendulum-v1",
            {"target": "observation", "mode": "gauss", "params": {"sigma": [0.1, 0.2]}},
        )
