"""The memory of a recurrent PyTorch module is found in one of three ways.

- If the module changes buffers or tensor attributes and has a method `reset` or `reset_memory`,
  those tensors are the memory. An episode begins with what that method leaves in them.
- If it changes the buffers `hidden_state` and `cell_state`, as the exports of legged_gym, rsl_rl
  and Isaac Lab do, those are the memory. They begin as zeros, also in a traced or exported file,
  which has lost its methods.
- If it has `forward(obs, state) -> (action, state)`, or two states such as `h` and `c`, that state
  is the memory and begins as zeros. Its shape comes from a call with `None`, from the recurrent
  layer's weights or from the export.
"""

import collections
import copy
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from mjxshift.fingerprints import fingerprint
from mjxshift.policies.torch_modules import HiddenStateError

Place = tuple[torch.nn.Module, str]

# The exporters of legged_gym, rsl_rl and Isaac Lab zero these. A file may have lost that method.
_ZEROED = ("hidden_state", "cell_state")
_MACHINERY = frozenset(vars(torch.nn.Module()))


class Attributes:
    """The attributes of a module and of its submodules, as they are now."""

    def __init__(self, module: torch.nn.Module) -> None:
        self._module, self._values = module, _attributes(module)
        every = tree_leaves(list(self._values.values()))
        self._copies = [(one, one.detach().clone()) for one in every if _is_dense(one)]
        self._contents = [
            (value, copy.copy(value))
            for value in self._values.values()
            if type(value) in (list, dict, collections.deque)
        ]

    def restore(self) -> None:
        now = _attributes(self._module)
        for place in now.keys() - self._values.keys():
            delattr(*place)
        for place, value in self._values.items():
            if place not in now or now[place] is not value:
                setattr(*place, value)
        for container, content in self._contents:
            container.clear()
            (container.update if type(container) is dict else container.extend)(content)
        for tensor, value in self._copies:
            if not _equal(tensor, value):
                tensor.data.copy_(value)


class ModuleMemory:
    """The tensors that a call changes, and that the start of an episode puts back.

    `play` makes a few calls. `original` puts the module back as its owner gave it.
    """

    def __init__(
        self, module: torch.nn.Module, original: Attributes, play: Callable[[], Any]
    ) -> None:
        self._module, self._original = module, original
        original.restore()
        before = _tensors(module)
        play()
        self._changed = [p for p, value in _tensors(module).items() if _differs(value, before, p)]
        self.begin()
        first = _tensors(module)
        play()
        self._reset()
        again = _tensors(module)
        self._places = [p for p in self._changed if p in again and not _differs(again[p], first, p)]
        self._places = self._places if self._can_reset else []
        for owner, name in self._changed:
            if (owner, name) not in self._places and name in dict(
                owner.named_buffers(recurse=False)
            ):
                raise HiddenStateError(
                    f"The module changes its buffer {name!r} at each call, and no method "
                    "`reset` or `reset_memory` says how an episode begins."
                )
        self.initial = [first[place] for place in self._places]
        self.begin()

    def begin(self) -> None:
        """Makes the module ready for an episode."""
        self._original.restore()
        self._reset()

    def get(self) -> list[Any]:
        return [getattr(*place) for place in self._places]

    def set(self, values: list[Any]) -> None:
        for place, value in zip(self._places, values, strict=True):
            setattr(*place, value)

    @property
    def _can_reset(self) -> bool:
        return self._method is not None or any(name in _ZEROED for _, name in self._changed)

    @property
    def _method(self) -> Any:
        return getattr(self._module, "reset_memory", None) or getattr(self._module, "reset", None)

    def _reset(self) -> None:
        for owner, name in self._changed:
            if name in _ZEROED and _is_dense(value := getattr(owner, name, None)):
                setattr(owner, name, torch.zeros_like(value))
        # On a module that remembers nothing, `reset` may mean anything.
        if self._changed and self._method is not None:
            self._method()


def state_digest(module: torch.nn.Module) -> str:
    """A fingerprint has only the tensors of a TorchScript module, so its other values are added."""
    scripted = [
        v for (m, _), v in _attributes(module).items() if _is_script(m) and not _is_dense(v)
    ]
    return fingerprint((module, scripted)).digest


def _attributes(module: torch.nn.Module) -> dict[Place, Any]:
    found: dict[Place, Any] = {}
    for owner in module.modules():
        if _is_script(owner):
            own = dict(torch._C._jit_debug_module_iterators(owner._c)["named_attributes"])
        else:
            own = vars(owner) | owner._buffers | owner._parameters
        found |= {
            (owner, name): value
            for name, value in own.items()
            if name not in _MACHINERY and not isinstance(value, torch._C.ScriptModule)
        }
    return found


def _tensors(module: torch.nn.Module) -> dict[Place, Any]:
    """Returns copies of the attributes that are tensors, or tuples or lists of them."""
    return {
        place: tree_map(torch.clone, value)
        for place, value in _attributes(module).items()
        if (leaves := tree_leaves(value)) and all(map(_is_dense, leaves))
    }


def _differs(value: Any, others: dict[Place, Any], place: Place) -> bool:
    mine, theirs = tree_leaves(value), tree_leaves(others.get(place, ()))
    return len(mine) != len(theirs) or not all(map(_equal, mine, theirs))


def _equal(one: torch.Tensor, other: torch.Tensor) -> bool:
    is_alike = (one.shape, one.dtype) == (other.shape, other.dtype)
    return is_alike and (one.equal(other) or one.allclose(other, 0, 0, equal_nan=True))


def _is_dense(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided


def _is_script(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.jit.ScriptModule)
