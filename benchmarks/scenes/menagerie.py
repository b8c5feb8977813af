"""Menagerie's scenes as they are shipped: every `*scene*.xml` of the 14 robots."""

import mujoco

from .assets import HUMANOIDS, LARGE, menagerie_file
from .commands import COMMAND_SECONDS, random_commands
from .rollout import Rollout

# Each file, less its ending, and the package that holds it.
SCENES = {
    "aloha/scene": LARGE,
    "apptronik_apollo/scene": HUMANOIDS,
    "berkeley_humanoid/scene": HUMANOIDS,
    "booster_t1/scene": HUMANOIDS,
    "boston_dynamics_spot/scene": LARGE,
    "boston_dynamics_spot/scene_arm": LARGE,
    "franka_emika_panda/mjx_scene": LARGE,
    "franka_emika_panda/scene": LARGE,
    "google_barkour_vb/scene": LARGE,
    "google_barkour_vb/scene_hfield_mjx": LARGE,
    "google_barkour_vb/scene_mjx": LARGE,
    "leap_hand/scene_left": LARGE,
    "leap_hand/scene_right": LARGE,
    "robotiq_2f85_v4/scene": LARGE,
    "robotis_op3/scene": HUMANOIDS,
    "tetheria_aero_hand_open/scene_right": LARGE,
    "unitree_g1/scene": HUMANOIDS,
    "unitree_g1/scene_mjx": HUMANOIDS,
    "unitree_g1/scene_with_hands": HUMANOIDS,
    "unitree_go1/scene": LARGE,
    "unitree_h1/scene": HUMANOIDS,
}


def from_menagerie(name: str) -> Rollout:
    model = mujoco.MjModel.from_xml_path(str(menagerie_file(SCENES[name], f"{name}.xml")))
    return random_commands(model, round(COMMAND_SECONDS / model.opt.timestep))
