"""The domains of DeepMind Control whose starts or rewards need more than `Control` knows."""

import copy
from unittest import mock

import numpy as np

from tests.tasks.originals import Control, rounded


class Arm(Control):
    def start(self):
        body = self._goal_bodies()[0]
        turn = [] if self.name.startswith("stacker") else [2 * np.arctan2(*body.quat[2::-2])]
        return super().start() | {"goal": rounded([*body.pos[::2], *turn])}

    def place(self, start):
        for body in self._goal_bodies():
            body.pos[::2] = start["goal"][:2]
            for turn in start["goal"][2:]:
                body.quat[::2] = np.cos(turn / 2), np.sin(turn / 2)

    def near_success(self, start, random):
        """The first prop lies between the fingers, or near the target."""
        data, qpos, qvel = self.physics.data.ptr, start["qpos"].copy(), start["qvel"].copy()
        if random.uniform() < 0.5:
            across = data.site("grasp").xmat
            place = [*data.site("grasp").xpos[::2], np.pi - np.arctan2(across[6], across[0])]
        else:
            place = [*start["goal"], 0][:3]
        qpos[8:11], qvel[8:11] = place + random.uniform(-0.012, 0.012, 3), 0
        return start | {"qpos": qpos, "qvel": qvel}

    def _goal_bodies(self):
        bodies = map(self.model.body, range(self.model.nbody))
        return [b for b in bodies if b.name.startswith("target") or b.name in ("cup", "slot")]


class Animal(Control):
    def start(self):
        return super().start() | {"act": rounded(self.physics.data.act)}

    def place(self, start):
        self.physics.data.act[:] = start["act"]

    def near_success(self, start, random):
        """It stands and moves forwards, at up to 12 m/s; a ball is near it, or near the target."""
        qpos, qvel = self.model.qpos0.copy(), start["qvel"] / 10
        qpos[2] -= 0.06 * self.name.startswith("quadruped") + random.uniform(0, 0.005)
        qvel[0] = 12 * random.uniform() ** 2
        if self.name.endswith("fetch"):
            qpos[:2] = random.uniform(-2, 2, 2)
            near = random.choice([0, 1]) * (qpos[:2] + np.array([0.8, 0]))
            qpos[-7:-4] = *(near + random.uniform(-0.15, 0.15, 2)), 0.14
        return start | {"qpos": qpos, "qvel": qvel}


class Quadruped(Animal):
    def reset(self):
        """The suite keeps no bumps, so they are drawn here too. It needs no OpenGL or sensors."""
        self._bumps = copy.deepcopy(self.env.task.random).uniform(0.15, 1, (30, 30))
        with mock.patch("dm_control.mujoco.Physics.contexts", None):
            with self.physics.model.disable("sensor"):
                step = self.env.reset()
            self.physics.after_reset()
        return self._step(step._replace(observation=self.env.task.get_observation(self.physics)))

    def start(self):
        return super().start() | ({"bumps": self._bumps} if self.name.endswith("escape") else {})

    def near_success(self, start, random):
        start = super().near_success(start, random)
        if self.name.endswith("escape"):
            row, column = random.integers(5, 195, 2)
            ground = 5 * self.model.hfield_data.reshape(201, 201)[row, column]
            start["qpos"][:3] += 0.3 * (column - 100), 0.3 * (row - 100), ground + 0.15
        return start


class Lqr(Control):
    action_scale = 1e-10

    def near_success(self, start, random):
        return start


DOMAINS = {"manipulator": Arm, "stacker": Arm, "dog": Animal, "quadruped": Quadruped, "lqr": Lqr}
