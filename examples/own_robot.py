"""Checks a robot of your own against what differs between a simulation and its hardware.

`own_robot.xml` is a robot that balances on two wheels. This script makes a task of it, and runs a
hand-written controller in the default grid for robots: payloads, pushes, slippery ground, weak
motors, delays and sensor errors. Run it from any folder:

    python examples/own_robot.py

For the full table and a report, in a folder that holds both files:

    mjxshift evaluate own_robot:Balancer --policy own_robot:controller --out results
"""

import dataclasses
from pathlib import Path

import jax
import jax.numpy as jnp
import mujoco

import mjxshift


@dataclasses.dataclass(frozen=True, kw_only=True)
class Balancer(mjxshift.Task):
    """Earns 1 for each step in which it stays upright."""

    frame_skip: int = 2  # so the controller runs at 100 Hz
    max_episode_steps: int = 500
    is_robot = True  # so `evaluate` takes the default grid for robots

    def make_model(self) -> mujoco.MjModel:
        return mjxshift.load_mjcf(Path(__file__).with_suffix(".xml"))

    def initial_state(self, scene: mjxshift.Scene, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        # Without a random nudge, all nominal episodes would be the same.
        pitch_rate = 0.3 * jax.random.normal(key)
        return scene.data.qpos, scene.data.qvel.at[4].set(pitch_rate)

    def observe(self, scene: mjxshift.Scene) -> jax.Array:
        # A tilted IMU can mislead the controller only if the lean is read from that sensor.
        lean = -mjxshift.sensor_reading(scene, "forward")[2]
        lean_rate = mjxshift.sensor_reading(scene, "gyro")[1]
        wheel_speeds = scene.data.qvel[6:]
        return jnp.array([lean, lean_rate, *wheel_speeds])

    def judge(
        self, before: mjxshift.Scene, action: jax.Array, after: mjxshift.Scene, dt: float
    ) -> mjxshift.Outcome:
        # A fall is judged by the true pose, which no sensor error changes.
        chassis = mjxshift.index_of(after, "body", "chassis")
        has_fallen = after.data.xmat[chassis, 2, 2] < jnp.cos(jnp.radians(45))
        return mjxshift.Outcome(jnp.where(has_fallen, 0.0, 1.0), terminated=has_fallen)


def controller(obs: jax.Array) -> jax.Array:
    """Drives the wheels under the body. To slow down, it first speeds up so as to lean back."""
    lean, lean_rate, wheel_speeds = obs[0], obs[1], obs[2:]
    return jnp.full(2, 4.0 * lean + 0.35 * lean_rate + 0.03 * wheel_speeds.mean())


def main() -> None:
    result = mjxshift.evaluate(Balancer, controller)
    falls = {
        name: (result[name].returns < Balancer.max_episode_steps).mean() for name in result.metrics
    }
    print(f"{len(falls)} conditions, on these axes: {', '.join(result.axes)}.")
    print("Share of episodes with a fall, leaving out the shifted conditions without any:")
    for name, share in falls.items():
        if share > 0 or name == "nominal":
            print(f"{name:20}{share:5.0%}")


if __name__ == "__main__":
    main()
