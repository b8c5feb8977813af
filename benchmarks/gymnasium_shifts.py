"""The peer of `composition.py`: shifts in NumPy around Gymnasium's Hopper, a step at a time."""

from typing import Any

import gymnasium
import mujoco
import numpy as np


class NumpyPolicy:
    """A tanh network with two hidden layers, and the gradient that an attack follows."""

    def __init__(self, policy: Any) -> None:
        self.mean, self.std = np.asarray(policy.obs_mean), np.asarray(policy.obs_std)
        self.w, self.b = [*map(np.asarray, policy.weights)], [*map(np.asarray, policy.biases)]

    def layers(self, obs: np.ndarray) -> tuple[np.ndarray, ...]:
        scaled = ((obs - self.mean) / self.std).clip(-10, 10).astype(np.float32)
        first = np.tanh(scaled @ self.w[0] + self.b[0])
        second = np.tanh(first @ self.w[1] + self.b[1])
        return scaled, first, second, (second @ self.w[2] + self.b[2]).clip(-1, 1)

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        return self.layers(obs)[-1]

    def attacked(self, obs: np.ndarray, start: np.ndarray, eps: float, steps: int) -> np.ndarray:
        clean, change = self(obs), start
        for _ in range(steps):
            scaled, first, second, action = self.layers(obs + change)
            slope = self.w[2] @ ((action - clean) * (abs(action) < 1)) * (1 - second**2)
            slope = self.w[0] @ (self.w[1] @ slope * (1 - first**2)) * (abs(scaled) < 10)
            change = (change + 2.5 * eps / steps * np.sign(slope)).clip(-eps, eps)
        return obs + change


class Shifted(gymnasium.Wrapper):
    """One shift, given as in a grid file. It covers the params that the benchmark uses."""

    def __init__(self, env: gymnasium.Env, spec: dict[str, Any], policy: NumpyPolicy) -> None:
        super().__init__(env)
        self.target, self.mode, self.p = spec["target"], spec["mode"], spec["params"]
        self.schedule, self.policy, self.task = spec.get("schedule"), policy, env.unwrapped
        self.model, self.data = self.task.model, self.task.data
        self.fields = {"gravity": self.model.opt.gravity, "actuator_gear": self.model.actuator_gear}
        self.nominal = {name: field.copy() for name, field in self.fields.items()}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, Any]:
        obs, info = self.env.reset(seed=seed)
        self.random, self.t, self.history, p = np.random.default_rng([1, seed]), 0, [], self.p
        if self.mode == "scale":
            self.rescale()
        elif self.mode == "push":
            self.phase = self.random.integers(p["interval"])
        elif self.mode in ("fixed", "buffer"):
            self.lag = p["steps"] if self.mode == "fixed" else self.random.integers(p["high"] + 1)
        elif self.mode == "interp":
            self.lag = self.random.uniform(p["low"], p["high"]) / self.task.dt
        return self.observed(obs), info

    def step(self, action: np.ndarray) -> tuple[Any, ...]:
        p = self.p
        if self.target == "action":
            action = self.perturbed(action).clip(-1, 1)
        elif self.mode in ("fixed", "buffer"):
            self.history.append(action)
            action = self.history[max(0, self.t - self.lag)]
        elif self.mode == "push" and self.t >= self.phase:
            elapsed = (self.t - self.phase) % p["interval"]
            if elapsed in (0, p["duration"]):
                self.data.xfrc_applied[1, 0] = (
                    (elapsed == 0) * self.random.choice([-1, 1]) * p["force"]
                )
        elif self.schedule:
            self.rescale()
        obs, *rest = self.env.step(action)
        self.t += 1
        if self.target == "transition":
            self.data.qpos += self.random.normal(0, p["q_sigma"], self.model.nq)
            self.data.qvel += self.random.normal(0, p["v_sigma"], self.model.nv)
            mujoco.mj_forward(self.model, self.data)
        return self.observed(obs), *rest

    def rescale(self) -> None:
        strength, s, name = 1.0, self.schedule, self.p["param"]
        if s:
            is_sine = s["type"] == "sine"
            share = (
                (1 + np.sin(2 * np.pi * self.t / s["period"])) / 2 if is_sine else self.t / s["t1"]
            )
            strength = s["start"] + (s["end"] - s["start"]) * share
        self.fields[name][:] = self.nominal[name] * self.p["factor"] * strength

    def observed(self, obs: np.ndarray) -> np.ndarray:
        if self.mode == "interp":
            self.history.append(obs)
            before, share = divmod(max(0, self.t - self.lag), 1)
            older, newer = self.history[int(before)], self.history[min(int(before) + 1, self.t)]
            return older + share * (newer - older)
        return self.perturbed(obs) if self.target == "observation" else obs

    def perturbed(self, x: np.ndarray) -> np.ndarray:
        p, random = self.p, self.random
        match self.mode:
            case "gauss":
                return x + random.normal(0, p["sigma"], x.shape)
            case "uniform":
                return x + random.uniform(-p["range"], p["range"], x.shape)
            case "relative":
                return x + random.normal(size=x.shape) * p["frac"] * p["ref_std"]
            case "shift":
                return x + p["shift"]
            case "oppose":
                return x - p["eps"] * x / np.linalg.norm(x)
        start = random.uniform(-p["eps"], p["eps"], x.shape)
        return self.policy.attacked(x, start, p["eps"], p["steps"])


def play(shifts: list[dict[str, Any]], policy: NumpyPolicy, episodes: int) -> tuple[Any, int]:
    """Returns the return of each episode, and the steps of all."""
    env, returns, steps = gymnasium.make("Hopper-v5"), np.zeros(episodes), 0
    for spec in shifts:
        env = Shifted(env, spec, policy)
    for episode in range(episodes):
        (obs, _), done = env.reset(seed=episode), False
        while not done:
            obs, reward, terminated, truncated, _ = env.step(policy(obs))
            returns[episode] += reward
            steps, done = steps + 1, terminated or truncated
    return returns, steps
