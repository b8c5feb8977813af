"""Compiles a recorded graph for this CPU and calls it, from JAX or from NumPy."""

import ctypes
import functools
import hashlib
import threading
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np

from mjxshift.physics.fused.codegen.handler import STEPS, ffi_function, run_function
from mjxshift.physics.fused.codegen.lowering import lower
from mjxshift.physics.fused.codegen.tracer import Graph

_RUN = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)

# XLA keeps a registered handler for the life of the process, so its code is never freed.
_LOADED: dict[str, Any] = {}
_LOADING = threading.Lock()


@functools.cache
def vector_bits() -> int:
    """The bits in the vectors of a kernel; on narrower hardware each takes two registers."""
    return 512 if llvm.get_host_cpu_features().get("avx512f") else 256


class Kernel:
    """A function from named buffers to named buffers, for one episode or a batch of them.

    Args:
        graph: the recorded program.
        shapes: the shape of each buffer that it may read, for one episode.
        outputs: the arrays of scalars that it returns.
        dtype: the type of the buffers, which may be narrower than the graph's precision.
        width: the lanes in a vector; by default what suits this CPU.
    """

    def __init__(
        self,
        graph: Graph,
        shapes: Mapping[str, tuple[int, ...]],
        outputs: Mapping[str, np.ndarray],
        dtype: np.dtype,
        width: int | None = None,
    ) -> None:
        width = width or vector_bits() // graph.bits
        outputs = {name: output for name, output in outputs.items() if output.size}
        lowered = lower(graph, [s for output in outputs.values() for s in output.flat], width)
        read = {name for name, _ in lowered.inputs}
        self.dtype, self.operations = dtype, lowered.operations
        self.arguments = {n: shape for n, shape in shapes.items() if n in read or n in outputs}
        self.results = {name: output.shape for name, output in outputs.items()}
        sizes = {STEPS: 1} | {name: int(np.prod(shape)) for name, shape in self.arguments.items()}
        run = run_function(
            sizes,
            {name: output.size for name, output in outputs.items()},
            lowered,
            width,
            graph.bits,
            dtype.itemsize * 8,
        )
        bits = width * graph.bits
        text = "\n".join(
            [
                lowered.text,
                run,
                ffi_function(len(sizes), len(outputs)),
                f'attributes #0 = {{ nounwind "prefer-vector-width"="{bits}" '
                f'"min-legal-vector-width"="{bits}" "probe-stack"="inline-asm" }}',
            ]
        )
        # A name that follows from the code keeps JAX's persistent compilation cache valid.
        self.name = f"mjxshift_{hashlib.sha256(text.encode()).hexdigest()[:24]}"
        self._run = _RUN(_load(self.name, text).get_function_address("run"))

    def __call__(self, steps: Any, buffers: Mapping[str, Any]) -> dict[str, jax.Array]:
        """Runs one episode as a JAX operation; `jax.vmap` gives it a batch."""
        call = jax.ffi.ffi_call(
            self.name,
            [jax.ShapeDtypeStruct(shape, self.dtype) for shape in self.results.values()],
            vmap_method="broadcast_all",
        )
        # The kernel trusts these shapes, so a wrong one must fail here.
        arguments = [
            jnp.asarray(buffers[name], self.dtype).reshape(shape)
            for name, shape in self.arguments.items()
        ]
        results = call(jnp.asarray(steps, jnp.int32).reshape(()), *arguments)
        return dict(zip(self.results, results, strict=True))

    def run(self, steps: np.ndarray, buffers: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Runs a batch of episodes, one per entry of `steps`, without XLA."""
        count = len(steps)
        arguments = [np.ascontiguousarray(steps, np.int32)] + [
            np.ascontiguousarray(np.broadcast_to(buffers[name], (count, *shape)), self.dtype)
            for name, shape in self.arguments.items()
        ]
        results = {n: np.empty((count, *shape), self.dtype) for n, shape in self.results.items()}
        self._run(_pointers(arguments), _pointers(list(results.values())), count)
        return results


def _pointers(arrays: list[np.ndarray]) -> Any:
    return (ctypes.c_void_p * len(arrays))(*(array.ctypes.data for array in arrays))


def _load(name: str, text: str) -> Any:
    with _LOADING:
        if name not in _LOADED:
            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
            machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
                cpu=llvm.get_host_cpu_name(),
                features=llvm.get_host_cpu_features().flatten(),
                opt=2,
                jit=True,
            )
            # The tracer has done what LLVM's optimiser would, so only its code generator runs.
            code = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
            code.finalize_object()
            handler = ctypes.CFUNCTYPE(ctypes.c_void_p)(code.get_function_address("handler"))
            jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler), platform="cpu")
            _LOADED[name] = code
        return _LOADED[name]
