import jax
import mujoco
import numpy as np

from shifts.model.constants import derived_fields, set_const
from shifts.model.mjx_import import mjx

XML = """
<mujoco><worldbody>
  <body>
    <joint type="slide" axis="1 0 0" armature="3"/><joint type="slide" axis="0 1 0"/>
    <geom size="0.1" mass="2"/>
  </body>
  <body pos="1 0 0"><joint type="slide" axis="1 1 0" armature="3"/><geom size="0.1"/></body>
</worldbody></mujoco>
"""


def test_a_body_that_only_slides_along_its_axes_has_mujocos_weights():
    expected = mujoco.MjModel.from_xml_string(XML)
    assert expected.body_simple.tolist() == [1, 2, 0]
    model, fields = mjx.put_model(expected), derived_fields(expected, ["body_mass"])
    expected.body_mass *= 2.5
    mujoco.mj_setConst(expected, mujoco.MjData(expected))
    found = jax.jit(lambda mass: set_const(model.replace(body_mass=mass), fields))(
        expected.body_mass
    )
    np.testing.assert_allclose(found.body_invweight0[1], [1 / 5, 0])
    for field in fields:
        np.testing.assert_allclose(getattr(found, field), getattr(expected, field), rtol=1e-6)
