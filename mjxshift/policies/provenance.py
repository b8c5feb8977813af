"""A policy from `train` records its task, the task's arguments, a fixed start and its transforms.

The transforms include those of a card. `run.policy`, its file and `load_policy` all carry the
record, but a copy made with `jax.tree.map` does not. `evaluate`, `compare`, `search` and `render`
use it as follows:

- If the task lacks the policy's transforms, they are added for this policy alone.
- If the task has other transforms, a warning names those to give. The same happens if one of the
  policy's transforms holds code, since a file has only a digest of that. Once you give them, the
  result can be compared with that of a plain policy.
- If the task is another one, you get a warning.
- You also get a warning if an argument that was set in training is left at its default, or if the
  start was fixed in training and is drawn at random here.

`rollout` adds nothing to your environment, and only warns of missing transforms.
"""

import copy
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from mjxshift.envs.identity import given_arguments
from mjxshift.envs.spec import TaskSpec
from mjxshift.envs.transform_texts import text_of
from mjxshift.json_values import meaning, to_json
from mjxshift.policies.policy import Policy
from mjxshift.tasks.originals.ids import PREFIX
from mjxshift.tasks.registry import entries
from mjxshift.wrappers.auto_reset import AutoReset
from mjxshift.wrappers.costs import Cost, costs_in
from mjxshift.wrappers.discretizer import ActionDiscretizer
from mjxshift.wrappers.filter import Filter, filters_in
from mjxshift.wrappers.observe_draws import ObserveDraws

_P = TypeVar("_P", bound=Policy)


@dataclasses.dataclass(frozen=True)
class Provenance:
    """All of it is empty for a policy that records nothing.

    Attributes:
        task, task_args, start: the task's name, its arguments, and what was fixed of every start.
        transforms: innermost first. One that no file can hold comes back from it as its text.
        caveats: what its import has warned of, which holds wherever it runs.
        task_class: the name of the class of a user's own task, whatever has made it.
    """

    task: str = ""
    task_args: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    start: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    transforms: tuple[Any, ...] = ()
    caveats: tuple[str, ...] = ()
    task_class: str = ""

    @property
    def texts(self) -> list[str]:
        return [one if isinstance(one, str) else text_of(one) for one in self.transforms]

    @property
    def without_costs(self) -> "Provenance":
        """A cost only measures, so the policy acts the same with any other, or with none."""
        return dataclasses.replace(self, transforms=_split(self.transforms)[1])


def provenance_of(policy: Any) -> Provenance:
    return getattr(policy, "_provenance", None) or Provenance()


def with_provenance(policy: _P, provenance: Provenance) -> _P:
    """It is no field, so that policies of one shape still share a compilation."""
    marked = copy.copy(policy)
    object.__setattr__(marked, "_provenance", provenance)
    return marked


def trained_on(policy: _P, spec: TaskSpec, start: Mapping[str, Any] | None) -> _P:
    """Returns a learner's policy with its provenance."""
    cards = [one for one in spec.recipe.transforms if isinstance(one, Filter)]
    transforms = [one for one in (*cards, *spec.transforms) if one is not AutoReset]
    arguments, fixed = to_json(given_arguments(spec)), to_json(start or {})
    needed = needed_transforms(policy, transforms)
    return with_provenance(
        policy, Provenance(spec.recipe.name, arguments, fixed, needed, (), _own_class(spec))
    )


def needed_transforms(policy: Policy, transforms: Sequence[Any]) -> tuple[Any, ...]:
    """A policy that holds the levels of its discretiser, the outermost, runs without that one."""
    return tuple(transforms if getattr(policy, "levels", None) is None else transforms[:-1])


def as_trained(spec: TaskSpec, provenance: Provenance) -> tuple[TaskSpec, str | None]:
    """Returns the task with the policy's transforms or, where that is unsafe, a warning.

    A task that has other transforms stays as it is: they may do the same under another name.
    It gets the policy's costs unless it has been given some.
    """
    (given, others), costs = _split(spec.transforms), _split(provenance.transforms)[0]
    if costs and (_split(spec.all_transforms)[0] or _is_lent_with_a_cost(spec)):
        costs = ()
    plain = spec.replace(transforms=others)
    completed, warning = _with_transforms(plain, provenance.without_costs)
    if completed is plain and not costs:
        return spec, warning
    return spec.replace(transforms=(*given, *costs, *completed.transforms)), warning


def _split(transforms: Sequence[Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
    """Returns the costs, and the rest."""
    costs = tuple(one for one in transforms if isinstance(one, Cost))
    return costs, tuple(one for one in transforms if not isinstance(one, Cost))


def _is_lent_with_a_cost(spec: TaskSpec) -> bool:
    if not spec.recipe.borrowed:
        return False
    with spec.bare_hosted() as env:
        return bool(costs_in(env) or costs_in(getattr(env.unwrapped, "pure", None)))


def _with_transforms(spec: TaskSpec, provenance: Provenance) -> tuple[TaskSpec, str | None]:
    if not provenance.transforms:
        return spec, None
    present = list(spec.all_transforms)
    if spec.recipe.borrowed:
        with spec.bare_hosted() as env:
            present[:0] = transforms_in(env)
    if not (warning := missing_transforms(provenance, present)):
        return spec, None
    given = [one for one in present if isinstance(one, Filter) or one in spec.transforms]
    # A policy that needs no discretiser may be given one, which then stays outermost.
    outer = spec.transforms[-1:] if given and isinstance(given[-1], ActionDiscretizer) else ()
    inner = given[: len(given) - len(outer)]
    missing = provenance.transforms[len(inner) :]
    is_prefix = list(map(text_of, inner)) == provenance.texts[: len(inner)]
    if not is_prefix or any(isinstance(one, str) for one in missing):
        return spec, warning
    kept = spec.transforms[: len(spec.transforms) - len(outer)]
    return spec.replace(transforms=(*kept, *missing, *outer)), None


def transforms_in(env: Any) -> list[Any]:
    """Returns those of a pure or a Gymnasium environment, innermost first."""
    pure = getattr(env.unwrapped, "pure", None)
    return [*filters_in(env), *([] if pure is None else filters_in(pure))][::-1]


def missing_transforms(provenance: Provenance, present: Sequence[Any]) -> str | None:
    """Returns a warning, unless the policy's transforms are all there, in their order."""
    # The first release noted the `repr` of a transform that holds code.
    remaining = ((text_of(one), to_json(one)) for one in present)
    if all(any(text in names for names in remaining) for text in provenance.texts):
        return None
    return (
        f"The policy was trained with the transforms [{', '.join(provenance.texts)}], and the "
        f"task here has [{', '.join(map(text_of, _chosen(present)))}]. Give `evaluate` the "
        "policy's as transforms=[...]; `compare` then takes that result."
    )


def _chosen(transforms: Sequence[Any]) -> list[Any]:
    return [one for one in transforms if isinstance(one, Filter | ObserveDraws)]


def doubts_about(
    spec: TaskSpec, provenance: Provenance, subject: str = "The policy was trained"
) -> list[str]:
    """Returns a warning for each way in which the task is not the policy's own, unasked."""
    own = [name for name in (provenance.task, provenance.task_class) if name]
    if own and not any(_same_task(one, name) for name in _names(spec) for one in own):
        return [f"{subject} on {provenance.task}, not on {spec.recipe.name}."]
    doubts, given = [], {*given_arguments(spec), "max_episode_steps"}
    if spec.recipe.borrowed:
        with spec.bare_hosted() as env:
            given |= set(env.spec.kwargs if env.spec else provenance.task_args)
    here = {name: to_json(getattr(spec.recipe.task, name, None)) for name in provenance.task_args}
    unset = {
        name: value
        for name, value in provenance.task_args.items()
        if name not in given and meaning(here[name]) != meaning(value)
    }
    if unset:
        doubts.append(
            f"{subject} with {_listed(unset)}, and the task here has the default. "
            "Give the value that you mean as an argument of the task (--task-arg)."
        )
    if provenance.start and not spec.recipe.sampler:
        doubts.append(
            f"{subject} from the start {_listed(provenance.start)}, which is drawn "
            "here. To fix it, evaluate on mjxshift.TaskSampler(task, [start])."
        )
    return doubts


def _own_class(spec: TaskSpec) -> str:
    return "" if spec.recipe.built_in or spec.recipe.hosted else type(spec.recipe.task).__name__


def _names(spec: TaskSpec) -> Iterator[str]:
    """Yields the quickest first: for the last, a factory has to make its environment."""
    recipe = spec.recipe
    yield from filter(None, (recipe.name, _own_class(spec)))
    if recipe.hosted and not recipe.built_in:
        with spec.bare_hosted() as env:
            name = env.spec.id if env.spec else type(env.unwrapped).__name__
        yield name


def _same_task(one: str, other: str) -> bool:
    """A task has aliases, and given as a class or an object it is named after its class."""
    table, one, other = entries(), one.removeprefix(PREFIX), other.removeprefix(PREFIX)
    if one in table and other in table:
        first, second = ((table[name].factory, table[name].kwargs) for name in (one, other))
        return first == second
    (stem, version), (other_stem, other_version) = _stem(one), _stem(other)
    return stem == other_stem and (version == other_version or not (version and other_version))


def _stem(name: str) -> tuple[str, str]:
    stem, _, version = re.split("[:/]", name)[-1].partition("-v")
    return stem.removesuffix("Env").casefold(), version


def _listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
