"""A live Stable-Baselines3 model is one in memory, whose environment shows its wrappers.

It acts deterministically, with the weights and statistics that it has at that moment.
`model.policy` and `model.predict` stand for their model. Its wrappers are treated as follows:

- The statistics of a `VecNormalize` are applied as they stand, with its clip and its
  `norm_obs_keys`. Rewards are never normalised.
- `VecFrameStack`, `VecTransposeImage` and `VecExtractDictObs` are applied in their order, unless
  the task already gives the shape that they would.
- Any other `VecEnvWrapper`, or a Gymnasium wrapper of observations or actions, gives a warning.
  There is none if the task has the same wrapper, or a transform of the same side (observations or
  actions).

A model is refused if its shapes or its number of discrete actions differ from the task's. Other
action bounds give a warning that names the `RescaleAction` to add. Both hold for an import too.
Other observation bounds give a warning for a live model only.
"""

import functools
import gc
import inspect
import warnings
from typing import Any

import gymnasium
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.policies.recorded_spaces import SAME_TASK, check_actions, check_observations
from mjxshift.policies.sb3_pipeline import (
    Normalize,
    Stage,
    TransposeImages,
    normalization_after,
    parts_of,
    shapes_of,
    stage_of,
)
from mjxshift.policies.sb3_statistics import choose_statistics
from mjxshift.policies.training_wrappers import Alteration, alterations_of
from mjxshift.references import is_instance

_ALGORITHM = "stable_baselines3.common.base_class:BaseAlgorithm"
_POLICY = "stable_baselines3.common.policies:BasePolicy"
_LIBRARIES = ("stable_baselines3.", "sb3_contrib.")
_ATTACH = (
    "Attach the saved ones, as in PPO.load(checkpoint, env=VecNormalize.load(statistics, env)), "
    "or give both files to mjxshift.import_sb3."
)


def sb3_agent(given: Any) -> Any:
    """Returns the model or the policy that `given` is, or is the `predict` of; else None."""
    while isinstance(given, functools.partial) and given.keywords == {"deterministic": True}:
        given = given.func
    if inspect.ismethod(given) and given.__name__ == "predict":
        given = given.__self__
    return given if is_instance(given, _ALGORITHM) or is_instance(given, _POLICY) else None


def is_from_library(method: Any) -> bool:
    return (getattr(method, "__module__", None) or "").startswith(_LIBRARIES)


class Sb3Model:
    """Reads the model afresh whenever it is asked, because its training may go on.

    Attributes:
        network: the PyTorch policy.
        predictor: what has the `predict` to call.
    """

    def __init__(self, agent: Any) -> None:
        is_model = is_instance(agent, _ALGORITHM)
        self._model = agent if is_model else _owner_of(agent)
        self.network = agent.policy if is_model else agent
        # The library's models only pass the call on, and hold much that is no part of the policy.
        self.predictor = self.network if is_from_library(agent.predict) else agent

    @property
    def observation_space(self) -> gymnasium.Space:
        """That of the environment that it was trained in, below all its wrappers."""
        return self._pipeline(warn=False)[1][0]

    def stages_for(self, observations: gymnasium.Space) -> list[Stage]:
        """Returns the way from a task's observations to the network's, or raises `UsageError`.

        A task that already stacks or transposes as the wrappers did gets only the normalisation.
        """
        stages, spaces = self._pipeline()
        shapes = shapes_of(observations)
        for done, space in enumerate(spaces):
            if shapes_of(space) == shapes:
                if not done:
                    check_observations(space, observations)
                return [*normalization_after(stages[:done]), *stages[done:]]
        # Like `predict`, this turns a picture around even if no wrapper is attached to say so.
        pictures = tuple(key for key, part in parts_of(observations).items() if is_picture(part))
        turned = shapes | {key: (shapes[key][-1], *shapes[key][:-1]) for key in pictures}
        if turned == shapes_of(spaces[0]):
            return [TransposeImages(pictures), *stages]
        raise UsageError(
            f"The policy takes observations in {spaces[0]}; this task's are {observations}. "
            f"{SAME_TASK} If it was trained under VecFrameStack, load it with such an `env`."
        )

    def normalization(self, warn: bool) -> list[Normalize]:
        """Returns what is done to an observation that already has the network's shape."""
        return normalization_after(self._pipeline(warn)[0])

    def check_actions(self, actions: gymnasium.Space) -> None:
        check_actions(self.network.action_space, actions)

    def alterations(self) -> list[Alteration]:
        """Returns the wrappers of the attached environment that no stage stands for."""
        *wrappers, innermost = self._layers() or [None]
        unknown = [Alteration(type(w).__name__, "both") for w in wrappers if stage_of(w) is None]
        return unknown + alterations_of(innermost)

    def _pipeline(self, warn: bool = True) -> tuple[list[Stage], list[Any]]:
        """Returns the stages, the space before each, and last the network's own."""
        if self._model is None:
            if warn and getattr(getattr(self.network, "optimizer", None), "state", None):
                warnings.warn(
                    "A Stable-Baselines3 policy without its model does not show whether it was "
                    "trained under VecNormalize, and gets the observations as they are. Pass the "
                    "model itself.",
                    stacklevel=2,
                )
            return [], [self.network.observation_space]
        normalizer = self._model.get_vec_normalize_env()
        statistics, problem = choose_statistics(vars(self._model), normalizer, _ATTACH)
        if problem and warn:
            warnings.warn(problem, stacklevel=2)
        stages, spaces = [], []
        for wrapper in reversed(self._layers()[:-1]):
            stages.append((statistics if wrapper is normalizer else stage_of(wrapper)) or Stage())
            spaces.append(wrapper.venv.observation_space)
        if statistics is not None and statistics not in stages:
            stages.append(statistics)
            spaces.append(self.network.observation_space)
        return stages, [*spaces, self.network.observation_space]

    def _layers(self) -> list[Any]:
        """The attached environment and all the vector environments in it, outermost first."""
        layers, env = [], getattr(self._model, "env", None)
        while env is not None:
            layers.append(env)
            env = vars(env).get("venv")
        return layers


def is_picture(space: Any) -> bool:
    return space.dtype == np.uint8 and len(space.shape) == 3


def _owner_of(policy: Any) -> Any:
    """A policy has no reference to its model, but the garbage collector knows who holds it."""
    holders = gc.get_referrers(policy)
    attributes = [holder for holder in holders if type(holder) is dict]
    holders += gc.get_referrers(*attributes)
    return next((holder for holder in holders if is_instance(holder, _ALGORITHM)), None)
