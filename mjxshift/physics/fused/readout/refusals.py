"""The sensors that the engine cannot read, by name."""

from collections.abc import Iterator

import mujoco

from mjxshift.physics.fused.readout.contact_queries import queries
from mjxshift.physics.fused.readout.sensors import SENSORS, sensor_name
from mjxshift.physics.fused.readout.solids import SOLIDS

_SITE = int(mujoco.mjtObj.mjOBJ_SITE)
_CAMERA = int(mujoco.mjtObj.mjOBJ_CAMERA)
_FIXED = int(mujoco.mjtCamLight.mjCAMLIGHT_FIXED)


def unsupported_sensors(m: mujoco.MjModel) -> Iterator[str]:
    for number in range(m.nsensor):
        yield from _unsupported_sensor(m, number)
    # MuJoCo lists the contacts of such a pair, without forces. It drops them if it is not explicit.
    asked, welds = queries(m), m.body_weldid[m.geom_bodyid]
    for geoms in zip(m.pair_geom1.tolist(), m.pair_geom2.tolist(), strict=True):
        first, second = welds[list(geoms)]
        is_rigid = first == second or not m.body_dofnum[[first, second]].any()
        if is_rigid and any(each.side(*geoms) for each in asked):
            yield "contact sensors on an explicit pair of geoms that no joint moves apart"


def _unsupported_sensor(m: mujoco.MjModel, number: int) -> Iterator[str]:
    name, kind = sensor_name(m.sensor_type[number]), m.sensor_objtype[number]
    objects = [(kind, m.sensor_objid[number]), (m.sensor_reftype[number], m.sensor_refid[number])]
    sites, cameras = ([n for each, n in objects if each == wanted] for wanted in (_SITE, _CAMERA))
    if name not in SENSORS:
        yield f"{name.lower()} sensors"
    elif name == "RANGEFINDER" and cameras:
        yield "rangefinders on cameras"
    elif name == "RANGEFINDER" and int(mujoco.mjtGeom.mjGEOM_SDF) in m.geom_type:
        yield "rangefinders among signed distance fields"
    elif (m.cam_mode[cameras] != _FIXED).any():
        yield "sensors on cameras that track or aim at a body"
    elif name == "INSIDESITE" and m.sensor_intprm[number, 0]:
        yield "insidesite sensors that measure enclosure"
    elif name in ("TOUCH", "CONTACT", "INSIDESITE") and {*m.site_type[sites[-1:]]} - {*SOLIDS}:
        yield f"{name.lower()} sensors on mesh sites"
    elif name.endswith("LIMITFRC") and m.opt.noslip_iterations:
        # Noslip changes the acceleration but not these forces, which are read off it.
        yield "limit force sensors with the noslip solver"
