"""Materials, lights and cameras."""

import mujoco

from shifts.context import Context
from shifts.doubts.case import Case, Doubt, Rule, idle

_AIMED = [
    int(mujoco.mjtCamLight.mjCAMLIGHT_TARGETBODY),
    int(mujoco.mjtCamLight.mjCAMLIGHT_TARGETBODYCOM),
]
_WEARERS = ("geom", "site", "tendon", "flex", "skin")


def sees_pixels(context: Context) -> bool:
    space = context.observation_space
    if space is None:
        return True
    parts = space.spaces.values() if isinstance(getattr(space, "spaces", None), dict) else [space]
    return any(len(part.shape or ()) >= 2 for part in parts)


def _material(case: Case, material: int) -> Doubt | None:
    is_worn = any(material in getattr(case.model, f"{kind}_matid") for kind in _WEARERS)
    return None if is_worn else idle("nothing is made of it")


def _light(case: Case, light: int) -> Doubt | None:
    return None if case.model.light_active[light] else idle("it is not active")


def _light_place(case: Case, light: int) -> Doubt | None:
    model = case.model
    is_parallel = model.light_type[light] == int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)
    if is_parallel and model.light_mode[light] not in _AIMED:
        return idle("a directional light shines alike from anywhere")
    return _light(case, light)


def _camera_turn(case: Case, camera: int) -> Doubt | None:
    is_aimed = case.model.cam_mode[camera] in _AIMED and case.model.cam_targetbodyid[camera] >= 0
    return idle("it always faces its target; move it with cam_pos") if is_aimed else None


def _field_of_view(case: Case, camera: int) -> Doubt | None:
    if case.model.cam_sensorsize[camera, 1]:
        return Doubt("has no effect: the camera's sensorsize and focal length set what it sees")
    return None


RULES: dict[str, Rule] = {
    "mat_rgba": _material,
    "light_diffuse": _light,
    "light_ambient": _light,
    "light_pos": _light_place,
    "cam_quat": _camera_turn,
    "cam_fovy": _field_of_view,
}
