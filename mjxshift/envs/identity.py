"""Tells whether two runs met the same task, whatever it was called in each."""

import dataclasses
import functools
import importlib.metadata
import inspect
import platform
import sys
import types
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import mujoco
import numpy as np

from mjxshift.core.env import wrapper_chain
from mjxshift.core.task import Task
from mjxshift.envs.resolve import VIEW_ARGUMENTS
from mjxshift.envs.spec import TaskSpec
from mjxshift.envs.transform_texts import text_of
from mjxshift.fingerprints import (
    OWN_PACKAGES,
    digest_of,
    fingerprint,
    is_foundation,
    program_digest,
)
from mjxshift.json_values import canonical, meaning
from shifts.draws import KEY_SHAPE
from shifts.registry import find_mode
from shifts.spec import SpecLike, as_spec

Digests = dict[str, str]
"""A digest of each of these parts that a task has:

- `settings`: its arguments, wherever they were given, and `sampler`: its starts;
- `card`: the observation that a card asks for, in a training run;
- `model`: the compiled MuJoCo model;
- `code`: what a user wrote of it, and `program`: what that computes, traced by `libraries`;
- `additions`: the transforms around it, and the code of a user's own modes;
- `learner`: in a training run, a user's own learner or network;
- `attributes`: what a Gymnasium environment holds, which using it may change too.

`hidden` is no digest: it names the objects in the code whose content cannot be read.
"""

WORDS = {
    "settings": "task arguments",
    "sampler": "sampler",
    "card": "observation of the card",
    "model": "MuJoCo model",
    "code": "task code",
    "additions": "transforms or code of a shift",
    "attributes": "attributes of the environment",
    "learner": "code of the learner or of its network",
}
CODE_PARTS = ("code", "additions", "attributes", "learner")
"""These can differ although the task is the same, as when its code counts its own calls."""

_NO_SETTINGS = ("render_mode", *VIEW_ARGUMENTS)
_DATA = (int, float, str, dict, list, tuple, set, frozenset, np.ndarray, np.generic, Path)
_CODE = (types.FunctionType, types.SimpleNamespace, functools.partial)


def task_digests(specs: Sequence[TaskSpec], shifts: Iterable[SpecLike]) -> Digests:
    """`specs` are all the tasks of a run, and `shifts` all its shifts."""
    each = [_hosted(spec) if spec.recipe.hosted else _native(spec) for spec in specs]
    kinds = sorted({(shift.target, shift.mode) for shift in map(as_spec, shifts)})
    modes = [fingerprint(find_mode(*kind)) for kind in kinds]
    added = [mode.digest for mode in modes if mode.own_code]
    added += [transforms_digest(spec.transforms) for spec in specs if spec.transforms]
    each.append({"additions": digest_of(*added)} if added else {})
    if sampler := specs[0].recipe.sampler:
        drawings = fingerprint(sampler.starts.drawings)
        each.append({"sampler": sampler.digest()})
        each.append({"code": drawings.digest} if drawings.own_code else {})
    found: dict[str, list[str]] = {}
    for digests in each:
        for part, digest in digests.items():
            found.setdefault(part, []).append(digest)
    hidden = sorted(set(found.pop("hidden", ())))
    merged = {part: digest_of(*digests) for part, digests in sorted(found.items())}
    return merged | ({"hidden": ", ".join(hidden)} if hidden else {})


def differing_parts(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    """Returns keys of `WORDS`. An older run has no digests, and differs from none."""
    if not (one and other):
        return []
    differing = {part for part in {*one, *other} if one.get(part) != other.get(part)}
    # The trace shows what the code does not, such as a file that it reads. But other libraries
    # trace the same code to another program.
    if "program" in differing and "libraries" not in differing:
        differing.add("code")
    return [part for part in WORDS if part in differing]


def transforms_digest(transforms: Iterable[Any]) -> str:
    return digest_of(*map(text_of, transforms))


def changed_fields(task: Any) -> dict[str, Any]:
    """Returns the arguments with which a native task was made, and none for anything else."""
    fields = dataclasses.fields(task) if isinstance(task, Task) else ()
    given = [(field, getattr(task, field.name)) for field in fields if field.init]
    return {f.name: value for f, value in given if canonical(value) != canonical(f.default)}


def given_arguments(spec: TaskSpec) -> dict[str, Any]:
    """Returns the task's arguments from its card, its sampler, its object and the call."""
    sampler = spec.recipe.sampler
    given = changed_fields(spec.card.env_id) | (sampler.task_kwargs if sampler else {})
    given |= {**spec.card.env_kwargs, **spec.arguments}
    left_out = _NO_SETTINGS if spec.recipe.hosted else spec.view
    return {name: value for name, value in given.items() if name not in left_out}


def _native(spec: TaskSpec) -> Digests:
    task, info = spec.recipe.native_task, spec.info()
    settings = changed_fields(task)
    if spec.recipe.transforms:
        # A movement primitive takes arguments of its own.
        fields = {field.name for field in dataclasses.fields(task)}
        settings |= {k: v for k, v in given_arguments(spec).items() if k not in fields}
    # Where a model's file lies does not matter; what it holds is in the model's digest.
    settings.pop("xml_file", None)
    digests = {"settings": meaning(settings)}
    if info.mj_model is not None:
        digests["model"] = _model_digest(info.mj_model)
    values = [getattr(task, field.name) for field in dataclasses.fields(task)]
    code = fingerprint([type(task), values, _own_transforms(spec)])
    if not code.own_code:
        return digests
    program = program_digest(info.trace_task, info.nominal.data, KEY_SHAPE)
    if program is None:
        return digests | {"code": code.digest} | _hidden(code.hidden)
    numbers = fingerprint([task.constants(), task.variables(), info.action_space]).digest
    return digests | {"code": code.digest, "program": program + numbers, "libraries": _libraries()}


def _hosted(spec: TaskSpec) -> Digests:
    digests, recipe = {"settings": meaning(given_arguments(spec))}, spec.recipe
    if recipe.built_in:
        return digests
    with spec.bare_hosted() as env:
        layers, inner = wrapper_chain(env), env.unwrapped
        if env.spec is not None:
            kwargs = {k: v for k, v in env.spec.kwargs.items() if k not in _NO_SETTINGS}
            digests["settings"] += meaning([env.spec.id, kwargs, env.spec.max_episode_steps])
        wrappers = [layer for layer in layers[:-1] if not _only_checks(layer)]
        made_with = [(type(layer), getattr(layer, "_saved_kwargs", None)) for layer in wrappers]
        code = fingerprint([type(inner), made_with, _own_transforms(spec)])
        attributes = [_attributes(layer, recipe.borrowed) for layer in (*wrappers, inner)]
        if isinstance(model := vars(inner).get("model"), mujoco.MjModel):
            if recipe.borrowed:
                # A task may move its goal in the model, and this one may have been used.
                attributes.append({"model": _model_digest(model)})
            else:
                digests["model"] = _model_digest(model)
        held = fingerprint(attributes)
        digests |= {"code": code.digest, "attributes": held.digest}
        return digests | _hidden(sorted({*code.hidden, *held.hidden}))


def _only_checks(wrapper: gymnasium.Wrapper) -> bool:
    checkers = gymnasium.wrappers.PassiveEnvChecker, gymnasium.wrappers.OrderEnforcing
    return type(wrapper) in checkers


def _attributes(env: gymnasium.Env, may_be_used: bool) -> dict[str, Any]:
    """Returns the data and the code that it holds, but no generator, simulator or viewer."""
    arguments = set(inspect.signature(type(env).__init__).parameters)
    is_library = is_foundation(type(env).__module__)
    kept = {}
    for name, value in vars(env).items():
        is_own = not is_foundation(type(value).__module__)
        if name.lstrip("_") in (*_NO_SETTINGS, "env", "saved_kwargs", "ezpickle_kwargs"):
            continue
        if name.lstrip("_") in arguments:
            counts = is_own or isinstance(value, _DATA + _CODE)
        elif is_library and isinstance(env, gymnasium.Wrapper):
            # What else it holds is such as the time at which it was made.
            counts = False
        elif may_be_used:
            # Counters, arrays and lists are mostly the last episode's.
            counts = type(value) in (float, dict, *_CODE) or (
                is_own and dataclasses.is_dataclass(value)
            )
        else:
            counts = isinstance(value, _DATA + _CODE) or (is_own and not is_library)
        if counts:
            kept[name] = value
    return kept


def _own_transforms(spec: TaskSpec) -> list[Any]:
    """Those that a user's factory put around its task: not a card's, nor a sampler's."""
    recipe = spec.recipe
    own = recipe.transforms[bool(recipe.sampler) : len(recipe.transforms) - len(spec.card.filters)]
    return [] if recipe.built_in else list(own)


def _hidden(kinds: Sequence[str]) -> Digests:
    return {"hidden": ", ".join(kinds)} if kinds else {}


def _model_digest(model: mujoco.MjModel) -> str:
    """It is the same on every machine: paths play no part, nor the last bits of a number."""
    parts: list[str | bytes] = []
    for owner in (model, model.opt):
        for name in dir(owner):
            if name.startswith(("_", "bvh_", "oct_")) or "path" in name or name in _LAYOUT:
                continue
            value = getattr(owner, name)
            if isinstance(value, np.ndarray | int | float):
                array = np.asarray(value)
                if array.dtype == np.float64:
                    # Adding 0 turns -0 into 0.
                    array = array.round(12).astype(np.float32) + np.float32(0)
                parts += [name, array.tobytes()]
    return digest_of(*parts, model.names)


_LAYOUT = ("nbuffer", "signature", "nbvh", "nbvhstatic", "nbvhdynamic")


@functools.cache
def _libraries() -> str:
    """mjxshift's version can stay while its code changes, so the code itself counts."""
    folders = [Path(sys.modules["mjxshift"].__path__[0]).parent / name for name in OWN_PACKAGES]
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))]
    versions = map(importlib.metadata.version, ("jax", "mujoco"))
    return digest_of(platform.machine(), *versions, *sources)
