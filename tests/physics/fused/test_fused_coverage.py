"""What the engine does not cover, it refuses by name."""

import mujoco
import numpy as np
import pytest

from mjxshift.physics.engine import UnsupportedModel
from mjxshift.physics.fused.coverage import MAX_DOFS, unsupported
from mjxshift.physics.fused.precision import needs_float64
from mjxshift.physics.pytrees import put
from mjxshift.physics.selection import EngineFallback, create_engine
from shifts.model.fields import Writes


def arm(extra="", joint="", geom=""):
    return mujoco.MjModel.from_xml_string(f"""
    <mujoco>
      <worldbody>
        <geom name="floor" type="plane" size="1 1 1"/><site name="hook" pos="0 0 2"/>
        <body name="arm" pos="0 0 1">
          <joint name="hinge" {joint}/><geom name="hand" size=".1 .1" {geom}/><site name="tip"/>
        </body>
      </worldbody>
      {extra}
    </mujoco>""")


def actuator(attributes):
    return {"extra": f"<actuator><general {attributes}/></actuator>"}


def tendon(attributes):
    path = '<site site="hook"/><site site="tip"/>'
    return {"extra": f"<tendon><spatial {attributes}>{path}</spatial></tendon>"}


def idlers():
    wheels = "".join(
        f'<geom name="{z}" type="cylinder" size=".05 .1" pos="0 0 {z}" zaxis="0 1 0" contype="0" '
        f'conaffinity="0"/><site name="{z}" pos=".1 0 {z}"/>'
        for z in (1.7, 1.3)
    )
    around = '<geom geom="1.7" sidesite="1.7"/><geom geom="1.3" sidesite="1.3"/>'
    path = f'<spatial><site site="hook"/>{around}<site site="tip"/></spatial>'
    return {"extra": f"<worldbody>{wheels}</worldbody><tendon>{path}</tendon>"}


def bodies(text, count=1):
    return {"extra": f"<worldbody>{f'<body>{text}</body>' * count}</worldbody>"}


REFUSED = {
    "the implicit integrator": {"extra": '<option integrator="implicit"/>'},
    "the override flag": {"extra": '<option><flag override="enable"/></option>'},
    "user sensors": {"extra": '<sensor><user dim="1"/></sensor>'},
    "the ellipsoid fluid model": {"geom": 'fluidshape="ellipsoid"'},
    "polynomial stiffness": {"joint": 'stiffness="1 2"'},
    "polynomial damping": {"joint": 'damping="1 2"'},
    "user actuator dynamics": actuator('joint="hinge" dyntype="user"'),
    "user actuator gain": actuator('joint="hinge" gaintype="user"'),
    "user actuator bias": actuator('joint="hinge" biastype="user"'),
    "body transmissions": actuator('body="arm"'),
    "several geoms with no site between them": idlers(),
    "delays in actuators or sensors": actuator('joint="hinge" nsample="3" delay=".004"'),
    "cables": tendon('springlength="0 1"'),
    f"more than {MAX_DOFS} degrees of freedom": bodies('<freejoint/><geom size=".1"/>', 16),
    "pairs of geoms that can touch": bodies("<joint/>" + '<geom size=".1"/>' * 80, 2),
}


def test_the_plain_model_is_covered():
    assert unsupported(arm(), Writes(), ["sensordata", "xpos"]) == []


@pytest.mark.parametrize("feature", REFUSED)
def test_a_feature_is_refused_by_name(feature):
    [found] = unsupported(arm(**REFUSED[feature]), Writes(), ["sensordata"])
    assert feature in found


def test_unknown_outputs_and_varying_fields_are_refused_by_name():
    varying = Writes({"geom_solimp": np.ones((2, 5), bool)})
    found = unsupported(arm(), varying, ["cdof_dot"])
    assert found == ["a varying geom_solimp", "the output cdof_dot"]


def test_sensors_that_nothing_reads_do_not_count():
    assert unsupported(arm(**REFUSED["user sensors"]), Writes(), ["xpos"]) == []


def test_the_feature_is_named_when_fused_is_asked_for_and_when_auto_falls_back():
    pytrees = put(arm(**REFUSED["the implicit integrator"]))
    with pytest.raises(UnsupportedModel, match="implicit integrator"):
        create_engine("fused", pytrees, Writes())
    with pytest.warns(EngineFallback, match="implicit integrator"):
        assert create_engine("auto", pytrees, Writes()).name != "fused"


def test_stiff_contacts_get_float64():
    assert not needs_float64(arm(), Writes())
    assert needs_float64(arm(geom='priority="1" friction=".01"'), Writes())
    assert needs_float64(arm(), Writes({"geom_friction": np.ones((2, 3), bool)}))


@pytest.mark.parametrize(("links", "needed"), [(3, False), (16, True)])
def test_a_long_chain_is_computed_in_float64(links, needed):
    link = '<body pos=".1 0 0"><joint/><geom type="capsule" size=".01" fromto="0 0 0 .1 0 0"/>'
    chain = f"<worldbody>{link * links}{'</body>' * links}</worldbody>"
    xml = f'<mujoco><default><geom contype="0"/></default>{chain}</mujoco>'
    assert needs_float64(mujoco.MjModel.from_xml_string(xml), Writes()) == needed
