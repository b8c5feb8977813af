"""What every learner is: pure `init` and `update` functions, and the policy that they lead to."""

import abc
import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import jax
import jax.numpy as jnp

from mjxshift.core.env import Env, wrapper_chain
from mjxshift.errors import UsageError
from mjxshift.policies.policy import Policy
from mjxshift.wrappers.black_box.hosted import HostedBlackBox
from shifts.pytree import PyTreeNode
from shifts.spec import SpecLike

# Counters are 32-bit integers.
MAX_UPDATES = 2**31 - 1
MAX_STEPS_PER_UPDATE = 2**26


def setting(default: Any, low: float = 0.0, high: float = math.inf) -> Any:
    """Declares a numeric hyperparameter in a class that derives from `Settings`.

    Args:
        default: The value that the hyperparameter has unless the user sets it.
        low: The lowest value that is allowed.
        high: The highest value that is allowed.
    """
    return dataclasses.field(default=default, metadata={"range": (low, high)})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The hyperparameters that every learner has.

    A learner keeps its hyperparameters in a frozen dataclass that derives from this one. Each field
    can then be set with `--set` or as a keyword of `train`.

    Attributes:
        ramp: The share of the training over which the shifts grow from nothing to their full
            severity. With 0 they are at full severity from the start. An episode keeps the severity
            that it began with. A hosted task cannot be ramped.
    """

    ramp: float = setting(0.0, 0, 1)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if "range" not in field.metadata or value is None:
                continue
            low, high = field.metadata["range"]
            if not low <= value <= high:
                allowed = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
                raise UsageError(f"The hyperparameter {field.name!r} must be {allowed}: {value}.")


class Progress(PyTreeNode):
    """What one update has seen. `train` turns it into the rows of `progress.csv`.

    Attributes:
        episodes: The number of episodes that ended in the update.
        total_return: The sum of their returns.
        total_length: The sum of their lengths.
        diverged: The number of episodes in which the simulation blew up.
        metrics: The learner's own figures, such as its losses. Each is one number, and becomes a
            column of the progress.
    """

    episodes: jax.Array
    total_return: jax.Array
    total_length: jax.Array
    diverged: jax.Array
    metrics: dict[str, jax.Array]

    @property
    def mean_return(self) -> jax.Array:
        """The mean return of the episodes that ended, or NaN if none did."""
        return self.total_return / self.episodes

    @property
    def figures(self) -> dict[str, jax.Array]:
        """The first release's name for `metrics`."""
        return self.metrics


class Learner(abc.ABC):
    """The base class of all learning algorithms, which are pure JAX functions of a state.

    A subclass defines `init`, `update` and `policy`. `train` makes it as
    `Subclass(env, steps, settings)`, and its constructor passes the two arguments below on to this
    one.

    Args:
        steps: The steps of the environment to train for. They are rounded up to whole updates.
        steps_per_update: The steps of the environment that one call of `update` takes.

    Attributes:
        num_updates: The number of updates in the whole run.
        settings_type: The dataclass of its hyperparameters, which derives from `Settings`.
        takes_hosted: Whether `env` may be a Gymnasium environment.
        takes_attacks: Whether it aims the attacks among the shifts at its own policy.
        pure: Whether JAX can trace its methods. It cannot around a hosted task.
        lanes: The number of rows in `state.lanes`, if `update` can run under `shard_map` with those
            rows split over devices, and otherwise 0. `axis_name` then names that axis.
        read_only: Large arrays that `update` reads, such as a data set. `train` passes them to the
            compiled program, so that neither the program nor a checkpoint holds a copy.
    """

    settings: Settings = Settings()
    settings_type: ClassVar[type[Settings]] = Settings
    takes_hosted: ClassVar[bool] = False
    takes_attacks: ClassVar[bool] = False
    pure: bool = True
    lanes: int = 0
    axis_name: str | None = None
    read_only: Any = None

    def __init__(self, steps: int, steps_per_update: int) -> None:
        if steps_per_update > MAX_STEPS_PER_UPDATE:
            raise UsageError(
                f"These hyperparameters make an update of {steps_per_update:,} steps; the limit "
                f"is {MAX_STEPS_PER_UPDATE:,}. Ask for a smaller batch."
            )
        self.steps_per_update = steps_per_update
        self.num_updates = -(-steps // steps_per_update)
        self.steps = self.num_updates * steps_per_update
        if self.num_updates > MAX_UPDATES:
            raise UsageError(f"{steps} steps take more than {MAX_UPDATES} updates; ask for fewer.")

    @classmethod
    def unsupported_reason(cls, env: Any) -> str | None:
        """Returns None if it fits `env`, or else a reason such as `needs discrete actions`."""
        return None

    @classmethod
    def defaults(cls, env: Any) -> dict[str, Any]:
        """Returns the default `steps`, and any hyperparameters whose default depends on `env`."""
        return {}

    @classmethod
    def own_shifts(cls, env: Any, settings: Any) -> Sequence[SpecLike]:
        """Returns shifts to add after the user's, such as a push for an adversary to drive."""
        return ()

    @abc.abstractmethod
    def init(self, key: jax.Array) -> Any:
        """Returns the state of a run that has not begun.

        The state may be any tree of plain arrays. Keep random keys in it as raw data, which
        `jax.random.key_data` gives.
        """

    @abc.abstractmethod
    def update(self, state: Any) -> tuple[Any, Progress]:
        """Takes `steps_per_update` steps, learns from them, and returns the state and progress."""

    @abc.abstractmethod
    def policy(self, state: Any) -> Policy:
        """Returns the policy learnt so far, without its exploration.

        It may also return a JAX function of one observation, unless it is called under `jit`.
        """

    def __call__(self, key: jax.Array) -> tuple[Policy, Progress]:
        """A whole run as one pure function. The progress has one entry for each update."""
        if not self.pure:
            raise UsageError("Training on a hosted task is no pure function; use mjxshift.train.")
        state, progress = jax.lax.scan(
            lambda state, _: self.update(state), self.init(key), length=self.num_updates
        )
        return self.policy(state), progress

    def remaining(self, updates: Any) -> jax.Array:
        """The share of the training that is left after so many updates."""
        return 1 - updates / self.num_updates

    def severity(self, updates: Any) -> jax.Array | None:
        """The severity of the shifts after so many updates; None without a ramp."""
        if not self.settings.ramp:
            return None
        return jnp.minimum(updates / (self.settings.ramp * self.num_updates), 1.0)


def max_plans_of(env: Env | gymnasium.Env) -> int | None:
    """The most steps in an episode of a black box, native or hosted; None for any other task."""
    if isinstance(env, Env):
        return env.max_plans
    boxes = (layer for layer in wrapper_chain(env) if isinstance(layer, HostedBlackBox))
    return next((box.planner.max_plans for box in boxes), None)


def horizon_of(env: Any) -> int:
    """The most calls of `step` in an episode of a black box, or of any pure environment."""
    return max_plans_of(env) or env.task.max_episode_steps
