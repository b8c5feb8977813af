"""From a task, an algorithm and hyperparameters to a learner on its environment."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import gymnasium

from mjxshift.core.env import Env, Start, wrapper_chain
from mjxshift.devices import AUTO, HOST, device_to_keep, on_accelerator, on_device
from mjxshift.envs.resolve import TaskLike
from mjxshift.envs.shift_files import ShiftsLike
from mjxshift.envs.shifted import Use
from mjxshift.envs.spec import TaskSpec
from mjxshift.envs.step_costs import on_card_if_faster, trial_device
from mjxshift.errors import UsageError, located
from mjxshift.learning.algorithms.registry import (
    AlgoLike,
    built_in_bases,
    fitting_algorithm,
    is_built_in,
    name_of,
    named_algorithm,
)
from mjxshift.learning.hosted_collector import Copyable
from mjxshift.learning.learner import Learner
from mjxshift.learning.offline.dataset import check_origin
from mjxshift.learning.offline.learner import Offline
from mjxshift.learning.offline.sources import Source, open_source
from mjxshift.learning.online import Online
from mjxshift.learning.run_costs import card_seconds, host_seconds, is_predictable
from mjxshift.learning.scaling import scaled_defaults
from mjxshift.wrappers.black_box.native import BlackBoxEnv
from mjxshift.wrappers.filter import actor_inside
from mjxshift.wrappers.fixed_start import FixedStart
from shifts import NeedsActor, Stack, build_stack
from shifts.arguments import convert, read_arguments
from shifts.modes.attack import ChangingActor, awaits_weights
from shifts.spec import SpecLike

_UNAIMED = (
    "Training under an attack on the observation takes ppo, sac or a method built on them, a "
    "native task, and no transform with a memory. Train under observation noise instead."
)
_OFFLINE = "A data set (--dataset) is for the algorithms iql, td3_bc, rorl, atla_iql and bc."


class Built(NamedTuple):
    """The learner must run `on_device(device)`. `scaled` are the defaults unlike a CPU's."""

    learner: Learner
    env: Any
    device: str
    scaled: Mapping[str, int]


@dataclasses.dataclass(frozen=True)
class _Plan:
    """A learner that has yet to be made, with a CPU's defaults.

    Attributes:
        make_env: makes a native `env` again, for the default device of that moment.
        usual, given: the defaults with `steps`, and the names of what the user has set.
        fixed: the scaled defaults of a run that has begun.
    """

    kind: type[Learner]
    env: Any
    make_env: Callable[[], Any]
    steps: int
    settings: Any
    usual: dict[str, Any]
    given: Collection[str]
    fixed: Mapping[str, int] | None

    def scaled(self, has_card_physics: bool) -> Mapping[str, int]:
        if self.fixed is not None:
            names = {one.name for one in dataclasses.fields(self.settings)} - {*self.given}
            return {name: value for name, value in self.fixed.items() if name in names}
        arguments = self.kind, self.env, self.steps, self.settings, self.usual, self.given
        return scaled_defaults(*arguments) if has_card_physics else {}

    def faster_on_card(self, side_by_side: float) -> Any:
        """Returns the environment for the card, or None. The plan's own was made for the host."""
        if not is_predictable(self.env, self.settings):
            return self.make_env() if isinstance(self.env, Env) else None
        settings = dataclasses.replace(self.settings, **self.scaled(False))
        on_host = host_seconds(self.env, self.steps, settings) / side_by_side

        def gain(env: Any, physics_on_host: bool) -> float:
            settings = dataclasses.replace(self.settings, **self.scaled(not physics_on_host))
            return on_host - card_seconds(env, self.steps, settings, physics_on_host)

        if isinstance(self.env, Env):
            return on_card_if_faster(self.env, self.make_env, gain)
        return self.env if gain(self.env, True) > 0 else None

    def built(self, env: Any) -> Built:
        scaled = self.scaled(on_accelerator() and not is_simulated_on_host(env))
        make: Callable[..., Learner] = self.kind
        settings = dataclasses.replace(self.settings, **scaled) if scaled else self.settings
        return Built(make(env, self.steps, settings), env, device_to_keep(), scaled)


def learner(
    task_id: TaskLike,
    algo: AlgoLike = "ppo",
    shifts: ShiftsLike = (),
    steps: int | None = None,
    *,
    transforms: Iterable[Any] = (),
    start: Mapping[str, Any] | None = None,
    task_kwargs: Mapping[str, Any] | None = None,
    engine: str = "auto",
    **hyperparameters: Any,
) -> Learner:
    """Returns a training run as a pure function of a random key: `policy, progress = learn(key)`.

    The arguments are those of `train`, without those for the seed, the files, the watching and the
    device. The result is a `Learner` for JAX's default device. `jax.jit(jax.vmap(learn))(keys)`
    trains a seed for each key, and `progress.mean_return` then has the shape (seeds, updates), with
    NaN where no episode ended. `jax.tree.map(lambda leaf: leaf[0], policies)` picks the first
    policy.

    For a loop of your own, use the learner's `init`, `update`, `policy` and `num_updates`.
    """
    spec = TaskSpec.read(task_id, task_kwargs, shifts, transforms, engine)
    return build_learner(spec, start, algo, steps, hyperparameters).learner


def build_learner(
    spec: TaskSpec,
    start: Start,
    algo: AlgoLike,
    steps: Any,
    hyperparameters: Mapping[str, Any],
    side_by_side: float | None = None,
    scaled: Mapping[str, int] | None = None,
) -> Built:
    """Makes it for JAX's default device or, with `side_by_side`, for the faster one.

    Args:
        side_by_side: how many such runs the host would make at once, for each on an accelerator.
        scaled: the defaults to take in place of those of the device.
    """
    device = AUTO if side_by_side is None else trial_device(spec.engine)
    with on_device(device):
        plan = _planned(spec, start, algo, steps, hyperparameters, scaled)
    if device == HOST and (env := plan.faster_on_card(side_by_side or 1)) is not None:
        return plan.built(env)
    with on_device(device):
        return plan.built(plan.env)


def is_simulated_on_host(env: Any) -> bool:
    return isinstance(env, gymnasium.Env) or env.physics_on_host


def _planned(
    spec: TaskSpec,
    start: Start,
    algo: AlgoLike,
    steps: Any,
    hyperparameters: Mapping[str, Any],
    scaled: Mapping[str, int] | None,
) -> _Plan:
    given = dict(hyperparameters)
    dataset = given.pop("dataset", None)
    kind = named_algorithm(algo, dataset is not None)
    if kind is not None and issubclass(kind, Offline):
        given["dataset"] = _source_for(kind, spec, start, dataset)
    elif dataset is not None:
        if kind and "dataset" not in {one.name for one in dataclasses.fields(kind.settings_type)}:
            raise UsageError(f"{name_of(kind)} learns in the simulator. {_OFFLINE}")
        given["dataset"] = dataset
    spec.warn_of_unused_shifts()
    if start:
        spec = spec.replace(transforms=(FixedStart(start), *spec.transforms))
    # Every learner's default fills a vector. A faulty number is the learner's to refuse.
    lanes = None
    with contextlib.suppress(UsageError):
        lanes = convert("num_envs", given.get("num_envs"), int | None)
    # A user's own learner may reset with any numbers.
    use = Use(lanes, known_numbers=kind is None or is_built_in(kind))
    try:
        make_env = _maker(spec, use)
        env = make_env()
    except NeedsActor:
        raise UsageError(_UNAIMED) from None
    kind = fitting_algorithm(kind, env)
    usual = _defaults(kind, env)
    steps, settings = _steps_and_settings(kind, usual, steps, given)
    if isinstance(env, gymnasium.Env):
        if issubclass(kind, Online):
            env = Copyable(env, lambda: spec.hosted(warn=lambda _: None))
    elif awaits_weights(env.shifts) and not kind.takes_attacks:
        raise UsageError(_UNAIMED)
    if added := kind.own_shifts(env, settings):
        with located(name_of(kind)):
            make_env = functools.partial(spec.native, _with_more_shifts(spec, env, added), use=use)
            env = make_env()
    return _Plan(kind, env, make_env, steps, settings, usual, given.keys(), scaled)


def _source_for(kind: type[Learner], spec: TaskSpec, start: Start, dataset: Any) -> Source:
    if spec.shifts or start:
        raise UsageError(
            f"{name_of(kind)} learns from its data set alone, so 'shifts' and 'start' cannot act. "
            "Record the data under the shifts, with `mjxshift collect --shifts`."
        )
    if (dataset := spec.card.dataset if dataset is None else dataset) is None:
        raise UsageError(
            f"{name_of(kind)} learns from a data set. Give its folder or Minari id as 'dataset' "
            "(--dataset); `mjxshift collect` records one."
        )
    source = open_source(dataset)
    check_origin(source, spec)
    return source


def _maker(spec: TaskSpec, use: Use) -> Callable[[], Any]:
    if spec.recipe.hosted:
        return spec.hosted
    transforms = spec.all_transforms
    actor = ChangingActor(lambda policy: actor_inside(policy.actor, transforms))
    stack = spec.stack(actor_inside(actor, transforms) and actor)
    return functools.partial(spec.native, stack, use=use)


def _with_more_shifts(spec: TaskSpec, env: Any, shifts: Sequence[SpecLike]) -> Stack:
    if spec.recipe.hosted:
        raise UsageError("It adds shifts of its own, which needs a native task.")
    layers = []
    for number, shift in enumerate(shifts, 1):
        # Apart from the user's and from each other: in `info`, in their draws and in a message.
        (layer,) = build_stack([shift], spec.info().context()).layers
        label = f"learner/{layer.label}" + (f"#{number}" if number > 1 else "")
        layers.append(layer.replace(label=label, salt=(layer.salt + number) % 2**31))
    return Stack((*env.shifts.layers, *layers))


def _steps_and_settings(
    kind: type[Learner], usual: Mapping[str, Any], steps: Any, hyperparameters: Mapping[str, Any]
) -> tuple[int, Any]:
    defaults = dict(usual)
    default_steps = defaults.pop("steps", None)
    if steps is None and default_steps is None:
        raise UsageError(f"{name_of(kind)} has no default number of steps. Give 'steps'.")
    with located(name_of(kind)):
        steps = convert("steps", default_steps if steps is None else steps, int)
        given = read_arguments(kind.settings_type, hyperparameters, "hyperparameter")
    if steps < 1:
        raise UsageError(f"'steps' must be at least 1, not {steps}.")
    return steps, kind.settings_type(**defaults | given)


def _defaults(kind: type[Learner], env: Any) -> dict[str, Any]:
    """A method has what the task states for its base, except where it departs from that base."""
    own = kind.defaults(env)
    if isinstance(env, gymnasium.Env):
        return dict(own)
    boxes = (layer for layer in wrapper_chain(env) if isinstance(layer, BlackBoxEnv))
    primitive = next((type(box.generator).__name__ for box in boxes), None)
    defaults = dict(own)
    for algo, base in built_in_bases(kind).items():
        stated = dict(env.task.training_defaults(algo, primitive))
        steps = {"steps": stated.pop("steps")} if "steps" in stated else {}
        with located(f"{type(env.task).__name__}.training_defaults"):
            stated = steps | read_arguments(base.settings_type, stated, "hyperparameter")
        usual = base.defaults(env) if stated else {}
        defaults |= {name: v for name, v in stated.items() if own.get(name) == usual.get(name)}
    return defaults
