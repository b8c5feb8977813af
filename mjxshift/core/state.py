"""One episode at one moment."""

from typing import Any

import jax

from shifts.pytree import PyTreeNode


class State(PyTreeNode):
    """What `reset` and `step` return. Both give the same tree, shapes and dtypes.

    Attributes:
        obs: an array, or a dict of arrays, as the observation space describes it.
        reward: of the last step; 0 after a reset.
        terminated: whether the task has ended, as in Gymnasium. Stepping on keeps simulating.
        truncated: whether the episode was cut short, as by the time limit.
        diverged: the simulation has blown up. The episode is then terminated, earns no reward,
            and its observation is made finite.
        info: the task's entries (zeros at a reset where only a step gives them) and the values
            that the shifts have drawn.
        t: the task's control steps since the reset.
        key: the episode's key, as two uint32.
        unphysical: a shift has made a mass, an inertia or a size non-positive.
        unconverged: the physics steps so far whose constraint solver gave up.
        idle: set it on an episode whose further results nobody reads. Its physics is skipped.
        episode: the simulation, private to the environment; see `Env.model` and `Env.data`.
        wrapped: what each wrapper remembers, by its depth.
    """

    obs: Any
    reward: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    diverged: jax.Array
    info: dict[str, Any]
    t: jax.Array
    key: jax.Array
    unphysical: jax.Array
    unconverged: jax.Array
    idle: jax.Array
    episode: Any
    wrapped: dict[int, Any]

    @property
    def done(self) -> jax.Array:
        """Whether the episode is terminated or truncated."""
        return self.terminated | self.truncated
