import jax
import mujoco
import numpy as np
import pytest

from shifts.model import hulls
from shifts.model.local import make_data, put_model
from shifts.model.mjx_import import mjx

XML = """
<mujoco>
  <asset><mesh name="wedge" vertex="0 0 0  {} 0 0  0 1 0  0 0 1"/></asset>
  <worldbody>
    <geom type="plane" size="1 1 1"/>
    <body pos="0 0 -.01"><freejoint/><geom type="mesh" mesh="wedge"/></body>
  </worldbody>
</mujoco>"""


def wedge(length=1):
    return mujoco.MjModel.from_xml_string(XML.format(length))


@pytest.mark.slow
def test_a_hull_is_made_once_and_only_when_mjx_collides(monkeypatch):
    model, made, convex = wedge(), [], hulls.mesh.convex
    stock = mjx.put_model(model)
    monkeypatch.setattr(hulls.mesh, "convex", lambda *given: made.append(1) or convex(*given))
    lazy, data = put_model(model), make_data(model)
    assert not made

    def depths(model):
        return mjx.collision(model, mjx.kinematics(model, data))._impl.contact.dist

    expected = jax.jit(depths)(stock)
    assert expected.min() < 0
    for traced in (jax.jit(depths)(lazy), jax.jit(lambda: depths(lazy))()):
        np.testing.assert_allclose(traced, expected, atol=1e-6)
    assert len(made) == 1


def test_hulls_compare_by_their_meshes_without_being_made(monkeypatch):
    monkeypatch.delattr(hulls.mesh, "convex")
    first, same, longer = (put_model(wedge(n))._impl.mesh_convex for n in (1, 1, 2))
    assert first == same != longer
