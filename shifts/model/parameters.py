"""The physical parameters that an edit can address.

Edits change the compiled model, as in RobustRLlib, which has some consequences:

- `body_mass` leaves the inertia alone, and `geom_size` leaves both mass and inertia alone.
  `body_density` scales both.
- Angles are in radians, whatever the model's file uses.
- What the compiler has turned into a number stays that number: a servo's `dampratio` and
  `inheritrange`, and a tendon's automatic `springlength`. A heavier arm therefore keeps its
  controller's gains.
- `body_pos_xyz` with `all` also moves the root body, but not the bounds of the task's health test.
- MuJoCo compiles a lone, centred body, such as a loose ball, on the promise that it stays centred.
  `body_com` on one needs `simple="false"` on the body, or the `fused` engine.
- Under a shifted `timestep`, as in Gymnasium, a control step keeps its number of physics steps and
  an episode keeps its number of control steps. The task's `dt` therefore changes, and velocity
  rewards and delays in seconds take account of that.
- If a draw makes a mass, a size or the timestep zero or negative, the episode is flagged
  `unphysical`.
"""

import dataclasses

import mujoco

from shifts.errors import ShiftError, unknown_name
from shifts.model.entities import ENTITIES


@dataclasses.dataclass(frozen=True)
class Parameter:
    """Where a parameter lives in the model.

    Attributes:
        field: the path of the model field, or the name of a task's constant.
        entity: what a row of the field belongs to, and so what `index` names: `body`, `joint`,
            `dof`, `geom`, `actuator`, `material`, `light`, `camera`, `site`, `tendon`, `hfield`
            or `component`. None for a field that is edited whole.
        column: the one entry of each row that is edited; None for the whole row.
        default_index: the row meant when `index` is left out; None if it must be given.
        positive: whether a value of zero or less is unphysical.
        also_scales: further fields that are multiplied by the same factor, row by row.
    """

    field: str
    entity: str | None = None
    column: int | None = None
    default_index: int | str | None = None
    positive: bool = False
    also_scales: tuple[str, ...] = ()


FREE_JOINT_POSITION = Parameter("qpos0", "body")
"""Unlike the others, this one is written to the data: it moves where an episode starts."""

# What these write depends on the model. They list every field that they may write.
CONTACT_FRICTION = Parameter(
    "geom_friction",
    "geom",
    column=0,
    default_index="all",
    also_scales=("pair_friction", "flex_friction", "opt.o_friction"),
)
ACTUATOR_STRENGTH = Parameter(
    "actuator_gainprm",
    "actuator",
    default_index="all",
    also_scales=(
        *("actuator_biasprm", "actuator_dynprm", "actuator_forcerange"),
        *("jnt_actfrcrange", "tendon_actfrcrange"),
    ),
)
TORQUE_LIMIT = Parameter(
    "actuator_forcerange",
    "actuator",
    default_index="all",
    also_scales=("jnt_actfrcrange", "tendon_actfrcrange", "actuator_ctrlrange"),
)
SERVO_KP = Parameter("actuator_biasprm", "actuator", 1, "all", also_scales=("actuator_gainprm",))
SERVO_KD = Parameter(
    "actuator_biasprm", "actuator", 2, "all", also_scales=("actuator_gainprm", "dof_damping")
)
JOINT_ZERO = Parameter(
    "qpos0", "joint", default_index="actuated", also_scales=("qpos_spring", "jnt_range")
)
CONTACT_SOFTNESS = Parameter(
    "geom_solref",
    "geom",
    column=0,
    default_index="all",
    positive=True,
    also_scales=("pair_solref", "flex_solref", "opt.o_solref"),
)

TERRAIN_HEIGHT = Parameter("hfield_size", "hfield", column=2, default_index="all")
"""At the reset, an edit of this one also moves the free bodies with the ground under them."""

PARAMETERS: dict[str, Parameter] = {
    "gravity": Parameter("opt.gravity", "component", default_index=2),
    "wind": Parameter("opt.wind", "component", default_index=0),
    "timestep": Parameter("opt.timestep", positive=True),
    "body_mass": Parameter("body_mass", "body", positive=True),
    "body_inertia": Parameter("body_inertia", "body", column=0, positive=True),
    "body_inertia_xyz": Parameter("body_inertia", "body", positive=True),
    "body_density": Parameter("body_mass", "body", positive=True, also_scales=("body_inertia",)),
    "body_com": Parameter("body_ipos", "body"),
    "body_pos": Parameter("body_pos", "body", column=2),
    "body_pos_xyz": Parameter("body_pos", "body"),
    "dof_damping": Parameter("dof_damping", "dof"),
    "dof_frictionloss": Parameter("dof_frictionloss", "dof"),
    "dof_armature": Parameter("dof_armature", "dof"),
    "jnt_stiffness": Parameter("jnt_stiffness", "joint"),
    "jnt_range": Parameter("jnt_range", "joint"),
    "joint_zero": JOINT_ZERO,
    "geom_friction": Parameter("geom_friction", "geom", column=0),
    "contact_friction": CONTACT_FRICTION,
    "contact_softness": CONTACT_SOFTNESS,
    "terrain_height": TERRAIN_HEIGHT,
    "geom_size": Parameter("geom_size", "geom", column=0, positive=True),
    "geom_size_xyz": Parameter("geom_size", "geom", positive=True),
    "actuator_gear": Parameter("actuator_gear", "actuator", column=0),
    "actuator_gain": Parameter("actuator_gainprm", "actuator", column=0),
    "servo_gain": Parameter(
        "actuator_gainprm", "actuator", column=0, also_scales=("actuator_biasprm",)
    ),
    "actuator_strength": ACTUATOR_STRENGTH,
    "torque_limit": TORQUE_LIMIT,
    "servo_kp": SERVO_KP,
    "servo_kd": SERVO_KD,
    "site_pos": Parameter("site_pos", "site"),
    "freejoint_pos": FREE_JOINT_POSITION,
    "geom_rgba": Parameter("geom_rgba", "geom"),
    "mat_rgba": Parameter("mat_rgba", "material"),
    "light_diffuse": Parameter("light_diffuse", "light"),
    "light_ambient": Parameter("light_ambient", "light"),
    "light_pos": Parameter("light_pos", "light"),
    "cam_pos": Parameter("cam_pos", "camera"),
    "cam_quat": Parameter("cam_quat", "camera"),
    "cam_fovy": Parameter("cam_fovy", "camera"),
}


def register_parameter(name: str, parameter: Parameter) -> None:
    """Opens one more field of MuJoCo models to all edits, which take `name` as their `param`."""
    for field in (parameter.field, *parameter.also_scales):
        is_option = field.startswith("opt.")
        owner, prefix = (mujoco.MjOption, "opt.") if is_option else (mujoco.MjModel, "")
        fields = [prefix + attribute for attribute in dir(owner) if not attribute.startswith("_")]
        if field not in fields:
            raise ShiftError(unknown_name("model field", field, fields))
    if parameter.entity not in (None, *ENTITIES):
        raise ShiftError(unknown_name("entity", parameter.entity, ENTITIES))
    PARAMETERS[name] = parameter
