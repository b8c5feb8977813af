"""Digests of Python code and of traced programs, equal in every process that runs the same."""

import dataclasses
import dis
import functools
import hashlib
import inspect
import os
import sys
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gymnasium
import jax
import numpy as np

from mjxshift.devices import AUTO, HOST, has_host, on_accelerator, on_device
from mjxshift.references import is_instance

OWN_PACKAGES = ("mjxshift", "mjxshift_errors", "primitives", "shifts")
# What these define counts by its name alone, so that upgrading one keeps a user's digests.
_FOUNDATIONS = frozenset(
    {*OWN_PACKAGES, *sys.stdlib_module_names, "flax", "gymnasium", "jax", "jaxlib", "mujoco"}
    | {"numpy", "sb3_contrib", "scipy", "stable_baselines3", "torch"}
)
_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(Ellipsis))
_SLOTS = (types.MemberDescriptorType, types.GetSetDescriptorType)


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """The digest of an object, and what it rests on.

    Attributes:
        own_code: whether any code was met that is not that of mjxshift or its foundations.
        hidden: the types of the objects whose content cannot be read, and so is not in the digest.
    """

    digest: str
    own_code: bool
    hidden: tuple[str, ...]


def digest_of(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        content = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(content).to_bytes(8))
        digest.update(content)
    return digest.hexdigest()[:16]


def program_digest(function: Callable[..., Any], *arguments: Any) -> str | None:
    """Digests what a JAX function computes, with its constants; None if it calls Python back."""
    # The same code is lowered otherwise for an accelerator, and a run may move between the two.
    with on_device(HOST if on_accelerator() and has_host() else AUTO):
        text = jax.jit(function).lower(*arguments).as_text()
    return None if "callback" in text else digest_of(text)


def fingerprint(value: Any) -> Fingerprint:
    """Digests `value` and all that it reaches: attributes, closures, and the globals of its code.

    Comments, docstrings, line numbers and addresses play no part; the version of Python does.
    """
    walk = _Walk()
    try:
        digest = walk.digest(value)
    except RecursionError:
        return Fingerprint("", True, (type(value).__name__,))
    return Fingerprint(digest, walk.own_code, tuple(sorted(walk.hidden)))


class _Walk:
    def __init__(self) -> None:
        self.own_code, self.hidden = False, set[str]()
        # Each object is kept beside its digest, so that no other can take over its id.
        self._seen: dict[int, tuple[Any, str]] = {}

    def digest(self, value: Any) -> str:
        if type(value) in _PLAIN:
            return digest_of(type(value).__name__, value if type(value) is bytes else repr(value))
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "a circle"
            parts = [self.digest(part) for part in self._parts(value)]
            self._seen[id(value)] = value, digest_of(*parts)
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) is dict or isinstance(value, types.MappingProxyType):
            return ["mapping", *value.items()]
        if isinstance(value, set | frozenset):
            return sorted(map(self.digest, value))
        if isinstance(value, types.ModuleType):
            return [value.__name__]
        if isinstance(value, types.CodeType):
            return _instructions(value)
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, types.FunctionType):
            return self._function(value)
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, types.MethodType):
            return [value.__func__, value.__self__]
        return _numbers(value) or self._instance(value)

    def _class(self, kind: type) -> list[Any]:
        if named := self._by_name(kind):
            return named
        members = {
            name: member
            for name, member in vars(kind).items()
            if _is_written(name, member) and not isinstance(member, _SLOTS)
        }
        return [kind.__name__, kind.__bases__, *sorted(members.items(), key=lambda item: item[0])]

    def _function(self, function: types.FunctionType) -> list[Any]:
        cells = [cell.cell_contents for cell in function.__closure__ or () if _is_filled(cell)]
        if named := self._by_name(function):
            return [*named, [cell for cell in cells if not isinstance(cell, type)]]
        names = sorted(set(names_in(function.__code__)))
        reached = {
            n: function.__globals__[n] for n in names if n in function.__globals__ and n[:2] != "__"
        }
        # `import helpers` inside the function, and then `helpers.reward`, leaves only the names.
        modules = [*reached.values(), *cells, *map(sys.modules.get, names)]
        attributes = []
        for module in modules:
            if isinstance(module, types.ModuleType) and _is_editable(module):
                found = [(name, vars(module)[name]) for name in names if name in vars(module)]
                attributes += found
                modules += [part for _, part in found if not any(part is m for m in modules)]
        code = function.__code__
        return [code, function.__defaults__, function.__kwdefaults__, cells, reached, attributes]

    def _by_name(self, defined: Any) -> list[str]:
        """Returns what stands for a library's function or class, and nothing for a user's."""
        module = defined.__module__
        if isinstance(defined, types.FunctionType):
            # A decorator gives its function the `__module__` of the one that it wraps.
            module = defined.__globals__.get("__name__", module)
        package = str(module).partition(".")[0]
        if is_foundation(package):
            return [package, defined.__name__]
        self.own_code = True
        file = _installed_file(sys.modules.get(module))
        return [] if file is None else [package, defined.__qualname__, _file_digest(file)]

    def _instance(self, value: Any) -> list[Any]:
        if isinstance(value, gymnasium.Space):
            return [repr(value), getattr(value, "low", None), getattr(value, "high", None)]
        if is_instance(value, "stable_baselines3.common.base_class:BaseAlgorithm"):
            return [type(value), value.policy]
        if is_instance(value, "torch.jit:ScriptModule"):
            return [dict(value.state_dict()), [getattr(m, "code", "") for m in value.modules()]]
        if is_instance(value, "torch.nn:Module"):
            return _torch_module(value)
        # Such as `jax.jit` and `functools.cache`, which pickle as a name.
        if is_foundation(type(value).__module__) and "__wrapped__" in getattr(
            value, "__dict__", ()
        ):
            return [value.__wrapped__]
        try:
            reduced = value.__reduce_ex__(4)
        except Exception:
            if type(value).__name__ not in ("lock", "RLock", "TextIOWrapper"):
                self.hidden.add(type(value).__name__)
            return [type(value).__name__]
        if isinstance(reduced, str):
            return [reduced]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _is_written(name: str, member: Any) -> bool:
    """Whether the author of a class wrote the member, and not Python or `dataclass`."""
    if not name.startswith("__"):
        return not name.startswith("_abc_")
    # From Python 3.14 on, this function holds a class's annotations, and reaches its line number.
    if name == "__annotate_func__":
        return False
    code = getattr(inspect.unwrap(member), "__code__", None) if callable(member) else None
    return code is not None and not code.co_qualname.startswith("__create_fn__")


def _instructions(code: types.CodeType) -> list[Any]:
    """Each comes with its constant and not that one's number, which a docstring shifts."""
    steps = [
        (step.opname, code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval)
        for step in dis.get_instructions(code)
    ]
    return [
        code.co_varnames,
        code.co_exceptiontable,
        repr([name for name, _ in steps]),
        *(value for _, value in steps),
    ]


def names_in(code: types.CodeType) -> Iterator[str]:
    """Yields the names of the globals and attributes that it uses, also in inner functions."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_in(constant)


def _is_filled(cell: types.CellType) -> bool:
    return cell != types.CellType()


def _numbers(value: Any) -> list[Any]:
    if is_instance(value, "torch:Tensor"):
        value = value.detach().cpu().double().numpy()
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    if not isinstance(value, np.ndarray | np.generic | jax.Array) or value.dtype == object:
        return []
    return [str(value.dtype), value.shape, np.asarray(value).tobytes()]


def _torch_module(module: Any) -> list[Any]:
    """Leaves out its mode, and what a library's module keeps from its last call."""
    is_own = not is_foundation(type(module).__module__)
    machinery = vars(sys.modules["torch.nn"].Module())
    settings = {
        name: value
        for name, value in vars(module).items()
        if name not in machinery and (is_own or type(value) in (*_PLAIN, tuple))
    }
    hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
    parts = (module._parameters, module._buffers, module._modules)
    return [type(module), settings, hooks, *map(dict, parts)]


def is_foundation(module: str) -> bool:
    return module.partition(".")[0] in _FOUNDATIONS


def _installed_file(module: types.ModuleType | None) -> str | None:
    file = getattr(module, "__file__", None) or ""
    is_installed = {"site-packages", "dist-packages"}.intersection(Path(file).parts)
    return file if is_installed and os.path.isfile(file) else None


def _is_editable(module: types.ModuleType) -> bool:
    name = vars(module).get("__name__", "")
    return not is_foundation(name) and _installed_file(module) is None


@functools.cache
def _file_digest(path: str) -> str:
    return digest_of(Path(path).read_bytes())
