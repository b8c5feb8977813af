"""Each parameter on each kind of entity, against the XML changed in that sense and recompiled.

A cell says what must happen, and C MuJoCo's motion shows that this is right:

- ACTS: there is no warning, and the model moves as the recompiled one does, unlike the nominal one.
- IDLE: the warning says that the edit has no effect, and it has none.
- Any other text: the warning holds it, and the model moves unlike the recompiled one. If the text
  is a parameter, that one ACTS.
"""

import pytest

from shifts import ShiftError
from shifts.model.parameters import PARAMETERS
from tests.shifts.kinds.scenes import FACTOR, FLOOR, alike, compiled, motion, scene, shifted

ACTS, IDLE = "acts", "has no effect"
CELLS = {}
WITH_OWN_TESTS = {"freejoint_pos", "joint_zero", "site_pos"}


def cells(kind, xml, index="it", **outcomes):
    """`outcomes` gives each parameter's outcome and the marks in `xml` that it stands for."""
    for param, (outcome, marks) in outcomes.items():
        CELLS[f"{param} on {kind}"] = xml, param, index, outcome, marks.split()


def disabled(*flags):
    return "<option><flag " + " ".join(f'{flag}="disable"' for flag in flags) + "/></option>"


def link(joint, name="arm", where='pos="0 0 1"', inside=""):
    geom = '<geom type="box" size=".1 .2 .3" pos=".2 .1 .1" mass="1" contype="0" conaffinity="0"/>'
    return f'<body name="{name}" {where}>{joint}{geom}{inside}</body>'


# Joints

PASSIVE = """name="it" axis="0 1 0" damping="[d .5]" armature="[a .1]" frictionloss="[f .1]"
    stiffness="[k 3]" """
for kind, dofs in {"hinge": 1, "slide": 1, "ball": 3, "free": 6}.items():
    joint = f'<joint type="{kind}" {PASSIVE}'
    by_name = ACTS if dofs == 1 else f"index: {list(range(dofs))}"
    for label, index, outcome in [("", "it", by_name), (" by number", list(range(dofs)), ACTS)]:
        cells(
            f"a {kind} joint{label}",
            scene(link(joint + "/>")),
            index,
            dof_damping=(outcome, "d"),
            dof_armature=(outcome, "a"),
            dof_frictionloss=(outcome, "f"),
        )
    cells(f"a {kind} joint", scene(link(joint + "/>")), jnt_stiffness=(ACTS, "k"))
    cells(f"an unlimited {kind} joint", scene(link(joint + "/>")), jnt_range=(IDLE, ""))
    if kind != "free":
        limited = joint + f'range="[r {0 if kind == "ball" else -0.1} .1]"/>'
        cells(f"a limited {kind} joint", scene(link(limited)), jnt_range=(ACTS, "r"))
HINGE = link(f'<joint {PASSIVE} range="[r -.1 .1]"/>')
for flag, params in {
    "damper": ["dof_damping"],
    "spring": ["jnt_stiffness"],
    "frictionloss": ["dof_frictionloss"],
    "limit": ["jnt_range"],
    "constraint": ["dof_frictionloss", "jnt_range"],
}.items():
    xml = scene(HINGE, disabled(flag))
    cells(f"a joint without {flag}", xml, **dict.fromkeys(params, (IDLE, "")))
cells(
    "a polynomial joint",
    scene(link('<joint name="it" axis="0 1 0" damping="[d .5 .5]" stiffness="[k 3 9]"/>')),
    dof_damping=("linear term", "d"),
    jnt_stiffness=("linear term", "k"),
)
cells(
    "a joint with its actuator's inertia",
    scene(HINGE, '<actuator><motor joint="it" damping="[d 1]" armature="[a 1]"/></actuator>'),
    dof_damping=("actuator adds", "d"),
    dof_armature=("actuator adds", "a"),
)
BARE = scene(link('<joint name="it" axis="0 1 0"/>'))
cells("a bare joint", BARE, dof_damping=(IDLE, ""), jnt_stiffness=(IDLE, ""))

# Bodies

INERTIA = '<inertial pos="{}" mass="[m 2]" diaginertia="[i .03 .04 .05]"/>'


def body(joints, centre="[c .1 .05 .02]", attributes=""):
    """A loose ball touches the body, so its place matters."""
    return f"""<body name="it" pos="[xy .1 .1] [z .3]" {attributes}>
          {joints}{INERTIA.format(centre)}<geom size=".2"/></body>
        <body pos="0 0 .3"><freejoint/><geom size=".1"/></body>"""


def spring(kind, axis="0 1 0"):
    return f'<joint type="{kind}" axis="{axis}" stiffness="5"/>'


INERTIAL = ("body_mass", "body_density", "body_inertia", "body_inertia_xyz", "body_com")
MOVED = {"body_pos": (ACTS, "z"), "body_pos_xyz": (ACTS, "xy z")}
IN_STATE = {"body_pos": ("use freejoint_pos", "z"), "body_pos_xyz": ("use freejoint_pos", "xy z")}
WEIGHED = {"body_mass": (ACTS, "m"), "body_density": (ACTS, "m i")}
TURNED = WEIGHED | {"body_inertia_xyz": (ACTS, "i"), "body_com": (ACTS, "c")}
ONE_AXIS = {"body_inertia": ("body_inertia_xyz", "i")}
NO_INERTIA = dict.fromkeys(INERTIAL, (IDLE, ""))
cells("the world", scene(body("")), "world", **NO_INERTIA, **dict.fromkeys(MOVED, (IDLE, "")))
cells("a static body", scene(body("")), **NO_INERTIA, **MOVED)
cells("a mocap body", scene(body("", attributes='mocap="true"')), **NO_INERTIA, **IN_STATE)
cells("a free body", scene(FLOOR + body("<freejoint/>")), **TURNED, **ONE_AXIS, **IN_STATE)
cells("a body on a ball joint", scene(body(spring("ball"))), **TURNED, **ONE_AXIS, **MOVED)
cells("a body on a hinge", scene(body(spring("hinge"))), **TURNED, **ONE_AXIS, **MOVED)
cells("a body on its first axis", scene(body(spring("hinge", "1 0 0"))), body_inertia=(ACTS, "i"))
cells("a sliding body", scene(body(spring("slide"))), **NO_INERTIA | WEIGHED | MOVED)
cells(
    "a wheel",
    scene(body(spring("hinge"), centre="0 0 0")),
    body_mass=(IDLE, ""),
    body_density=(ACTS, "m i"),
    body_com=(IDLE, ""),
)
LOAD = f'<body name="it" pos="[xy .1 .1] [z .3]">{INERTIA.format("[c .1 .05 .02]")}</body>'
cells("a body fixed to a link", scene(link(spring("hinge"), inside=LOAD)), **TURNED, **MOVED)

# Geoms and contacts


def slider(geom='type="box" size=".1 .1 .1"', floor=FLOOR, name="it", x=0):
    inertial = '<inertial pos="0 0 0" mass="1" diaginertia=".01 .01 .01"/>'
    friction = "" if "friction" in geom else f'friction="[{name} .5]"'
    return f"""{floor}<body pos="{x} 0 .099"><freejoint/>{inertial}
        <geom name="{name}" {geom} {friction}/></body>"""


RUBS = {"geom_friction": (ACTS, "it"), "contact_friction": (ACTS, "it floor")}
SMOOTH = dict.fromkeys(RUBS, (IDLE, ""))
SIZED = {"geom_size": (ACTS, "x"), "geom_size_xyz": (ACTS, "x yz")}
for shape, size in {"sphere": "", "capsule": "[yz .05]", "cylinder": "[yz .1]"}.items():
    xml = scene(slider(f'type="{shape}" size="[x .1] {size}"'))
    cells(f"a {shape}", xml, **RUBS, **SIZED)
for shape in ("box", "ellipsoid"):
    xml = scene(slider(f'type="{shape}" size="[x .15] [yz .12 .1]"'))
    cells(f"a {shape}", xml, **RUBS, **SIZED | {"geom_size": ("geom_size_xyz", "x yz")})
ASSET = dict.fromkeys(SIZED, ("size of its asset", "x"))
STONE = '<mesh name="stone" scale="[x 1 1 1]" vertex="-.1 -.1 -.1  .2 0 -.1  0 .2 -.1  0 0 .2"/>'
cells(
    "a mesh", scene(slider('type="mesh" mesh="stone"'), f"<asset>{STONE}</asset>"), **RUBS, **ASSET
)
HILL = '<hfield name="hill" nrow="2" ncol="2" size="[x 2 2 .02 .1]" elevation="0 1 0 1"/>'
cells(
    "a height field",
    scene(
        slider(
            'size=".1"', '<geom name="floor" type="hfield" hfield="hill" friction="[floor 2]"/>'
        ),
        f"<asset>{HILL}</asset>",
    ),
    "floor",
    geom_friction=(ACTS, "floor"),
    contact_friction=(ACTS, "floor"),
    **ASSET,
)
cells("a plane", scene(slider()), "floor", **dict.fromkeys(SIZED, (IDLE, "")))
GHOST = scene(slider('size=".1" contype="0" conaffinity="0"'))
cells("a geom that touches nothing", GHOST, **SMOOTH, **dict.fromkeys(SIZED, (IDLE, "")))
cells("a geom without contacts", scene(slider(), disabled("contact")), **SMOOTH)
SLICK = '<default><geom condim="1"/></default>'
cells("a geom of condim 1", scene(slider(), SLICK), **SMOOTH)
cells("a geom of condim 1 on one of 3", scene(slider('size=".1" condim="1"')), **RUBS)
cells("a geom of condim 6", scene(slider('size=".1" condim="6"')), **RUBS)
cells("a geom of higher priority", scene(slider('size=".1" priority="1"')), **RUBS)
RULED = {"geom_friction": ("contact_friction", "it floor"), "contact_friction": (ACTS, "it floor")}
cells("a geom of lower priority", scene(slider('size=".1" priority="-1"')), **RULED)
cells("the slicker geom", scene(slider()), "floor", **RULED)
cells("the rougher geom, mixed by min", scene(slider(), '<option fricmix="min"/>'), **RULED)
cells(
    "a geom mixed by the geometric mean",
    scene(slider(), '<option fricmix="geometric"/>'),
    **RUBS,
)
PAIR = '<contact><pair geom1="floor" geom2="it" friction="[it .6 .3]"/></contact>'
OVERRIDE = '<option o_friction="[it .6 .6]"><flag override="enable"/></option>'
CLOTH = """<flexcomp name="cloth" type="grid" count="2 2 1" spacing=".2 .2 .2" pos="1 0 .005"
    dim="2" radius=".005"><edge equality="true"/><contact friction="[it .7]"/></flexcomp>"""
for index in ("it", "all"):
    cells(f"{index} in a pair", scene(slider(), PAIR), index, **RULED)
    cells(f"{index} under override", scene(slider(), OVERRIDE), index, **RULED)
cells("all beside a flex", scene(slider() + CLOTH), "all", **RULED)
cells("all of a plain model", scene(slider()), "all", geom_friction=(ACTS, "it floor"))

SOFT = 'solref="[t .03] 1"'
for kind, floor, geom, more, index in [
    ("two surfaces", SOFT, 'solref="[t .02] .5"', "", "floor"),
    ("surfaces in series", SOFT, 'solref="[t .02] .5"', '<option solmix="series"/>', "floor"),
    ("a geom of higher priority", 'solref=".05 1"', f'{SOFT} priority="1"', "", "floor"),
    ("a stiffness and a damping", SOFT, 'solref="[1/1/t -900] [1/t -40]"', "", "it"),
    ("a pair", "", "", f'<contact><pair geom1="floor" geom2="it" {SOFT}/></contact>', "it"),
    ("an override", "", "", f'<option o_{SOFT}><flag override="enable"/></option>', "all"),
]:
    xml = scene(slider(f'size=".1" {geom}', FLOOR.replace("/>", f" {floor}/>")), more)
    cells(kind, xml, index, contact_softness=(ACTS, "t"))
cells("a geom that touches nothing", GHOST, contact_softness=(IDLE, ""))
BUMPS = HILL.replace("[x 2 2 .02 .1]", "2 2 [h .02] .1")
ROUGH = scene(slider('size=".1"', '<geom type="hfield" hfield="hill"/>'), f"<asset>{BUMPS}</asset>")
cells("a height field", ROUGH, None, terrain_height=(ACTS, "h"))
cells(
    "an unused height field",
    scene(slider(), f"<asset>{BUMPS}</asset>"),
    None,
    terrain_height=(IDLE, ""),
)

# Actuators

SITES = '<site name="tip" pos=".3 0 0"/>'
ANCHOR = '<site name="anchor" pos=".5 0 1.4" zaxis="0 0 1"/>'


def driven(actuator, joint='axis="0 1 0"', more="", tendon=""):
    bodies = ANCHOR + link(f'<joint name="j" damping=".2" {joint}/>', inside=SITES)
    cord = f'<spatial name="cord" {tendon}><site site="anchor"/><site site="tip"/></spatial>'
    return scene(bodies, f"<tendon>{cord}</tendon><actuator>{actuator}</actuator>{more}")


def actuator(kind, xml, gear, gain, servo, strength=ACTS):
    """Whichever of the four parameters acts must act as the change of the actuator's force."""
    outcomes = {"actuator_gear": gear, "actuator_gain": gain, "servo_gain": servo}
    outcomes["actuator_strength"] = strength
    cells(kind, xml, **{param: (o, "" if o == IDLE else "s") for param, o in outcomes.items() if o})


OTHER = "actuator_strength"
MOTOR = '<general name="it" gainprm="[s 2]" {}/>'
for kind, transmission, joint, gear in [
    ("a hinge", 'joint="j" gear="2"', 'axis="0 1 0"', ACTS),
    ("a slide", 'joint="j"', 'type="slide"', ACTS),
    ("a ball joint's first axis", 'joint="j" gear="1 0 0"', 'type="ball"', ACTS),
    ("a ball joint", 'joint="j" gear="0 1 0"', 'type="ball"', OTHER),
    ("a joint in its parent", 'jointinparent="j" gear="1 1 0"', 'type="ball"', OTHER),
    ("a free joint", 'joint="j" gear="1 0 1 0 1 0"', 'type="free"', OTHER),
    ("a tendon", 'tendon="cord"', 'axis="0 1 0"', ACTS),
    ("a site", 'site="tip" gear="0 0 1 0 0 0"', 'axis="0 1 0"', OTHER),
    ("a crank", 'cranksite="tip" slidersite="anchor" cranklength=".9"', 'axis="0 1 0"', ACTS),
]:
    actuator(f"a motor on {kind}", driven(MOTOR.format(transmission), joint), gear, ACTS, ACTS)
DC = 'resistance="[1/s 2]" motorconst=".5"'
for kind, attributes, outcomes in [
    ("position", 'kp="[s 8]" kv="[s .5]"', (OTHER, OTHER, ACTS)),
    ("position", 'kp="[s 8]" timeconst=".05"', (OTHER, OTHER, ACTS)),
    ("position", 'kp="[s 8]" forcerange="[s -1 1]"', (OTHER, OTHER, None)),
    ("velocity", 'kv="[s 2]"', (OTHER, OTHER, ACTS)),
    ("intvelocity", 'kp="[s 8]" actrange="-1 1"', (OTHER, OTHER, ACTS)),
    ("damper", 'kv="[s 2]" ctrlrange="0 1"', (OTHER, OTHER, OTHER)),
    ("cylinder", 'area="[s 2]" timeconst=".05"', (ACTS, ACTS, ACTS)),
    ("cylinder", 'area="[s 2]" timeconst=".05" bias="[s 1 0 0]"', (ACTS, OTHER, ACTS)),
    ("muscle", 'force="[s 5]" lengthrange="-1 1"', (OTHER, OTHER, OTHER)),
    ("muscle", 'scale="[s 20]" lengthrange="-1 1"', (OTHER, OTHER, OTHER)),
    ("pid", 'kp="[s 8]" kv="[s .5]" ki="[s 3]"', (OTHER, OTHER, ACTS)),
    ("dcmotor", DC, (OTHER, OTHER, OTHER)),
    ("dcmotor", f'{DC} inductance="0 .02" saturation="[s .1 0 5]"', (OTHER, OTHER, OTHER)),
    ("dcmotor", f'{DC} input="pos" controller="[s 4 2 .3] 0 0 5"', (OTHER, OTHER, OTHER)),
    ("dcmotor", f'{DC} thermal="[1/s 9] [s .01] 0 .1 20 20"', (OTHER, OTHER, OTHER)),
    ("dcmotor", f'{DC} cogging="[s .1] 6 0" lugre="[s 50 .1 .1 .2] .1"', (OTHER, OTHER, OTHER)),
    ("general", 'gainprm="[s 2]" ctrlrange="-1 1" forcerange="[s -.9 .9]"', (ACTS, OTHER, OTHER)),
]:
    xml = driven(f'<{kind} name="it" joint="j" {attributes}/>')
    actuator(f"{kind} {attributes}", xml, *outcomes)
TURNER = '<orientation name="it" joint="j" kp="[s 4]" kv="[s .2]" forcerange="[s 0 90]"/>'
actuator("an orientation servo", driven(TURNER, 'type="ball"'), OTHER, OTHER, ACTS)
AFTER = '<orientation joint="j" kp="1"/>' + MOTOR.format('joint="j" gear="1 0 0"')
actuator("a motor after one of 3 outputs", driven(AFTER, 'type="ball"'), ACTS, ACTS, ACTS)
STICKY = '<actuator><adhesion name="it" body="box" gain="[s 30]" ctrlrange="0 1"/></actuator>'
xml = scene(
    slider('type="box" size=".1 .1 .1" margin=".1"').replace("<body", '<body name="box"'), STICKY
)
actuator("adhesion", xml, OTHER, ACTS, ACTS)
LIMIT = 'actuatorfrcrange="[s -.5 .5]"'
ON_JOINT, ON_TENDON = (
    MOTOR.format(f'{to} ctrlrange="-1 1"') for to in ('joint="j"', 'tendon="cord"')
)
actuator("a limited joint", driven(ON_JOINT, f'axis="0 1 0" {LIMIT}'), OTHER, OTHER, OTHER)
xml = driven(ON_TENDON, tendon=f'{LIMIT} actuatorfrclimited="true"')
actuator("a limited tendon", xml, ACTS, OTHER, OTHER)
xml = driven(ON_TENDON, 'axis="0 1 0" actuatorfrcrange="[s -.1 .1]"')
actuator("a limited joint, through a tendon", xml, None, None, None)
xml = driven(ON_JOINT + '<motor joint="j"/>', f'axis="0 1 0" {LIMIT}')
actuator("a limit that it shares", xml, None, None, None, "shares with other actuators")
for kind, more in {
    "group": '<option actuatorgroupdisable="0"/>',
    "": disabled("actuation"),
}.items():
    actuator(f"a disabled actuator {kind}", driven(ON_JOINT, more=more), IDLE, IDLE, IDLE, IDLE)


def servo(kind, xml, kp, kd, limit, marks="kp kd limit"):
    outcomes = zip(
        ("servo_kp", "servo_kd", "torque_limit"), (kp, kd, limit), marks.split(), strict=True
    )
    cells(kind, xml, **{param: (outcome, mark) for param, outcome, mark in outcomes if outcome})


for kind, attributes, outcomes in [
    ("position", 'kp="[kp 8]" kv="[kd .5]"', (ACTS, ACTS, IDLE)),
    ("position", 'kp="[kp 8]" kv="[kd .5]" forcerange="[limit -1 3]"', (ACTS, ACTS, ACTS)),
    ("velocity", 'kv="[kd 2]"', (IDLE, ACTS, None)),
    ("intvelocity", 'kp="[kp 8]" kv="[kd .5]" actrange="-1 1"', (ACTS, ACTS, None)),
    ("general", 'gainprm="[kp 3]" biastype="affine" biasprm="[kp 1 -8] [kd -1]"', (ACTS, ACTS, "")),
    ("pid", 'kp="[kp 8]" kv="[kd .5]" ki="3"', (ACTS, ACTS, None)),
    ("dcmotor", f'{DC} input="pos" controller="[kp 4] 2 [kd .3] 0 0 50"', (ACTS, ACTS, None)),
    ("motor", 'gear="3" ctrlrange="[limit -1 1]"', (IDLE, IDLE, ACTS)),
    ("muscle", 'force="5" lengthrange="-1 1"', (IDLE, IDLE, IDLE)),
]:
    servo(f"{kind} {attributes}", driven(f'<{kind} name="it" joint="j" {attributes}/>'), *outcomes)
xml = driven('<orientation name="it" joint="j" kp="[kp 4]" kv="[kd .2]"/>', 'type="ball"')
servo("an orientation servo", xml, ACTS, ACTS, None)
xml = driven('<position name="it" joint="j" kp="[kp 8]" gear="2"/>').replace(
    '.2" axis', '[kd .2]" axis'
)
servo("a servo that its joint damps", xml, ACTS, ACTS, None)
xml = driven('<position name="it" joint="j" kp="[kp 8]"/><velocity joint="j" kv="[kd 1]"/>')
servo("one of two servos on a joint", xml, ACTS, IDLE, None)
cells("two servos on a joint", xml, "all", servo_kp=(ACTS, "kp"), servo_kd=(ACTS, "kd"))
STIFF = '<position name="it" {} kp="8"/>'
xml = driven(STIFF.format('joint="j"'), f'axis="0 1 0" {LIMIT}')
cells("a limited joint", xml, torque_limit=(ACTS, "s"))
xml = driven(STIFF.format('tendon="cord"'), tendon=f'{LIMIT} actuatorfrclimited="true"')
cells("a limited tendon", xml, torque_limit=(ACTS, "s"))
xml = driven(STIFF.format('joint="j"') + '<motor joint="j"/>', f'axis="0 1 0" {LIMIT}')
cells("a limit that it shares", xml, torque_limit=("shares with other actuators", "s"))

# Options

SWING = link('<joint axis="0 1 0"/>')
for kind, bodies, more, outcome in [
    ("a pendulum", SWING, '<option gravity="0 0 [g -9]"/>', ACTS),
    ("a slope", SWING, '<option gravity="[g 3 0 -9]"/>', "index: all"),
    ("a turntable", link('<joint axis="0 0 1"/>'), "", IDLE),
    ("a compensated arm", link('<joint axis="0 1 0"/>', where='gravcomp="1"'), "", IDLE),
    ("a model without it", SWING, disabled("gravity"), IDLE),
]:
    cells(kind, scene(bodies, more), None, gravity=(outcome, "g"))
for kind, more, outcome in [
    ("water", '<option density="100" wind="[w 2] 0 0"/>', ACTS),
    ("a crosswind", '<option density="100" wind="[w 2 0 2]"/>', "index: all"),
    ("a vacuum", '<option wind="2 0 0"/>', IDLE),
    (
        "no passive forces",
        '<option density="9" wind="2 0 0"/>' + disabled("spring", "damper"),
        IDLE,
    ),
]:
    cells(kind, scene(SWING, more), None, wind=(outcome, "w"))
for integrator in ("Euler", "RK4", "implicit", "implicitfast"):
    xml = scene(slider(), f'<option timestep="[t .002]" integrator="{integrator}"/>')
    cells(integrator, xml, None, timestep=(ACTS, "t"))


@pytest.mark.parametrize("cell", CELLS)
def test_a_shift_acts_as_the_xml_does_or_says_why_not(cell):
    xml, param, index, outcome, marks = CELLS[cell]
    model = compiled(xml)

    def under(param):
        edited, warned = shifted(model, param=param, index=index, factor=FACTOR)
        return motion(edited, start=model), warned

    nominal, meant, (found, warned) = motion(model), motion(compiled(xml, marks)), under(param)
    if outcome == IDLE:
        assert any(IDLE in warning for warning in warned), warned
        assert alike(found, nominal)
        return
    assert not alike(meant, nominal)
    if outcome != ACTS:
        assert any(outcome in warning for warning in warned), warned
        assert not alike(found, meant)
    if outcome in PARAMETERS:
        found, warned = under(outcome)
    if outcome in (ACTS, *PARAMETERS):
        assert warned == []
        assert alike(found, meant)


def test_every_parameter_of_the_physics_has_cells():
    looks = ("geom_rgba", "mat_", "light_", "cam_")
    physical = {name for name in PARAMETERS if not name.startswith(looks)}
    assert physical - {cell[1] for cell in CELLS.values()} == WITH_OWN_TESTS


def test_an_actuator_that_a_callback_computes_is_refused():
    model = compiled(driven('<general name="it" joint="j" gaintype="user"/>'))
    with pytest.raises(ShiftError, match="callback computes the force of 'it'"):
        shifted(model, param="actuator_strength", factor=FACTOR)
