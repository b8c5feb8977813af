"""Meta-World's own environments, with a new layout at each reset that follows from the seed."""

from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from mjxshift.errors import UsageError, unknown_name
from mjxshift.tasks.workarounds import repair_metaworld


def make(
    name: str,
    goal_observable: bool = True,
    max_episode_steps: int = 500,
    reward_function_version: Literal["v1", "v2"] = "v2",
    render_mode: str | None = None,
    camera_name: str | None = None,
) -> gymnasium.Env:
    """Returns the task `name`, such as `button-press`, run by Meta-World's own code."""
    arguments = dict(locals())
    repair_metaworld()
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS

    classes = {key.removesuffix("-v3"): value for key, value in ALL_V3_ENVIRONMENTS.items()}
    if name not in classes:
        raise UsageError(unknown_name("Meta-World task", name, classes))
    if max_episode_steps < 1:
        raise UsageError(f"'max_episode_steps' must be 1 or more, not {max_episode_steps}.")
    layouts = _BasketballLayouts if name == "basketball" else _NewLayouts
    reseeded = type(classes[name].__name__, (layouts, classes[name]), {})
    env = reseeded(
        reward_function_version=reward_function_version,
        render_mode=render_mode,
        camera_name=camera_name,
    )
    env.max_path_length = max_episode_steps
    env._partially_observable = not goal_observable
    env._set_task_called = env.seeded_rand_vec = True
    del env.sawyer_observation_space
    env.observation_space = env.sawyer_observation_space
    env.spec = EnvSpec(f"metaworld/{name}-v3", f"{__name__}:make", kwargs=arguments)
    return gymnasium.wrappers.TimeLimit(env, max_episode_steps)


class _NewLayouts:
    """Goes before a Meta-World class, whose `reset` calls `reset_model` twice and ignores seeds.

    Its benchmarks hold the layout fixed across both calls. A second draw would leave the first
    observation showing the first draw's fixture, so only the first call draws here.
    """

    np_random: np.random.Generator

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if options:
            raise UsageError(f"A hosted Meta-World task takes no options: {', '.join(options)}.")
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        self._freeze_rand_vec = False
        return super().reset()  # type: ignore[misc]

    def reset_model(self) -> np.ndarray:
        obs = super().reset_model()  # type: ignore[misc]
        self._freeze_rand_vec = True
        return obs


class _BasketballLayouts(_NewLayouts):
    """The original writes its goal's place in the world as the goal's offset from the hoop.

    MuJoCo ignores that offset until `mj_setConst` runs, as it does after a physical shift. From
    then on the goal would leave the hoop, further at each reset.
    """

    model: Any

    def reset_model(self) -> np.ndarray:
        obs = super().reset_model()
        self.model.site("goal").pos = 0.0
        return obs
