"""The check of new kernels catches faults, and forgives only what rounding does to MuJoCo too."""

import mujoco

from mjxshift.physics.fused import check
from mjxshift.physics.fused.collision import detection
from mjxshift.physics.fused.smooth import activation, kinematics
from tests.physics.fused import oracle

FILTERED = """
<mujoco>
  <worldbody><body><joint name="hinge"/><geom size=".1" pos=".3 0 0"/></body></worldbody>
  <actuator><general joint="hinge" dyntype="filter" dynprm=".5" ctrlrange="2 3"/></actuator>
</mujoco>"""

# All of the rim is equally deep, so rounding decides which points of it touch.
STANDING_CAN = """
<mujoco>
  <worldbody>
    <geom type="box" size="1 1 .1" pos="0 0 -.1"/>
    <body pos=".3 .2 .1"><freejoint/><geom type="cylinder" size=".05 .1"/></body>
  </worldbody>
</mujoco>"""

TETHERED = """
<mujoco>
  <worldbody>
    <body name="target" mocap="true" pos="0 0 1"/>
    <body name="hand" pos="0 0 1"><freejoint/><geom size=".1"/></body>
  </worldbody>
  <equality><weld body1="target" body2="hand"/></equality>
</mujoco>"""


def kernels_of(xml, **options):
    return oracle.kernels(mujoco.MjModel.from_xml_string(xml), bits=32, **options)


def test_a_wrong_activation_is_caught(monkeypatch):
    assert check.disagreement(kernels_of(FILTERED)) is None
    kind = int(mujoco.mjtDyn.mjDYN_FILTER)
    right = activation.RATES[kind]
    monkeypatch.setitem(activation.RATES, kind, lambda *given: right(*given) * 1.02)
    assert "its act differs" in check.disagreement(kernels_of(FILTERED))


def test_ties_among_contacts_are_forgiven(monkeypatch):
    kernels = kernels_of(STANDING_CAN)
    assert check.disagreement(kernels) is None
    monkeypatch.setattr(check, "_NUDGES", 0)
    assert "differs" in check.disagreement(kernels)


def test_ties_do_not_hide_a_wrong_contact(monkeypatch):
    right = detection.for_mujoco_contacts

    def too_deep(*given):
        *others, visit = given
        right(*others, lambda contact: visit(contact._replace(distance=contact.distance * 1.5)))

    monkeypatch.setattr(detection, "for_mujoco_contacts", too_deep)
    assert "its qvel differs" in check.disagreement(kernels_of(STANDING_CAN))


def test_a_kernel_that_ignores_its_mocap_bodies_is_caught(monkeypatch):
    options = {"inputs": ["mocap_pos"], "varying": ["body_pos"], "constants": ["eq_data"]}
    weights = ["body_invweight0", "dof_invweight0"]
    options["constants"] += weights
    assert check.disagreement(kernels_of(TETHERED, **options)) is None

    def as_in_the_model(pose, body):
        return pose.model["body_pos"][body], pose.model["body_quat"][body]

    monkeypatch.setattr(kinematics.Pose, "placement", as_in_the_model)
    assert "differs" in check.disagreement(kernels_of(TETHERED, inputs=["mocap_pos"]))
