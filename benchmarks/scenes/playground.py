"""The models of Playground 0.2's robot environments, with the settings that each gives its file.

Its 29 environments have 25 models. Go1Footstand, H1InplaceGaitTracking, PandaPickCubeOrientation
and LeapCubeRotateZAxis have those of their siblings.
"""

from typing import NamedTuple

import mujoco

from .assets import HUMANOIDS, LARGE, playground_file
from .commands import random_commands
from .rollout import Rollout


class Environment(NamedTuple):
    """`gains` are the servos' stiffness and the joints' damping, where it replaces the file's."""

    package: str
    file: str
    timestep: float
    substeps: int
    keyframe: str = "home"
    gains: tuple[float, float] | None = None
    ccd_iterations: int | None = None


def _legged(robot: str, scene: str) -> str:
    return f"locomotion/{robot}/xmls/scene_mjx_{scene}.xml"


def _go1(scene: str) -> Environment:
    return Environment(LARGE, _legged("go1", scene), 0.004, 5, gains=(35, 0.5), ccd_iterations=20)


def _spot(scene: str, gains: tuple[float, float]) -> Environment:
    return Environment(LARGE, _legged("spot", scene), 0.004, 5, gains=gains)


def _humanoids(ground: str) -> dict[str, Environment]:
    def on_ground(robot: str) -> Environment:
        return Environment(HUMANOIDS, _legged(robot, f"feetonly_{ground}_terrain"), 0.002, 10)

    task = f"Joystick{ground.title()}Terrain"
    return {
        f"BerkeleyHumanoid{task}": on_ground("berkeley_humanoid"),
        f"G1{task}": on_ground("g1")._replace(keyframe="knees_bent"),
        f"T1{task}": on_ground("t1")._replace(ccd_iterations=10),
    }


def _manipulation(
    robot: str, scene: str, timestep: float, substeps: int, **more: object
) -> Environment:
    return Environment(LARGE, f"manipulation/{robot}/xmls/{scene}.xml", timestep, substeps, **more)


_BARKOUR = "../../mujoco_menagerie/google_barkour_vb/scene_mjx.xml"
_BARKOUR_FEET = ("foot_front_left", "foot_hind_left", "foot_front_right", "foot_hind_right")
_PANDA = "franka_emika_panda"

FLAT = {
    "Go1JoystickFlatTerrain": _go1("feetonly_flat_terrain"),
    "Go1Handstand": _go1("flat_terrain"),
    "Go1Getup": _go1("fullcollisions_flat_terrain"),
    "SpotFlatTerrainJoystick": _spot("feetonly_flat_terrain", (300, 1)),
    "SpotJoystickGaitTracking": _spot("feetonly_flat_terrain", (400, 10)),
    "SpotGetup": _spot("flat_terrain", (400, 20)),
    "BarkourJoystick": Environment(LARGE, _BARKOUR, 0.004, 5, gains=(35, 0.5239)),
    "ApolloJoystickFlatTerrain": Environment(
        HUMANOIDS, _legged("apollo", "feetonly_flat_terrain"), 0.005, 4, "knees_bent"
    ),
    "H1JoystickGaitTracking": Environment(HUMANOIDS, _legged("h1", "feetonly"), 0.004, 5),
    "Op3Joystick": Environment(
        HUMANOIDS, _legged("op3", "feetonly"), 0.004, 5, "stand_bent_knees", (21.1, 1.084), 10
    ),
    **_humanoids("flat"),
}
ROUGH = {"Go1JoystickRoughTerrain": _go1("feetonly_rough_terrain"), **_humanoids("rough")}
MANIPULATION = {
    "AlohaHandOver": _manipulation("aloha", "mjx_hand_over", 0.005, 4),
    "AlohaSinglePegInsertion": _manipulation("aloha", "mjx_single_peg_insertion", 0.0025, 1),
    "PandaPickCube": _manipulation(_PANDA, "mjx_single_cube", 0.005, 4),
    "PandaPickCubeCartesian": _manipulation(
        _PANDA, "mjx_single_cube_camera", 0.005, 10, keyframe="low_home"
    ),
    "PandaOpenCabinet": _manipulation(_PANDA, "mjx_cabinet", 0.005, 4, keyframe="upright"),
    "PandaRobotiqPushCube": _manipulation(
        f"{_PANDA}_robotiq", "scene_panda_robotiq_cube", 0.005, 1, ccd_iterations=10
    ),
    "LeapCubeReorient": _manipulation("leap_hand", "scene_mjx_cube", 0.01, 5, ccd_iterations=10),
    "AeroCubeRotateZAxis": _manipulation("aero_hand", "scene_mjx_cube", 0.01, 5),
}
ENVIRONMENTS = FLAT | ROUGH | MANIPULATION


def from_playground(name: str) -> Rollout:
    env = ENVIRONMENTS[name]
    spec = mujoco.MjSpec.from_file(str(playground_file(env.package, env.file).resolve()))
    for foot in _BARKOUR_FEET if env.file == _BARKOUR else ():
        _sense_floor(spec, foot)
    model = spec.compile()
    model.opt.timestep = env.timestep
    if env.ccd_iterations:
        model.opt.ccd_iterations = env.ccd_iterations
    if env.gains:
        stiffness, model.dof_damping[6:] = env.gains
        model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1] = stiffness, -stiffness
    return random_commands(model, env.substeps, env.keyframe, gets_up=name.endswith("Getup"))


def _sense_floor(spec: mujoco.MjSpec, geom: str) -> None:
    kind = mujoco.mjtObj.mjOBJ_GEOM
    sensor = spec.add_sensor(type=mujoco.mjtSensor.mjSENS_CONTACT, objtype=kind, reftype=kind)
    # It says whether there is a contact, of one at most, the deepest.
    sensor.objname, sensor.refname, sensor.intprm = geom, "floor", [1, 1, 1]
