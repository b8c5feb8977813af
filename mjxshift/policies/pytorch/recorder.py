"""Writes every operator that PyTorch runs, in Python or in TorchScript, to a tape."""

import contextlib
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from mjxshift.errors import UsageError
from mjxshift.policies.pytorch.operators import (
    BLIND,
    MOVES,
    REWRITES,
    RULES,
    WITH_VARYING_INDEX,
    Writer,
)
from mjxshift.policies.pytorch.tape import Tape
from mjxshift.policies.torch_modules import HiddenStateError

BRANCHES = (
    "takes a value out of a tensor (as `if`, `item` and `numpy` do), and a recording would freeze "
    "what follows from that; write it with torch.where"
)
RANDOM = "draws random numbers; give one that returns the deterministic action, such as the mean"
_KEEPS_TENSOR = (
    "The module keeps a tensor from one call to the next that no method `reset` sets to a first "
    "value; hold it in a buffer, and give it one."
)
_LEAVE_PYTORCH = {"numpy", "tolist", "data_ptr", "__array__", "__dlpack__"}
# They share their argument's storage, though their schemas do not say so.
_VIEWS = {"_unsafe_view", "unsafe_split", "unsafe_split_with_sizes"}


def refusal(problem: str) -> UsageError:
    return UsageError(f"The module {problem}.")


class Recorder(TorchDispatchMode):
    """`earlier` is the tape of the call before, whose results this one must not read."""

    def __init__(self, tape: Tape, earlier: Tape) -> None:
        super().__init__()
        self.tape, self._earlier = tape, earlier
        self._problems: list[UsageError] = []
        self.is_writing = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise PyTorch imports its compiler, which takes seconds."""
        return False

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Raises the first refusal, which TorchScript would wrap and a module might catch."""
        try:
            with (
                torch.jit.optimized_execution(False),
                # Below autograd, an operator arrives whole, and so the same on every device.
                torch._C._AutoDispatchBelowAutograd(),
                _Exits(self),
                self,
            ):
                yield
        finally:
            if self._problems:
                raise self._problems[0] from None

    def refuse(self, error: UsageError) -> NoReturn:
        self._problems.append(error)
        raise error

    def varies(self, arguments: Any) -> bool:
        tensors = tree_leaves(arguments)
        if any(map(self._earlier.varies, tensors)):
            self.refuse(HiddenStateError(_KEEPS_TENSOR))
        return any(map(self.tape.varies, tensors))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        was_writing, self.is_writing = self.is_writing, True
        try:
            return self._run(func, args, kwargs or {})
        except NotImplementedError as error:
            self.refuse(refusal(str(error)))
        finally:
            self.is_writing = was_writing

    def _run(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = func.overloadpacket.__name__ if func.namespace == "aten" else str(func)
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        if name in BLIND or not (self.varies((args, kwargs)) or is_random):
            return func(*args, **kwargs)
        given = [
            *args,
            *(kwargs.get(a.name, a.default_value) for a in func._schema.arguments[len(args) :]),
        ]
        if name == "copy_":
            return self._copy(*given[:2])
        if name in ("fill_", "zero_"):
            value = given[1] if name == "fill_" else 0
            with self:
                return given[0].copy_(given[0].new_zeros(()) + value)
        if not func._schema.is_mutable:
            if rewrite := REWRITES.get(name) or REWRITES.get(func.__name__):
                with self:
                    return rewrite(*given)
            if name in RULES and (name, len(given)) not in (("where", 1), ("round", 2)):
                result = func(*args, **kwargs)
                self.tape.bind(result, RULES[name](Writer(self.tape, result.dtype), *given))
                return result
        with self:
            composed = func.decompose(*args, **kwargs)
        if composed is not NotImplemented:
            return composed
        if is_random:
            raise NotImplementedError(RANDOM)
        if func.is_view or name in _VIEWS or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        if name in MOVES and not self.varies(given[1:]):
            return self._move(func, args, kwargs)
        if name == "index_put_" and not (self.varies(given[1]) or given[3]):
            return self._put(*given[:3])
        if name in WITH_VARYING_INDEX:
            with self:
                return WITH_VARYING_INDEX[name](*given)
        if name == "constant_pad_nd":
            return self._move(func, args, kwargs, (given[1], 0))
        if name.endswith("_") and (pure := getattr(torch.ops.aten, name[:-1], None)):
            with self:
                return args[0].copy_(pure(*args, **kwargs))
        if name in ("_local_scalar_dense", "equal", "allclose"):
            raise NotImplementedError(BRANCHES)
        raise NotImplementedError(f"uses the operator {func}, which cannot be converted here")

    def _copy(self, target: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        serials = self.tape.serials_as(source, target.dtype)
        target.copy_(source)
        self.tape.serials(target)[...] = serials
        return target

    def _put(self, target: torch.Tensor, index: Any, source: torch.Tensor) -> torch.Tensor:
        old, new = (self._serials(one, target) for one in (target, source))
        torch.ops.aten.index_put_(target, index, source)
        self.tape.serials(target)[...] = torch.ops.aten.index_put_(old, index, new).numpy(
            force=True
        )
        return target

    def _move(self, func: Any, args: Any, kwargs: dict[str, Any], rest: Any = None) -> Any:
        """`rest` stands for the arguments after the first, where serials need others."""
        result = func(*args, **kwargs)
        serials = tree_map_only(torch.Tensor, lambda one: self._serials(one, result), args[0])
        if func is not torch.ops.aten._to_copy.default:
            serials = func(serials, *(rest or args[1:]), **kwargs)
        self.tape.serials(result)[...] = serials.numpy(force=True)
        return result

    def _serials(self, tensor: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
        serials = np.asarray(self.tape.serials_as(tensor, result.dtype))
        return torch.as_tensor(serials, device=tensor.device)


class _Exits(TorchFunctionMode):
    """Sees numbers leave PyTorch, which takes no operator."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__()
        self._recorder = recorder

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, recorder = getattr(func, "__name__", ""), self._recorder
        # A list of tensors is read number by number, where no mode sees it.
        reads_list = name in ("tensor", "as_tensor", "asarray", "new_tensor")
        read = [one for one in args if isinstance(one, list | tuple)] if reads_list else args
        may_leave = (reads_list or name in _LEAVE_PYTORCH) and not recorder.is_writing
        if may_leave and recorder.varies(read):
            recorder.refuse(refusal(BRANCHES))
        return func(*args, **(kwargs or {}))
