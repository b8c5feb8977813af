"""The attributes that the original of each native task has, and what they stand for here."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

from mjxshift.core.task import Task


@dataclasses.dataclass(frozen=True)
class Original:
    """The names that a script written for the original may read or set.

    Attributes:
        acting: for each that acts here as it does there, the task's constant, variable or argument.
        prefixes: what the original puts before the name of an argument that it keeps.
        values: gives those whose value is built into the task.
        others: the rest that would change the original's episodes, methods included.
        shown: those that are the task's own attributes, and are read only when asked for.
    """

    acting: Mapping[str, str] = dataclasses.field(default_factory=dict)
    prefixes: tuple[str, ...] = ("", "_")
    values: Callable[[Any], Mapping[str, Any]] = lambda task: {}
    others: str = ""
    shown: tuple[str, ...] = ()


def _as_they_are(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


_MUJOCO = """init_qpos init_qvel mujoco_renderer reset_model do_simulation _step_mujoco_simulation
    state_vector _get_rew _get_reset_info"""
_LOCOMOTION = f"{_MUJOCO} control_cost contact_cost contact_forces is_healthy _reset_noise_scale"
_SCREEN = "screen_width screen_height"
_VALLEY = {"min_position": -1.2, "max_position": 0.6, "max_speed": 0.07}
_LINKS = "length_1 mass_1 mass_2 com_pos_1 com_pos_2 moi"

# By a class's path under `mjxshift.tasks`, or by the beginning of that path.
_ORIGINALS = {
    # Gymnasium's `length` and masses act only in part: it does not update what it derived of them.
    "classic.cartpole": Original(
        _as_they_are("state gravity force_mag") | {"_sutton_barto_reward": "sutton_barto_reward"},
        (),
        lambda task: {
            "tau": 0.02,
            "x_threshold": 2.4,
            "theta_threshold_radians": 12 * 2 * math.pi / 360,
            "kinematics_integrator": "euler",
        },
        f"total_mass polemass_length steps_beyond_terminated {_SCREEN}",
    ),
    "classic.pendulum": Original(
        _as_they_are("state max_torque") | {"g": "gravity", "m": "mass", "l": "length"},
        (),
        lambda task: {"max_speed": 8},
        "screen_dim",
    ),
    "classic.acrobot": Original(
        {"state": "state"} | {f"LINK_{part.upper()}": f"link_{part}" for part in _LINKS.split()},
        (),
        lambda task: {
            "LINK_LENGTH_2": 1.0,
            "MAX_VEL_1": 4 * math.pi,
            "MAX_VEL_2": 9 * math.pi,
            "AVAIL_TORQUE": (-1.0, 0.0, 1.0),
            "torque_noise_max": 0.0,
            "book_or_nips": "book",
        },
        "SCREEN_DIM _dsdt _get_ob _terminal",
    ),
    "classic.mountain_car.MountainCarContinuous": Original(
        _as_they_are("state power goal_velocity"),
        (),
        lambda task: _VALLEY | {"goal_position": 0.45, "min_action": -1.0, "max_action": 1.0},
        _SCREEN,
    ),
    "classic.mountain_car": Original(
        _as_they_are("state gravity force goal_velocity"),
        (),
        lambda task: _VALLEY | {"goal_position": 0.5},
        _SCREEN,
    ),
    "gym.reacher": Original(_as_they_are("frame_skip"), ("_",), others=f"{_MUJOCO} goal"),
    "gym.pusher": Original(
        _as_they_are("frame_skip"), ("_",), others=f"{_MUJOCO} goal_pos cylinder_pos"
    ),
    "gym": Original(_as_they_are("frame_skip"), ("_",), others=_LOCOMOTION),
    "fetch": Original(
        others=f"""{_MUJOCO} goal block_gripper gripper_extra_height has_object height_offset
        initial_gripper_xpos initial_qpos initial_qvel initial_time n_substeps obj_range
        target_in_the_air target_offset target_range _is_success _reset_sim _sample_goal
        _set_action _step_callback"""
    ),
    "maze": Original(
        others="""goal maze point_env position_noise_range reset_pos add_xy_position_noise
        generate_reset_pos generate_target_goal update_goal"""
    ),
    "metaworld": Original(
        {"max_path_length": "max_episode_steps"},
        values=lambda task: {
            "action_scale": 0.01,
            "_partially_observable": not task.goal_observable,
            "_freeze_rand_vec": False,
            "_set_task_called": True,
            "seeded_rand_vec": True,
            "reward_function_version": "v2",
        },
        others=f"""{_MUJOCO} TARGET_RADIUS _TARGET_RADIUS _last_rand_vec _prev_obs _target_pos
        _random_reset_space curr_path_length goal goal_space hand_high hand_low hand_init_pos
        init_config init_left_pad init_right_pad init_tcp mocap_high mocap_low obj_init_angle
        obj_init_pos compute_reward evaluate_state _get_state_rand_vec _reset_hand""",
    ),
    "wam.table_tennis": Original(
        others=f"{_MUJOCO} context_bounds _artificial_force _goal_pos _steps _get_reward"
    ),
    "wam.beer_pong": Original(
        others=f"""{_MUJOCO} repeat_action start_pos start_vel _cup_pos_max _cup_pos_min _start_pos
        _start_vel _steps _get_reward"""
    ),
    "box_pushing": Original(
        others=f"""{_MUJOCO} init_qpos_box_pushing init_qvel_box_pushing sample_context
        _desired_rod_quat _episode_energy _q_dot_max _q_max _q_min _steps _get_reward"""
    ),
    "adroit": Original(others=f"{_MUJOCO} act_mean act_rng sparse_reward"),
    "air_hockey": Original(shown=("env_info",), others="base_env"),
    "dmc": Original(others="physics _physics _task _step_limit _n_sub_steps"),
    "fancy.reacher": Original(others=f"{_MUJOCO} goal _steps distance_reward velocity_reward"),
    "fancy.planar_arm": Original(
        {
            "link_lengths": "link_length",
            "current_pos": "qpos",
            "current_vel": "qvel",
            "_joint_angles": "qpos",
            "_angle_velocity": "qvel",
            "initial_x": "hole_x",
            "initial_width": "hole_width",
            "initial_depth": "hole_depth",
            "initial_via_target": "via_target",
        },
        others="""_dt _goal _via_point _start_pos _start_vel _steps _tmp_x _tmp_width _tmp_depth
        inital_target intitial_target j_min j_max max_torque max_vel reward_function
        steps_before_reward _get_reward""",
    ),
    "fancy.jumper": Original(
        others=f"""{_LOCOMOTION} goal max_episode_steps current_step _steps max_height box_x
        basket_x _contact_cost_weight _contact_force_range _forward_reward_weight _healthy_reward
        _healthy_angle_range _healthy_state_range _healthy_z_range _terminate_when_unhealthy"""
    ),
}


def original_of(task: Task) -> Original:
    """A task without an original has its constants and variables under their own names."""
    for kind in type(task).__mro__:
        path = f"{kind.__module__}.{kind.__name__}."
        for start, original in _ORIGINALS.items():
            if path.startswith(f"mjxshift.tasks.{start}."):
                return original
    return Original({name: name for name in (*task.constants(), *task.variables())})
