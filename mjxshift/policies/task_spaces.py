"""The spaces that a policy meets in a task."""

import gymnasium

from mjxshift.envs.spec import TaskSpec


def spaces_of(spec: TaskSpec) -> tuple[gymnasium.Space, gymnasium.Space]:
    """Returns those of the observation and of the action, outside all transforms."""
    if spec.recipe.hosted:
        with spec.closing(spec.hosted()) as env:
            return env.observation_space, env.action_space
    outermost = spec.native() if spec.all_transforms else spec.context()
    return outermost.observation_space, outermost.action_space
