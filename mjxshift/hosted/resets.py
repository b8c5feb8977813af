"""Wrappers that act before a hosted task's reset."""

from collections.abc import Mapping
from typing import Any, cast

import gymnasium
import mujoco
import numpy as np

from mjxshift.core.episode_keys import checked_seed
from mjxshift.errors import UsageError, unknown_name
from mjxshift.physics.pytrees import shaped_like

# Keeps the draws apart from the task's, whose generator starts from the same seed.
_SALT = 2**31
_ONLY_NATIVE_STARTS = {"act", "bumps", "door_body_pos", "goal", "mocap_pos", "object"}


class FirstSeed(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Gives `seed` to the first reset, unless that has a seed of its own."""

    def __init__(self, env: gymnasium.Env, seed: int) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, seed=seed)
        super().__init__(env)
        self._seed: int | None = checked_seed(seed)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        seed, self._seed = self._seed if seed is None else seed, None
        return self.env.reset(seed=seed, options=options)

    def __str__(self) -> str:
        return str(self.env)


class GivenState(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Lets the original of a native task take `qpos` and `qvel` as options, as that does."""

    def __init__(self, env: gymnasium.Env) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        own, inner = dict(options or {}), cast(Any, self.unwrapped)
        given = {name: own.pop(name) for name in ("qpos", "qvel") if name in own}
        given = shaped_like(inner.data, given)
        if others := own.keys() & _ONLY_NATIVE_STARTS:
            raise UsageError(
                f"The suite's own code runs this task, and takes no {', '.join(sorted(others))}. "
                "Make it with engine='mujoco' or 'fused' for the native task and all its starts."
            )
        obs, info = self.env.reset(seed=seed, options=own or None)
        if given:
            for name, value in given.items():
                getattr(inner.data, name)[:] = value
            mujoco.mj_forward(inner.model, inner.data)
            # Meta-World's observation also holds the one before it.
            inner._get_obs()
            obs = inner._get_obs()
        return obs, info

    def __str__(self) -> str:
        return str(self.env)


class ResampleAttributes(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Draws attributes of the unwrapped environment, each from its `[low, high]`.

    The reset's `info` holds them as `resample/NAME/value`.
    """

    def __init__(self, env: gymnasium.Env, ranges: Mapping[str, Any], seed: int | None) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self, ranges=ranges, seed=seed)
        super().__init__(env)
        if not isinstance(ranges, Mapping):
            raise UsageError(f"'resample' maps attributes to [low, high]; it is {ranges!r}.")
        self._ranges = {name: self._checked(name, bounds) for name, bounds in ranges.items()}
        self._draws = np.random.default_rng(None if seed is None else [checked_seed(seed), _SALT])

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._draws = np.random.default_rng([checked_seed(seed), _SALT])
        drawn = {name: self._draws.uniform(*bounds) for name, bounds in self._ranges.items()}
        for name, value in drawn.items():
            setattr(self.unwrapped, name, value)
        obs, info = self.env.reset(seed=seed, options=options)
        return obs, info | {f"resample/{name}/value": value for name, value in drawn.items()}

    def _checked(self, name: str, bounds: Any) -> tuple[float, float]:
        if not hasattr(self.unwrapped, str(name)):
            known = [k for k, v in vars(self.unwrapped).items() if isinstance(v, int | float)]
            raise UsageError(f"'resample': {unknown_name('attribute', name, known)}")
        try:
            low, high = map(float, [] if isinstance(bounds, str) else bounds)
            if not (np.isfinite(high - low) and low <= high):
                raise ValueError
        except (TypeError, ValueError):
            raise UsageError(f"'resample': {name} needs [low, high], not {bounds!r}.") from None
        return low, high
