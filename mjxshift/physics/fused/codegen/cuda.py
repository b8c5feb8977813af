"""A kernel for NVIDIA GPUs, with one episode in each thread.

LLVM turns the program into PTX, which the CUDA driver compiles for whatever card is there. XLA's
handler is a few lines of host code that put a launch on XLA's own stream and do not wait for it.

The driver reserves a kernel's local memory, outside JAX's pool, for every thread that the card can
hold. A scratch memory of more than 16 kB therefore comes from XLA instead.
"""

import ctypes
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import llvmlite.binding as llvm
import numpy as np

from mjxshift.physics.fused.codegen.arithmetic_text import float_type
from mjxshift.physics.fused.codegen.ffi import FFI_INTERNAL_ERROR, field_load, host_code
from mjxshift.physics.fused.codegen.kernel import Kernel, LaunchError
from mjxshift.physics.fused.codegen.lowering import Lowered, lower
from mjxshift.physics.fused.codegen.thread_transfers import GLOBAL, thread_transfers
from mjxshift.physics.fused.codegen.tracer import Graph, Scalar

# Small blocks spread a modest batch over all multiprocessors.
THREADS_PER_BLOCK = 64
WARP = 32
# The driver reserves a thread's own memory for all that the card can hold, 270,000 on an H100,
# and outside JAX's pool. So a larger scratch memory comes from XLA, for the batch alone.
_MOST_OWN_BYTES = 2**14
# The oldest architecture that CUDA 13 still serves. PTX runs on every later one.
_ARCHITECTURE = "sm_75"
_TRIPLE = "nvptx64-nvidia-cuda"


class CudaKernel(Kernel):
    platform = "CUDA"
    _transfers = staticmethod(thread_transfers)

    def width(self, bits: int) -> int:
        return 1

    def entry_point(self, lanes: Lowered, transfers: Mapping[str, str]) -> str:
        words = {"pointer": GLOBAL, "number": float_type(lanes.bits), "warp": WARP}
        scratch = _LENT_SCRATCH if self._lent_bytes else _OWN_SCRATCH
        return _THREAD.format(
            arguments=len(self.arguments) + 1,
            results=self._result_buffers,
            inputs=len(lanes.inputs),
            outputs=lanes.outputs,
            scratch=scratch.format(size=lanes.scratch, place=len(self.results), **words),
            threads=THREADS_PER_BLOCK,
            **words,
            **transfers,
        )

    @property
    def ptx(self) -> str:
        return self.code.decode()

    def compile(self) -> bytes:
        """Making PTX takes neither a GPU nor CUDA."""
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(cpu=_ARCHITECTURE, opt=2)
        module = llvm.parse_assembly(self.text)
        module.triple, module.data_layout = _TRIPLE, str(machine.target_data)
        # These two passes move a thread's inputs and outputs from its memory to its registers.
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return machine.emit_assembly(module).encode()

    def handler(self) -> int:
        cuda, code = driver(), host_code(self.name, _LAUNCH + self.handler_text)
        # A library belongs to no context, so one handle serves all devices.
        library, kernel = ctypes.c_void_p(), ctypes.c_void_p()
        _call(cuda, "cuInit", 0)
        no_options = (None, None, 0) * 2
        _call(cuda, "cuLibraryLoadData", ctypes.byref(library), self.code, *no_options)
        _call(cuda, "cuLibraryGetKernel", ctypes.byref(kernel), library, b"episode")
        links = {"kernel": kernel, "launch": cuda.cuLaunchKernel, "explain": cuda.cuGetErrorString}
        for name, target in links.items():
            slot = ctypes.c_void_p.from_address(code.get_global_value_address(name))
            slot.value = ctypes.cast(target, ctypes.c_void_p).value
        return code.get_function_address("handler")

    def _lowered(self, graph: Graph, scalars: Sequence[Scalar]) -> Lowered:
        lanes = super()._lowered(graph, scalars)
        fits = lanes.scratch * lanes.bits // 8 <= _MOST_OWN_BYTES
        return lanes if fits else lower(graph, scalars, 1, spacing=WARP)

    def _operation(self, arguments: list[jax.Array]) -> Sequence[jax.Array]:
        """JAX's own rule for `vmap` would make the episodes the first axis in memory."""
        places = {name: place for place, name in enumerate(self.arguments, 1)}
        aliases = {places[name]: n for n, name in enumerate(self.results) if name in places}

        @jax.custom_batching.custom_vmap
        def call(*buffers: jax.Array) -> list[jax.Array]:
            batch = buffers[0].shape
            shapes = [batch + shape for shape in self.results.values()]

            def episodes_last(shape: tuple[int, ...]) -> tuple[int, ...]:
                return (*range(len(batch), len(shape)), *range(len(batch)))

            results = [jax.ShapeDtypeStruct(shape, self.dtype) for shape in shapes]
            layouts: list[Any] = list(map(episodes_last, shapes))
            if self._lent_bytes:
                scratch = -(-math.prod(batch) // WARP), WARP * self._lent_bytes
                results.append(jax.ShapeDtypeStruct(scratch, np.uint8))
                layouts.append(None)
            launch = jax.ffi.ffi_call(
                self.name,
                results,
                input_layouts=[episodes_last(buffer.shape) for buffer in buffers],
                output_layouts=layouts,
                input_output_aliases=aliases,
            )
            return list(launch(*buffers))[: len(shapes)]

        @call.def_vmap
        def call_on_batch(size: int, batched: list[bool], *buffers: jax.Array) -> Any:
            pairs = zip(buffers, batched, strict=True)
            results = call(*(x if has else jax.lax.broadcast(x, [size]) for x, has in pairs))
            return results, [True] * len(results)

        return call(*arguments)


@functools.cache
def driver() -> Any:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise LaunchError(f"the CUDA driver is missing ({error})") from error


def _call(cuda: Any, function: str, *arguments: Any) -> None:
    if status := getattr(cuda, function)(*arguments):
        message = ctypes.c_char_p(b"an unknown error")
        cuda.cuGetErrorString(status, ctypes.byref(message))
        raise LaunchError(f"{function} returned {status}: {(message.value or b'').decode()}")


_THREAD = """
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
%Arguments = type [{arguments} x {pointer}]
%Results = type [{results} x {pointer}]
define ptx_kernel void @episode(
  %Arguments %argument_table, %Results %result_table, i64 %episodes
) nounwind {{
start:
  %inputs = alloca [{inputs} x {number}]
  %outputs = alloca [{outputs} x {number}]
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %first = mul i32 %block, {threads}
  %number = add i32 %first, %thread
  %row = zext i32 %number to i64
{scratch}
  %exists = icmp ult i64 %row, %episodes
  br i1 %exists, label %inspect, label %finish
inspect:
{bases}
  %steps = load i32, {pointer} %arguments0
  %active = icmp ne i32 %steps, 0
  br i1 %active, label %compute, label %skip
compute:
{gather}
  call void @lanes(ptr %inputs, ptr %outputs, ptr %scratch)
{scatter}
  br label %finish
skip:
{skip}
  br label %finish
finish:
  ret void
}}
attributes #0 = {{ nounwind alwaysinline }}
"""

_OWN_SCRATCH = "%scratch = alloca [{size} x {number}]"
# As in their own memory, the threads of a warp have each number side by side.
_LENT_SCRATCH = """
  %warp = udiv i64 %row, {warp}
  %lane = urem i64 %row, {warp}
  %lent = extractvalue %Results %result_table, {place}
  %own = getelementptr [{size} x [{warp} x {number}]], {pointer} %lent, i64 %warp, i64 0, i64 %lane
  %scratch = addrspacecast {pointer} %own to ptr
"""

# The two records are XLA_FFI_Stream_Get_Args and XLA_FFI_Error_Create_Args. Each starts with its
# size up to the end of its last field, and a null extension.
_LAUNCH = f"""
@kernel = global ptr null
@launch = global ptr null
@explain = global ptr null
%Request = type {{ i64, ptr, ptr, ptr }}
%Report = type {{ i64, ptr, ptr, i32 }}
define ptr @run(ptr %frame, ptr %arguments, ptr %results, i64 %episodes) nounwind {{
start:
  %request = alloca %Request
  %report = alloca %Report
  %count = alloca i64
  %parameters = alloca [3 x ptr]
  %empty = icmp eq i64 %episodes, 0
  br i1 %empty, label %launched, label %ask
ask:
  {field_load("api", "frame", "CallFrame.api")}
  {field_load("context", "frame", "CallFrame.ctx")}
  {field_load("get_stream", "api", "Api.XLA_FFI_Stream_Get")}
  %question = insertvalue %Request {{ i64 32, ptr null, ptr null, ptr null }}, ptr %context, 2
  store %Request %question, ptr %request
  %refusal = call ptr %get_stream(ptr %request)
  %answered = icmp eq ptr %refusal, null
  br i1 %answered, label %enqueue, label %refused
refused:
  ret ptr %refusal
enqueue:
  %stream.at = getelementptr %Request, ptr %request, i32 0, i32 3
  %stream = load ptr, ptr %stream.at
  store i64 %episodes, ptr %count
  %one = insertvalue [3 x ptr] undef, ptr %arguments, 0
  %two = insertvalue [3 x ptr] %one, ptr %results, 1
  %three = insertvalue [3 x ptr] %two, ptr %count, 2
  store [3 x ptr] %three, ptr %parameters
  %padded = add i64 %episodes, {THREADS_PER_BLOCK - 1}
  %blocks = udiv i64 %padded, {THREADS_PER_BLOCK}
  %grid = trunc i64 %blocks to i32
  %kernel = load ptr, ptr @kernel
  %launch = load ptr, ptr @launch
  %status = call i32 %launch(
    ptr %kernel, i32 %grid, i32 1, i32 1, i32 {THREADS_PER_BLOCK}, i32 1, i32 1, i32 0,
    ptr %stream, ptr %parameters, ptr null
  )
  %succeeded = icmp eq i32 %status, 0
  br i1 %succeeded, label %launched, label %failed
launched:
  ret ptr null
failed:
  store %Report {{ i64 28, ptr null, ptr null, i32 {FFI_INTERNAL_ERROR} }}, ptr %report
  %message.at = getelementptr %Report, ptr %report, i32 0, i32 2
  %explain = load ptr, ptr @explain
  call i32 %explain(i32 %status, ptr %message.at)
  {field_load("create_error", "api", "Api.XLA_FFI_Error_Create")}
  %error = call ptr %create_error(ptr %report)
  ret ptr %error
}}
"""
