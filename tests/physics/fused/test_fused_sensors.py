"""Contact sensors, rangefinders, limit sensors and the like, in float64 against C MuJoCo."""

import copy
import itertools

import mujoco
import numpy as np
import pytest

from mjxshift.physics.fused.coverage import unsupported
from mjxshift.physics.fused.kernels import NO_ADVANCE
from mjxshift.physics.fused.readout.sensors import SENSORS, sensor_name
from shifts.model.fields import Writes
from tests.physics.fused import oracle
from tests.physics.fused.random_models import random_model

TOLERANCE = 1e-7
SOLIDS = ("sphere", "capsule", "ellipsoid", "cylinder", "box")
ASSETS = """<asset>
  <mesh name="wedge" vertex="0 0 0  .5 0 0  0 .4 0  0 0 .3  .4 .4 .3"/>
  <hfield name="hills" nrow="3" ncol="4" size="1 .8 .4 .1" elevation="0 3 1 2 4 0 2 5 1 3 0 2"/>
  <material name="glass" rgba="1 1 1 0"/><material name="paint"/>
</asset>"""


def compiled(xml):
    return oracle.converging(mujoco.MjModel.from_xml_string(f"<mujoco>{xml}</mujoco>"))


def scattered(model, count, spread, seed=0):
    """Returns states far from one another, in most of which the bodies overlap."""
    random, qpos = np.random.default_rng(seed), np.tile(model.qpos0, (count, 1))
    for row in qpos:
        mujoco.mj_integratePos(model, row, random.normal(size=model.nv) * spread, 1)
    sizes = {"qvel": model.nv, "qacc_warmstart": model.nv, "ctrl": model.nu}
    states = {name: random.normal(size=(count, size)) for name, size in sizes.items() if size}
    return states | {"qpos": qpos, "time": random.uniform(0, 2, count)}


def assert_readings(models, states, steps=2, varying=()):
    """Compares sensor by sensor, and returns the kernels and MuJoCo's readings at the states."""
    model = models[0]
    assert not unsupported(model, Writes(), ["sensordata"])
    kernels = oracle.kernels(model, ["sensordata"], varying)
    buffers = states | oracle.parameters(models, varying)
    for kernel, count in [(kernels.step, steps)] * bool(steps) + [(kernels.forward, 0)]:
        found = oracle.in_kernel(kernel, buffers, count or NO_ADVANCE)["sensordata"]
        expected = oracle.in_mujoco(models, states, ["sensordata"], count)["sensordata"]
        split = (np.split(each, model.sensor_adr[1:], 1) for each in (found, expected))
        oracle.assert_same(*(dict(enumerate(parts)) for parts in split), TOLERANCE)
    return kernels, np.split(expected, model.sensor_adr[1:], 1)


MATCHES = [
    "",
    'geom1="sole"',
    'geom2="sole"',
    'geom1="sole" geom2="floor"',
    'body1="crate" body2="foot"',
    'geom1="floor" body2="crate"',
    'subtree1="leg"',
    'subtree1="crate" subtree2="leg"',
    'subtree1="leg" subtree2="leg"',
    'site="zone"',
    'site="zone" body2="foot"',
]
EVERYTHING = "found force torque dist pos normal tangent linvel angvel"
NET = 'reduce="netforce" data="found force torque dist pos normal tangent"'


def heap(sensors, cone="pyramidal", condim=3, flags=""):
    """A leg whose foot can reach its hip, and a crate. Geoms are not in the order of shapes."""
    return compiled(f"""
    <option cone="{cone}"><flag {flags}/></option>
    <default><geom margin=".005" gap=".01" condim="{condim}"/></default>
    <worldbody>
      <geom name="floor" type="plane" size="0 0 1" condim="1"/>
      <body name="leg" pos="0 0 .12">
        <freejoint/><geom name="hip" type="capsule" size=".08 .1"/>
        <site name="zone" type="capsule" size=".15 .05" euler="40 0 0"/>
        <body pos=".1 0 0">
          <joint axis="0 1 0"/><geom size=".05" contype="0" conaffinity="0"/>
          <body name="foot" pos=".03 0 0">
            <geom name="sole" type="capsule" size=".07 .1" euler="70 0 0" condim="1"/>
            <joint/><geom name="heel" size=".08" pos="0 .05 0"/>
          </body>
        </body>
      </body>
      <body name="crate" pos=".1 .16 .1">
        <freejoint/><geom name="box" type="box" size=".1 .08 .07"/>
        <geom name="knob" size=".07" pos="0 -.07 .05"/>
      </body>
    </worldbody>
    <contact><pair geom1="knob" geom2="heel" condim="4" margin=".01" gap=".03"/></contact>
    <sensor>{"".join(f"<contact {sensor}/>" for sensor in sensors)}</sensor>""")


def heaped(model):
    spread = np.r_[[0.04] * 3, [1.0] * 5, [0.04] * 3, [1.0] * 3]
    return [model] * 96, scattered(model, 96, spread)


@pytest.mark.slow_except("pyramidal")
@pytest.mark.parametrize(
    ("cone", "condim"),
    [pytest.param("pyramidal", 3, id="pyramidal"), pytest.param("elliptic", 6, id="elliptic")],
)
def test_counts_depths_and_net_forces_need_no_call_to_mujoco(cone, condim):
    kinds = ['num="2" cutoff=".5"', 'reduce="mindist" data="found dist normal" num="2"', NET]
    model = heap(map(" ".join, itertools.product(MATCHES, kinds)), cone, condim)
    kernels, readings = assert_readings(*heaped(model))
    assert not kernels.links.addresses
    assert all(reading[:, 0].any() for reading in readings)
    assert any((reading[:, 1] > 0.01).any() for reading in readings[1::3]), "None is in the gap."


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cone", "flags"),
    [
        pytest.param("elliptic", "", id="elliptic"),
        pytest.param("pyramidal", 'midphase="disable"', id="pyramidal"),
    ],
)
def test_every_field_comes_in_mujocos_order(cone, flags):
    reductions = itertools.cycle(("none", "maxforce", "mindist"))
    sensors = [
        f'{match} reduce="{reduction}" num="{2 if match else 6}" data="{EVERYTHING}"'
        for match, reduction in zip(["", "", *MATCHES[::2]], reductions, strict=False)
    ]
    _, readings = assert_readings(*heaped(heap([*sensors, f'{NET} num="2"'], cone, 6, flags)))
    assert readings[0][:, 0].max() > 10


@pytest.mark.slow
def test_a_forward_pass_reads_contacts_without_the_solver():
    model = heap(['data="dist pos tangent linvel angvel" num="3"', 'body1="foot"'])
    kernels, _ = assert_readings(*heaped(model), steps=0)
    assert kernels.forward.operations < kernels.step.operations / 2


def test_without_contacts_the_sensors_read_as_mujocos():
    model = heap([f'data="{EVERYTHING}" num="2"', NET], flags='contact="disable"')
    assert_readings(*heaped(model), steps=0)


def gallery(triangles=True):
    """A drone with rays all around, among geoms of every shape, some of which cannot be seen."""
    random = np.random.default_rng(0)

    def placed(reach):
        position, quaternion = random.uniform(-reach, reach, 3), random.normal(size=4)
        return f'pos="{str(position)[1:-1]}" quat="{str(quaternion)[1:-1]}"'

    shapes = [f'type="{solid}" size=".25 .3 .2"' for solid in SOLIDS]
    shapes += ['type="mesh" mesh="wedge"'] * triangles
    looks = ["", 'rgba="1 1 1 0"', 'material="glass"', 'material="paint" rgba="1 1 1 0" group="5"']
    fixed = "".join(f"<geom {s} {look} {placed(1.2)}/>" for s in shapes for look in looks)
    carried = "".join(f"<geom {shape} {placed(0.8)}/>" for shape in shapes)
    fields = ['data="dist dir origin point normal depth"'] * 8
    fields += ["", 'cutoff=".6"', 'data="dir point depth" cutoff=".7"', 'data="normal"']
    return compiled(f"""{ASSETS}
    <default><geom contype="0" conaffinity="0"/></default>
    <worldbody>
      <geom type="plane" size="2 0 1" pos="0 0 -1.5"/>{fixed}
      <geom type="plane" size="1 1.5 1" pos="0 1 0" euler="80 0 0"/>
      {'<geom type="hfield" hfield="hills" pos="0 0 -1" euler="10 5 30"/>' * triangles}
      <site name="ray0" pos=".2 0 1.5" zaxis="0 0 -1"/>
      <body>
        <freejoint/><geom size=".3"/>
        {"".join(f'<site name="ray{n}" {placed(0.1)}/>' for n in range(1, len(fields)))}
        <body><joint/>{carried}</body>
      </body>
    </worldbody>
    <sensor>{"".join(f'<rangefinder site="ray{n}" {f}/>' for n, f in enumerate(fields))}</sensor>
    """)


def test_rays_meet_every_shape_from_outside_and_inside():
    model = gallery()
    states = scattered(model, 200, 0.6)
    assert_readings([model] * 200, states)
    data, geom, met = mujoco.MjData(model), np.zeros(1, np.int32), set()
    for data.qpos in states["qpos"]:
        mujoco.mj_kinematics(model, data)
        for start, axes in zip(data.site_xpos[1:8], data.site_xmat[1:8], strict=True):
            normal, heading = np.zeros(3), axes[2::3].copy()
            if mujoco.mj_ray(model, data, start, heading, None, True, 1, geom, normal) >= 0:
                met.add((model.geom_type[geom[0]], normal @ heading > 0))
    assert len({shape for shape, _ in met}) == 8
    assert sum(from_inside for _, from_inside in met) >= 6


@pytest.mark.slow_except("False")
@pytest.mark.parametrize("triangles", [False, True])
def test_rays_follow_shifted_sizes_poses_and_colours(triangles):
    random, nominal = np.random.default_rng(1), gallery(triangles)
    # MuJoCo's shortcuts for frames that coincide, and for culling by size, are not derived anew.
    nominal.geom_rbound *= 1.3
    nominal.geom_sameframe = nominal.site_sameframe = 0
    models = [nominal, *(copy.copy(nominal) for _ in range(63))]
    for model in models[1:]:
        model.geom_size *= random.uniform(0.7, 1.3, model.geom_size.shape)
        model.geom_pos += random.normal(size=model.geom_pos.shape) * 0.1
        model.site_quat = random.permutation(model.site_quat)
        model.geom_rgba[:, 3] = random.integers(0, 2, model.ngeom)
        model.mat_rgba[:, 3] = random.integers(0, 2, model.nmat)
        model.geom_matid = random.integers(-1, 2, model.ngeom)
    varying = ("geom_size", "geom_pos", "site_quat", "geom_rgba", "mat_rgba", "geom_matid")
    kernels, _ = assert_readings(models, scattered(nominal, 64, 0.6), 0, varying)
    assert bool(kernels.links.addresses) == triangles


def crane(option=""):
    limited = [("joint", name) for name in ("slew", "wrist", "tight")] + [("tendon", "belt")]
    sensors = [f'<{k}limit{q} {k}="{name}"/>' for k, name in limited for q in ("pos", "vel", "frc")]
    objects = [
        ("camera", "eye"),
        ("body", "hub"),
        ("xbody", "hub"),
        ("body", "hand"),
        ("geom", "grip"),
    ]
    sensors += [
        f'<insidesite site="{solid}" objtype="{kind}" objname="{name}"/>'
        for solid, (kind, name) in zip(SOLIDS, objects, strict=True)
    ]
    for frame in ("pos", "quat", "zaxis", "linvel", "angvel"):
        sensors += [
            f'<frame{frame} objtype="camera" objname="eye"/>',
            f'<frame{frame} objtype="site" objname="box" reftype="camera" refname="eye"/>',
        ]
    zones = (f'<site name="{s}" type="{s}" size=".2 .12 .15" pos=".42 0 .08"/>' for s in SOLIDS)
    return compiled(f"""{option}
    <default><geom size=".05" contype="0" conaffinity="0"/></default>
    <worldbody>{"".join(zones)}
      <body>
        <joint name="slew" range="-20 25" margin=".02"/><geom/>
        <body name="hub" pos=".3 0 0">
          <body name="hand" pos=".1 0 0">
            <joint name="wrist" type="ball" range="0 40"/><geom name="grip" pos=".1 0 .05"/>
            <camera name="eye" pos="0 .1 0" euler="10 20 30"/>
          </body>
        </body>
        <body><joint name="tight" range="-5 5" margin=".3"/><geom pos=".2 0 0"/></body>
      </body>
    </worldbody>
    <tendon><fixed name="belt" range="-.3 .3" margin=".01">
      <joint joint="slew" coef="1"/><joint joint="tight" coef="-.5"/>
    </fixed></tendon>
    <actuator>
      <motor tendon="belt" gear=".2"/><motor joint="slew"/><position tendon="belt" kp="2"/>
    </actuator>
    <sensor>{"".join(sensors)}<tendonactuatorfrc tendon="belt"/><clock/>
      <framelinacc objtype="camera" objname="eye"/><frameangacc objtype="camera" objname="eye"/>
    </sensor>""")


@pytest.mark.slow
@pytest.mark.parametrize("integrator", ["Euler", "RK4"])
def test_limits_zones_cameras_and_the_clock(integrator):
    model = crane(f'<option integrator="{integrator}"/>')
    _, readings = assert_readings([model] * 100, scattered(model, 100, 0.5), steps=3)
    assert not [number for number, reading in enumerate(readings) if not np.ptp(reading)]


def test_every_kind_of_sensor_is_compared_with_mujoco():
    models = [*map(random_model, range(6)), heap([""]), gallery(), crane()]
    assert {sensor_name(kind) for model in models for kind in model.sensor_type} == set(SENSORS)


REFUSED = {
    "rangefinders on cameras": '<rangefinder camera="fixed"/>',
    "cameras that track": '<framepos objtype="camera" objname="tracking"/>',
    "measure enclosure": '<insidesite site="ball" objtype="geom" objname="hand" enclosed="true"/>',
    "insidesite sensors on mesh": '<insidesite site="shell" objtype="site" objname="ball"/>',
    "contact sensors on mesh sites": '<contact site="shell" geom2="hand"/>',
    "no joint moves apart": '<contact geom1="post"/>',
}


@pytest.mark.parametrize("feature", REFUSED)
def test_a_sensor_that_is_not_covered_is_refused_by_name(feature):
    model = compiled(f"""{ASSETS}
    <worldbody>
      <geom name="post" size=".1"/><site name="ball"/><camera name="fixed" resolution="2 2"/>
      <site name="shell" type="mesh" mesh="wedge" pos="5 5 5"/>
      <body mocap="true"><geom name="marker" size=".1"/></body>
      <body><joint/><geom name="hand" size=".1"/><camera name="tracking" mode="track"/></body>
    </worldbody>
    <contact><pair geom1="post" geom2="marker"/></contact>
    <sensor>{REFUSED[feature]}<contact geom1="hand"/></sensor>""")
    [found] = unsupported(model, Writes(), ["sensordata"])
    assert feature in found
    assert not unsupported(model, Writes(), ["xpos"])
