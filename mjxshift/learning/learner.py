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
    """Declares a numeric hyperparameter that lies between `low` and `high`, both included."""
    return dataclasses.field(default=default, metadata={"range": (low, high)})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """Hyperparameters. Those here are common to all learners.

    Attributes:
        ramp: the share of the training over which the shifts grow from nothing to their full
            severity; with 0 they are at full severity from the start.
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
    """What one update saw: totals over the episodes that ended, and the learner's own metrics."""

    episodes: jax.Array
    total_return: jax.Array
    total_length: jax.Array
    diverged: jax.Array
    metrics: dict[str, jax.Array]

    @property
    def mean_return(self) -> jax.Array:
        """NaN where no episode ended."""
        return self.total_return / self.episodes

    @property
    def figures(self) -> dict[str, jax.Array]:
        """The first release's name for `metrics`."""
        return self.metrics


class Learner(abc.ABC):
    """Trains for `steps` steps of the environment, rounded up to whole updates.

    A subclass is made as `Subclass(env, steps, settings)`, if `unsupported_reason(env)` is None.

    Attributes:
        settings_type: the dataclass of its hyperparameters.
        takes_hosted: whether `env` may be a Gymnasium environment.
        takes_attacks: whether it aims the attacks among the shifts at its policy.
        pure: whether the methods can be traced. They cannot around a hosted task.
        lanes: how many rows `state.lanes` has, if `update` can run under `shard_map` with them
            split over devices; else 0. `axis_name` is then the name of that axis.
        read_only: large arrays that `update` reads, such as a data set. `train` passes them to the
            compiled program, so that neither it nor a checkpoint holds a copy.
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
        """Says what the learner needs and `env` lacks, as in "needs discrete actions"."""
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
        """Returns the state of a run that has not begun: a pytree of plain arrays."""

    @abc.abstractmethod
    def update(self, state: Any) -> tuple[Any, Progress]:
        """Takes `steps_per_update` steps of the environment, and learns from them."""

    @abc.abstractmethod
    def policy(self, state: Any) -> Policy:
        """Returns the policy learnt so far, without its exploration.

        A JAX function of one observation will do too, except under `jit`.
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
