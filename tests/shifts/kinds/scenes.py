"""Small models with one kind of entity each, and two ways to change them: a shift, and the XML."""

import copy
import re

import jax
import mujoco
import numpy as np

from mjxshift.physics.mujoco_engine import write_model_field
from shifts import Context, build_stack
from shifts.model.fields import get_fields

FACTOR = 0.6
FLOOR = '<geom name="floor" type="plane" size="5 5 1" friction="[floor .2]"/>'


def scene(bodies, more=""):
    return f"""<mujoco><compiler angle="radian"/>
        <worldbody>{bodies}</worldbody>{more}</mujoco>"""


def compiled(xml, marks=(), factor=FACTOR):
    """In `xml`, `[mark 1 2]` stands for the numbers 1 2, times `factor` if it is among `marks`.

    `[1/mark 2]` is divided by the factor instead, and `[1/1/mark 2]` twice.
    """

    def numbers(found):
        scale = factor ** (-found[1].count("/") or 1) if found[2] in marks else 1
        return " ".join(repr(float(number) * scale) for number in found[3].split())

    return mujoco.MjModel.from_xml_string(re.sub(r"\[((?:1/)*)(\w+) ([^]]*)\]", numbers, xml))


def shifted(model, mode="scale", **params):
    """Returns a copy of the model after the shift's edit, and the warnings."""
    warned = []
    spec = {"target": "dynamics", "mode": mode, "params": params}
    with jax.enable_x64():
        [layer] = build_stack([spec], Context(model), warned.append).layers
        fields = [slot.field for slot in layer.shift.selection.slots]
        tree = {"opt": get_fields(model.opt, [f[4:] for f in fields if f.startswith("opt.")])}
        tree |= get_fields(model, [field for field in fields if not field.startswith("opt.")])
        edited = layer.shift.edit_model(tree, 1.0, np.zeros(2, np.uint32))
    model = copy.copy(model)
    for field, value in get_fields(edited, fields).items():
        write_model_field(model, field, np.asarray(value))
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model, warned


def motion(model, start=None):
    """Returns the positions that C MuJoCo visits from a seeded push, under seeded commands.

    A shift acts after the reset, so its episode begins in the state of the nominal model, `start`.
    """
    data, random, visited = mujoco.MjData(start or model), np.random.default_rng(0), []
    data.qvel = random.uniform(0.5, 1.5, model.nv)
    for _ in range(6):
        data.ctrl = random.uniform(0.2, 1, model.nu)
        mujoco.mj_step(model, data, 40)
        visited.append(data.qpos.copy())
    assert not data.warning.number.any()
    return np.array(visited)


def alike(first, second):
    return np.allclose(first, second, rtol=0, atol=1e-6)
