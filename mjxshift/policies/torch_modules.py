"""Whether it is converted or not, a PyTorch module runs in evaluation mode.

Afterwards each submodule has its former mode and buffers. The same goes for modules that a callable
or an object with `predict` holds as attributes, in a closure or as global variables, and for the
`actor` of an attack.

You get a warning if a module's actions would still depend on the rest of the batch. That is the
case if it was traced in training mode, has a BatchNorm without running statistics, or updates a
buffer in evaluation mode.
"""

import collections
import contextlib
import gc
import itertools
import sys
import types
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax

from mjxshift.errors import UsageError
from mjxshift.fingerprints import names_in

TORCH_MODULE = "torch.nn:Module"
GIVE_A_MODULE = (
    "The policy holds PyTorch code, but is no module. Give a torch.nn.Module whose `forward` "
    "returns the action, such as torch.nn.Sequential(normalizer, actor)."
)

# A policy's networks lie a few references away; its replay buffer need not be searched.
_MAX_OBJECTS = 5000
_MAX_PER_OBJECT = 200
# Where the flag `training` is among the arguments of these TorchScript operators.
_TRAINING_ARGUMENT = {
    "aten::batch_norm": 5,
    "aten::dropout": 2,
    "aten::dropout_": 2,
    "aten::feature_dropout": 2,
    "aten::alpha_dropout": 2,
}


class HiddenStateError(UsageError):
    """A module remembers something that cannot be made the memory of an episode."""


class TorchModules:
    """The modules that a callable holds, as attributes, in a closure or as global variables.

    They are not copied: a trained one often cannot be, and its owner may go on training it.
    With `keeps_state` their buffers may be an agent's memory, and are left to it.
    """

    def __init__(self, holder: Any = None, keeps_state: bool = False) -> None:
        self._roots = _modules_in(holder) if sys.modules.get("torch") else []
        every = (module for root in self._roots for module in root.modules())
        self._modules = list({id(module): module for module in every}.values())
        self._keeps_state, self._evaluating = keeps_state, False

    def evaluating(self) -> contextlib.AbstractContextManager[Any]:
        """Within it they are in evaluation mode. Entering it again costs nothing."""
        if self._evaluating or not self._modules:
            return contextlib.nullcontext()
        return self._switched()

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """`evaluating`, with a warning if the call within shows that they still train."""
        with self.evaluating():
            before = self._buffers()
            yield
            updated = [one.name for one in before if one.value.is_floating_point() and one.changed]
        if any(map(_has_training_built_in, self._roots)):
            problem = "was traced in training mode. Call its eval() before you trace it."
        elif any(map(_uses_batch_statistics, self._modules)):
            problem = "has a BatchNorm without running statistics. Train it with them."
        elif updated:
            problem = f"updates {updated[0]!r} in evaluation mode too. Do so only if self.training."
        else:
            return
        warnings.warn(
            f"The policy's actions depend on the other episodes in a batch: its module {problem}",
            stacklevel=3,
        )

    @contextlib.contextmanager
    def _switched(self) -> Iterator[None]:
        # A frozen TorchScript module has no mode.
        modes = [(one, one.training) for one in self._modules if hasattr(one, "training")]
        buffers, self._evaluating = self._buffers(), True
        try:
            if any(mode for _, mode in modes):
                for root in self._roots:
                    # Nor can one from `torch.export` change its mode.
                    with contextlib.suppress(NotImplementedError):
                        root.eval()
            yield
        finally:
            self._evaluating = False
            # A module's own `train` may do more than set the flag, and it reaches the children.
            for module, mode in modes:
                if module.training != mode:
                    module.train(mode)
            for module, mode in modes:
                if module.training != mode:
                    module.training = mode
            for buffer in buffers:
                buffer.restore()

    def _buffers(self) -> list["_Buffer"]:
        return [
            _Buffer(module, name, tensor)
            for module in ([] if self._keeps_state else self._modules)
            for name, tensor in module.named_buffers(recurse=False)
            if _is_plain(tensor)
        ]


class _Buffer:
    def __init__(self, module: Any, name: str, tensor: Any) -> None:
        self.module, self.name, self.tensor, self.value = module, name, tensor, tensor.clone()

    @property
    def changed(self) -> bool:
        return not getattr(self.module, self.name).equal(self.value)

    def restore(self) -> None:
        if getattr(self.module, self.name) is not self.tensor:
            setattr(self.module, self.name, self.tensor)
        if self.changed:
            self.tensor.data.copy_(self.value)


def through_torch(module: Any) -> Callable[..., Any]:
    """Returns the module as a function of NumPy arrays."""
    import torch

    def forward(*arrays: Any) -> Any:
        weight = next(module.parameters(), None)
        with torch.no_grad():
            tensors = jax.tree.map(lambda part: like(weight, torch.as_tensor(part)), arrays)
            return jax.tree.map(as_numpy, module(*tensors))

    return forward


def calls_torch(holder: Any) -> bool:
    return bool(sys.modules.get("torch") and _modules_in(holder))


def cause_of(error: BaseException) -> str:
    """Returns an error's text, without the tracebacks that TorchScript puts before it."""
    text = str(error).strip()
    return text.rpartition("\n")[2] if "Traceback of TorchScript" in text else text


def float_types(module: Any) -> set[Any]:
    return {weight.dtype for weight in module.parameters() if weight.is_floating_point()}


def like(weight: Any, tensor: Any) -> Any:
    """Brings `tensor` to the weight's device and, if both hold fractions, to its precision."""
    if weight is None:
        return tensor
    both = weight.is_floating_point() and tensor.is_floating_point()
    return tensor.to(weight.device, weight.dtype if both else tensor.dtype)


def as_numpy(tensor: Any) -> Any:
    # NumPy has no bfloat16.
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_narrow else tensor).numpy(force=True)


def _is_plain(tensor: Any) -> bool:
    """A lazy module's buffer has no values yet, and a sparse one cannot be compared."""
    torch = sys.modules["torch"]
    return type(tensor) is torch.Tensor and tensor.layout == torch.strided


def _uses_batch_statistics(module: Any) -> bool:
    name = getattr(module, "original_name", type(module).__name__)
    return "BatchNorm" in name and not getattr(module, "track_running_stats", True)


def _has_training_built_in(module: Any) -> bool:
    """Tracing keeps the mode as a constant, where scripting keeps it as an attribute."""
    is_script = isinstance(module, sys.modules["torch"].jit.ScriptModule)
    graph = getattr(module, "inlined_graph", None) if is_script else None
    return graph is not None and any(
        node.inputsAt(position).toIValue() is True
        for kind, position in _TRAINING_ARGUMENT.items()
        for node in graph.findAllNodes(kind)
    )


def _modules_in(holder: Any) -> list[Any]:
    """Searches nearest first, and runs none of the code of the objects that it meets."""
    module_class = sys.modules["torch"].nn.Module
    waiting, seen, found = collections.deque([holder]), {id(holder): holder}, []
    while waiting:
        value = waiting.popleft()
        if issubclass(type(value), module_class):
            found.append(value)
            held: Iterable[Any] = (v for name, v in vars(value).items() if name[0] != "_")
        else:
            held = _held_by(value)
        for part in filter(gc.is_tracked, itertools.islice(held, _MAX_PER_OBJECT)):
            if id(part) not in seen and len(seen) < _MAX_OBJECTS:
                seen[id(part)] = part
                waiting.append(part)
    return found


def _held_by(value: Any) -> Iterable[Any]:
    if issubclass(type(value), types.ModuleType | types.FrameType):
        return ()
    if type(value) is not types.FunctionType:
        return gc.get_referents(value)
    named = (value.__globals__.get(name) for name in names_in(value.__code__))
    return [value.__closure__, value.__defaults__, value.__kwdefaults__, *named]
