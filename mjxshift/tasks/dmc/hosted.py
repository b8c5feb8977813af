"""The DeepMind Control tasks that run by their own code, as Gymnasium environments."""

import contextlib
import functools
import importlib
import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Literal

import gymnasium
import mujoco
import numpy as np
from gymnasium.envs.registration import EnvSpec

from mjxshift.errors import UsageError
from mjxshift.physics.quiet import quiet_mujoco
from mjxshift.rendering.opengl import opening_opengl

# The suite gives up on an episode whose props or hand find no free place.
RESET_ATTEMPTS = 20


def make_hosted(
    name: str,
    max_episode_steps: int = 1000,
    flat_observation: bool = True,
    render_mode: Literal["rgb_array", "depth_array"] | None = None,
    width: int = 320,
    height: int = 240,
    camera_id: int | str = 0,
) -> gymnasium.Env:
    """`name` is `domain-task`. The last three arguments are for `render`."""
    if max_episode_steps < 1:
        raise UsageError(f"'max_episode_steps' must be 1 or more, not {max_episode_steps}.")
    kind = Manipulation if name.startswith("manipulation-") else Suite
    view = {"width": width, "height": height, "camera_id": camera_id}
    env = kind(name, flat_observation, render_mode, view)
    return gymnasium.wrappers.TimeLimit(env, max_episode_steps)


class _Hosted(gymnasium.Env):
    """Shifts reach the simulation through `model`, `data`, `frame_skip` and `_get_obs`.

    Attributes:
        original: the suite's own environment, without its time limit.
        dt: the seconds in a control step.
    """

    package: ClassVar[str]
    metadata = {"render_modes": ["rgb_array", "depth_array"]}  # noqa: RUF012

    def __init__(
        self, name: str, flat: bool, render_mode: str | None, view: Mapping[str, Any]
    ) -> None:
        arguments = {"name": name, "flat": flat, "render_mode": render_mode, "view": view}
        self.spec = EnvSpec(f"dmc:{name}", f"{__name__}:{type(self).__name__}", kwargs=arguments)
        self.render_mode, self._flat, self._view = render_mode, flat, view
        # The import takes over MuJoCo's warnings, and complains if there is no display.
        with quiet_mujoco(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            package = importlib.import_module(self.package)
        # The lqr domain draws its springs when it is built; a fixed seed makes it one task.
        self._random = np.random.RandomState(0)
        with _quietly():
            self.original = self._load(package, *name.split("-"))
            sample = self._shown(self._readings())
        self._random.seed()
        self.metadata = self.metadata | {"render_fps": 1 / self.dt}
        self.observation_space = _space_of(sample)
        actions = self.original.action_spec()
        bounds = np.broadcast_arrays(actions.minimum, actions.maximum, np.zeros(actions.shape))
        self.action_space = gymnasium.spaces.Box(*np.array(bounds[:2], np.float32))

    @property
    def dt(self) -> float:
        return float(self.model.opt.timestep * self.frame_skip)

    @property
    def physics(self) -> Any:
        return self.original.physics

    @property
    def model(self) -> mujoco.MjModel:
        return self.physics.model.ptr

    @property
    def data(self) -> mujoco.MjData:
        return self.physics.data.ptr

    @property
    def frame_skip(self) -> int:
        return self.original._n_sub_steps

    @frame_skip.setter
    def frame_skip(self, substeps: int) -> None:
        self._set_substeps(substeps)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """With a seed, the episode is the first of the original built with that seed."""
        if options:
            raise UsageError(f"A hosted DeepMind Control task takes no options: {list(options)}.")
        super().reset(seed=seed)
        if seed is not None:
            self._seed(seed)
        with _quietly():
            return self._shown(self._begin().observation), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        from dm_control.rl.control import PhysicsError

        if np.shape(action) != self.action_space.shape:
            raise UsageError(
                f"The action must have the shape {self.action_space.shape}, not {np.shape(action)}."
            )
        # Otherwise a step past the end would silently begin another episode.
        self.original._reset_next_step = False
        with _quietly():
            # The suite reuses the last step's contacts and forces, which a shift may have changed.
            mujoco.mj_step1(self.model, self.data)
            try:
                step = self.original.step(np.asarray(action, float))
            except PhysicsError:
                return self._shown(self._readings()), math.nan, True, False, {}
        return self._shown(step.observation), float(step.reward), step.last(), False, {}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        with _quietly():
            _require_opengl()
            return self.physics.render(depth=self.render_mode == "depth_array", **self._view)

    def close(self) -> None:
        if self.physics._contexts:
            self.physics._free_rendering_contexts()

    def _get_obs(self) -> Any:
        """Returns the first observation anew, as a shift has left the world."""
        with _quietly(), self.physics.suppress_physics_errors():
            self.physics.after_reset()
            return self._shown(self._readings())

    def _shown(self, readings: Mapping[str, Any]) -> Any:
        if self._flat:
            return np.concatenate([np.ravel(part) for part in readings.values()], dtype=float)
        return {name: np.array(part) for name, part in readings.items()}

    def _seed(self, seed: int) -> None:
        self._random.seed(seed if seed < 2**32 else np.random.SeedSequence(seed).generate_state(4))

    def _set_substeps(self, substeps: int) -> None:
        self.original._n_sub_steps = substeps

    def _begin(self) -> Any:
        return self.original.reset()

    def _load(self, package: Any, domain: str, task: str) -> Any:
        raise NotImplementedError

    def _readings(self) -> Mapping[str, Any]:
        raise NotImplementedError


class Suite(_Hosted):
    package = "dm_control.suite"

    def _load(self, package: Any, domain: str, task: str) -> Any:
        return package.load(domain, task, {"random": self._random, "time_limit": math.inf})

    def _readings(self) -> Mapping[str, Any]:
        return self.original.task.get_observation(self.physics)

    def _begin(self) -> Any:
        """Asking for `contexts` opens OpenGL, which `escape` does only to upload its terrain."""
        physics, kind = self.physics, type(self.physics)
        physics.__class__ = type(kind.__name__, (kind,), {"contexts": physics._contexts})
        try:
            return super()._begin()
        finally:
            physics.__class__ = kind


class Manipulation(_Hosted):
    """Each reset compiles another `model`."""

    package = "dm_control.manipulation"

    def _load(self, package: Any, domain: str, task: str) -> Any:
        from dm_control import composer
        from dm_control.manipulation.shared import registry

        if task.endswith("_vision"):
            _require_opengl()
        env = composer.Environment(
            registry.get_constructor(task)(),
            random_state=self._random,
            max_reset_attempts=RESET_ATTEMPTS,
        )
        # Until the first reset, a stack's bottom brick has a joint that it has in no episode.
        if task.startswith(("stack", "reassemble")):
            env._hooks.initialize_episode_mjcf(self._random)
            env._recompile_physics_and_update_observables()
        return env

    def _readings(self) -> Mapping[str, Any]:
        self.original._observation_updater.reset(self.physics, self._random)
        return self.original._observation_updater.get_observation()

    def _seed(self, seed: int) -> None:
        super()._seed(seed)
        # It is shuffled in place, so it would remember earlier episodes.
        getattr(self.original.task, "_initial_order", []).sort()

    def _set_substeps(self, substeps: int) -> None:
        super()._set_substeps(substeps)
        self.original._observation_updater._physics_steps_per_control_step = substeps


def _space_of(sample: Any) -> gymnasium.Space:
    if isinstance(sample, Mapping):
        return gymnasium.spaces.Dict({name: _space_of(part) for name, part in sample.items()})
    low, high = (0, 255) if sample.dtype == np.uint8 else (-np.inf, np.inf)
    return gymnasium.spaces.Box(low, high, sample.shape, sample.dtype.type)


@functools.cache
def _require_opengl() -> None:
    from dm_control import _render

    empty = mujoco.MjModel.from_xml_string("<mujoco/>")
    with opening_opengl():
        context = _render.Renderer(max_width=1, max_height=1)
        try:
            with context.make_current() as thread:
                thread.call(lambda: mujoco.MjrContext(empty, 100).free())
        finally:
            context.free()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The suite's use of NumPy draws hundreds of deprecation warnings in an episode."""
    with quiet_mujoco(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="dm_control|glfw")
        yield
