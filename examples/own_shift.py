"""Adds a kind of shift of your own, and sweeps its parameter.

The new mode is a sensor that is slower than the controller: it takes a reading every few steps,
and repeats that reading in between. The bundled pendulum policy is evaluated with ever slower
sensors. Run it from any folder:

    python examples/own_shift.py
"""

import jax
import jax.numpy as jnp

import mjxshift
import shifts


class SlowSensor(shifts.SignalShift):
    """A `SignalShift` leaves the physics alone. Its memory here is the latest reading."""

    every: int

    def reset(self, frame: shifts.Frame, key: jax.Array) -> tuple[shifts.Frame, jax.Array]:
        return frame, frame.obs

    def after_step(
        self, frame: shifts.Frame, memory: jax.Array, key: jax.Array
    ) -> tuple[shifts.Frame, jax.Array]:
        # JAX traces this hook, `every` included, so it cannot choose with Python's `if`.
        reading = jnp.where(frame.t % self.every == 0, frame.obs, memory)
        return frame.replace(obs=reading), reading


@shifts.register_mode("observation", "slow_sensor")
def slow_sensor(context: shifts.Context, every: int = 2) -> SlowSensor:
    """The arguments after `context` are the `params` that a grid can give."""
    if every < 1:
        raise shifts.ShiftError(f"'every' must be at least 1; it is {every}.")
    return SlowSensor(every)


def main() -> None:
    periods = [1, 2, 4, 8, 16]
    # A list in place of a number is a sweep: one condition for each value, in one compilation.
    slow = {"target": "observation", "mode": "slow_sensor", "params": {"every": periods}}
    grid = {"grid": [{"name": "nominal"}, {"name": "slow", "shifts": [slow]}]}
    result = mjxshift.evaluate("Pendulum-v1", grid=grid, episodes=100)

    print("Mean return. A reading at every step changes nothing, which checks the new mode.")
    for name, metrics in result.metrics.items():
        print(f"{name:30}{metrics['return_mean']:8.1f}")


if __name__ == "__main__":
    main()
