"""Records the original: `python -m tests.tasks.air_hockey.record MUSHROOM_RL_SOURCE`."""

import sys

import mujoco
import numpy as np

from tests.tasks.air_hockey import cases
from tests.tasks.air_hockey.original import original_class

DRAWS, SHARES = 3000, np.linspace(0, 1, 21)


def make(kind, case):
    arguments = dict(case.arguments)
    is_native = arguments.pop("native_ccd", False)
    env = kind(case.mode, **arguments)
    base, bits = env.base_env, mujoco.mjtDisableBit
    model = base._model
    if not is_native:
        model.opt.disableflags |= int(bits.mjDSBL_NATIVECCD) | int(bits.mjDSBL_MULTICCD)
    if case.is_shifted:
        model.body_mass[:] *= cases.MASS
        model.body_inertia[:] *= cases.MASS
        model.actuator_gear[:] *= cases.GEAR
        base._timestep = model.opt.timestep = model.opt.timestep * cases.TIMESTEP
        base._n_intermediate_steps = cases.SUBSTEPS
        mujoco.mj_setConst(model, base._data)
    return env


def joint_velocity(env, shot, rng):
    """Returns what the arm is to do next: keep still, go for the puck, or break its limits."""
    from fancy_gym.envs.mujoco.air_hockey.utils import forward_kinematics, jacobian

    base, robot = env.base_env, env.env_info["robot"]
    if shot.arm != "chase":
        return (shot.arm == "flail") * rng.normal(1.0, 1.5, robot["n_joints"])
    arm = robot["robot_model"], mujoco.MjData(robot["robot_model"]), base.prev_pos
    tip = forward_kinematics(*arm)[0]
    way = base._data.qpos[-3:-1] + np.array([1.51, 0]) - tip[:2]
    wanted = [*0.7 * way / np.linalg.norm(way), 10 * (robot["ee_desired_height"] - tip[2])]
    return 0.6 * base.prev_vel + 0.4 * np.linalg.pinv(jacobian(*arm)[:3]) @ wanted


def action_for(env, velocity):
    base, order = env.base_env, env.base_env.interp_order[0]
    if "2023" in env.env_name:
        return np.clip(10 * (velocity[:6] - base.interp_vel), -3, 3)
    if order is None:
        times = np.arange(1, 21)[:, None] / 1000
        positions = base.prev_controller_cmd_pos + times * velocity
        return np.stack(np.broadcast_arrays(positions, velocity, 50 * times * velocity), 1)
    position = base.prev_pos + base.dt * (base.prev_vel + velocity) / 2
    rows = np.stack([position, velocity, (velocity - base.prev_vel) / base.dt])
    return rows[0] if order in (1, 2) else rows[: 3 if order == 5 else 2]


def play(env, shot, rng):
    """Returns arrays with a row for each step, and the first observation."""
    base, touched = env.base_env, {}

    def setup(obs):
        type(base).setup(base, obs)
        base._data.qpos[-3:-1], base._data.qvel[-3:] = shot.position, shot.velocity

    def after_physics():
        type(base)._simulation_post_step(base)
        for name in touched:
            touched[name] |= base._check_collision("puck", name)

    base.setup, base._simulation_post_step = setup, after_physics
    first, rows = env.reset()[0], []
    while len(rows) < shot.steps and not (rows and rows[-1]["terminated"]):
        touched.update({"robot_1/ee": False, "rim": False})
        action = action_for(env, joint_velocity(env, shot, rng)).astype(np.float32)
        obs, reward, terminated, _, info = env.step(action.astype(float))
        if "2023" in env.env_name:
            # These variants compute both from the wrong entries of their shorter observation.
            whole = base._modify_observation(base._obs)
            info["constraints_value"] = env.env_info["constraints"].fun(*base.get_joints(whole))
            info["success"] = env.check_success(whole)
        row = {"action": action, "obs": obs, "reward": reward, "terminated": terminated}
        row |= {"jerk": info["jerk"], "success": info["success"], **info["constraints_value"]}
        row |= {"mallet": touched["robot_1/ee"], "rim": touched["rim"]}
        rows.append({name: np.array(value, np.float32) for name, value in row.items()})
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}, first


def record_case(env, case):
    """The steps of all shots follow one another, and `lengths` tells them apart."""
    rng = np.random.default_rng(0)
    episodes, firsts = zip(*(play(env, shot, rng) for shot in case.shots), strict=True)
    found = {name: np.concatenate([one[name] for one in episodes]) for name in episodes[0]}
    found |= {"first": np.float32(firsts), "lengths": [len(one["obs"]) for one in episodes]}
    if hasattr(env, "action_space"):
        found["bounds"] = np.stack([env.action_space.low, env.action_space.high])
    return found


def start_quantiles(env):
    """Returns (shares, 7): of the puck's position and velocity, and of its speed."""
    starts = []
    for seed in range(DRAWS):
        env.reset(seed)
        qpos, qvel = env.base_env._data.qpos[-3:], env.base_env._data.qvel[-3:]
        starts.append([*qpos, *qvel, np.hypot(*qvel[:2])])
    return np.quantile(starts, SHARES, 0).astype(np.float32)


def main(mushroom_source):
    kind, arrays = original_class(mushroom_source), {}
    for name, case in cases.CASES.items():
        env = make(kind, case)
        found = {"starts": start_quantiles(env)} if name in cases.MODES else {}
        found |= record_case(env, case)
        arrays |= {f"{name}/{field}": value for field, value in found.items()}
    np.savez_compressed(cases.RECORDING, **arrays)


if __name__ == "__main__":
    main(sys.argv[1])
