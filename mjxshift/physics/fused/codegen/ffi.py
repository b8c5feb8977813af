"""The LLVM code that answers XLA's call, and its loading into this process."""

import contextlib
import ctypes
import hashlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from mjxshift.machine import host_processor

# Byte offsets and constants of xla/ffi/api/c_api.h, on 64-bit platforms.
FFI_OFFSETS = {
    "XLA_FFI_CallFrame.extension_start": 8,
    "XLA_FFI_CallFrame.api": 16,
    "XLA_FFI_CallFrame.ctx": 24,
    "XLA_FFI_CallFrame.args.args": 72,
    "XLA_FFI_CallFrame.rets.rets": 112,
    "XLA_FFI_Metadata_Extension.extension_base.type": 8,
    "XLA_FFI_Metadata_Extension.metadata": 24,
    "XLA_FFI_Metadata.api_version.major_version": 24,
    "XLA_FFI_Metadata.api_version.minor_version": 28,
    "XLA_FFI_Buffer.data": 24,
    "XLA_FFI_Buffer.rank": 32,
    "XLA_FFI_Buffer.dims": 40,
    "XLA_FFI_Api.XLA_FFI_Error_Create": 48,
    "XLA_FFI_Api.XLA_FFI_Stream_Get": 80,
}
FFI_METADATA_EXTENSION = 1
FFI_INTERNAL_ERROR = 13
FFI_API_VERSION = (0, 3)

# In a long kernel, sinking moves arithmetic down to the block that uses it, so that many more
# operands are spilled, and scheduling after register allocation gains nothing. Both are slow, and
# neither changes a result.
_HARMFUL_PASSES = ("machine-sink", "post-ra")
# A kernel of fewer lines spills little, and mostly runs a few percent faster with those passes.
_LONG_KERNEL = 10_000

# XLA keeps a registered handler for the life of the process, so its code is never freed.
_LOADED: dict[str, Any] = {}
_COMPILED: dict[bytes, bytes] = {}
_LOADING = threading.Lock()


class Links(NamedTuple):
    """Addresses of this process, for globals such as `@name = global ptr null` in a CPU kernel.

    Attributes:
        addresses: by the global's name. A kernel takes only those that it defines.
        owner: what the addresses point into. It is kept for as long as the loaded code.
        salt: tells apart what they point to, and is the same in every process. Kernels of equal
            code and salt share one loaded copy, with the addresses of the first.
    """

    addresses: Mapping[str, int]
    owner: Any
    salt: str


NO_LINKS = Links({}, None, "")


def field_address(tag: str, base: str, field: str) -> str:
    return f"%{tag}.at = getelementptr i8, ptr %{base}, i64 {FFI_OFFSETS['XLA_FFI_' + field]}"


def field_load(tag: str, base: str, field: str, kind: str = "ptr") -> str:
    return f"{field_address(tag, base, field)}\n%{tag} = load {kind}, ptr %{tag}.at"


def handler_function(arguments: int, results: int) -> str:
    """Returns `ptr @handler(ptr frame)`, which hands XLA's buffers to `@run`.

    `ptr @run(ptr frame, ptr arguments, ptr results, i64 episodes)` takes arrays of buffers, and
    returns null or an error of XLA's.
    """
    unpack = []
    for table, count in (("args", arguments), ("rets", results)):
        unpack.append(field_load(table, "frame", f"CallFrame.{table}.{table}"))
        for position in range(count):
            tag = f"{table}{position}"
            unpack += [
                f"%{tag}.at = getelementptr ptr, ptr %{table}, i64 {position}",
                f"%{tag} = load ptr, ptr %{tag}.at",
                field_load(f"{tag}.data", tag, "Buffer.data"),
                f"%{tag}.slot = getelementptr ptr, ptr %{table}.table, i64 {position}",
                f"store ptr %{tag}.data, ptr %{tag}.slot",
            ]
    newline = "\n"
    return f"""
define ptr @handler(ptr %frame) nounwind {{
start:
  %args.table = alloca [{arguments} x ptr]
  %rets.table = alloca [{results} x ptr]
  {field_load("extension", "frame", "CallFrame.extension_start")}
  %plain = icmp eq ptr %extension, null
  br i1 %plain, label %execute, label %extended
extended:
  {field_load("type", "extension", "Metadata_Extension.extension_base.type", "i32")}
  %asks = icmp eq i32 %type, {FFI_METADATA_EXTENSION}
  br i1 %asks, label %describe, label %execute
describe:
  {field_load("metadata", "extension", "Metadata_Extension.metadata")}
  {field_address("major", "metadata", "Metadata.api_version.major_version")}
  store i32 {FFI_API_VERSION[0]}, ptr %major.at
  {field_address("minor", "metadata", "Metadata.api_version.minor_version")}
  store i32 {FFI_API_VERSION[1]}, ptr %minor.at
  ret ptr null
execute:
  {newline.join(unpack)}
  {field_load("rank", "args0", "Buffer.rank", "i64")}
  {field_load("dims", "args0", "Buffer.dims")}
  br label %count
count:
  %axis = phi i64 [0, %execute], [%next_axis, %multiply]
  %episodes = phi i64 [1, %execute], [%product, %multiply]
  %counted = icmp eq i64 %axis, %rank
  br i1 %counted, label %call, label %multiply
multiply:
  %dim.at = getelementptr i64, ptr %dims, i64 %axis
  %dim = load i64, ptr %dim.at
  %product = mul i64 %episodes, %dim
  %next_axis = add i64 %axis, 1
  br label %count
call:
  %error = call ptr @run(ptr %frame, ptr %args.table, ptr %rets.table, i64 %episodes)
  ret ptr %error
}}
"""


def object_code(text: str) -> bytes:
    """Compiles LLVM `text` for this CPU, once for each text."""
    digest = hashlib.sha256(text.encode()).digest()
    with _LOADING:
        if digest not in _COMPILED:
            machine, module = _host_machine(), llvm.parse_assembly(text)
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            # The tracer has done what LLVM's optimiser would, so only its code generator runs.
            with _without_passes(_HARMFUL_PASSES if text.count("\n") > _LONG_KERNEL else ()):
                _COMPILED[digest] = machine.emit_object(module)
        return _COMPILED[digest]


def loaded_code(name: str, code: bytes, links: Links = NO_LINKS) -> Any:
    """Loads object code and sets its globals, once for each `name`. Returns what holds the code."""
    with _LOADING:
        if name not in _LOADED:
            holder = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _host_machine())
            holder.add_object_file(llvm.ObjectFileRef.from_data(code))
            holder.finalize_object()
            for symbol, address in links.addresses.items():
                slot = holder.get_global_value_address(symbol)
                ctypes.c_void_p.from_address(slot).value = address
            _LOADED[name] = holder, code, links.owner
        return _LOADED[name][0]


def host_code(name: str, text: str) -> Any:
    """Compiles and loads LLVM `text`."""
    return loaded_code(name, object_code(text))


@contextlib.contextmanager
def _without_passes(names: tuple[str, ...]) -> Iterator[None]:
    """LLVM's options are the whole process's, and Numba shares them, so they are put back."""
    for name in names:
        llvm.set_option("mjxshift", f"-disable-{name}=true")
    try:
        yield
    finally:
        for name in names:
            llvm.set_option("mjxshift", f"-disable-{name}=false")


def _host_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = host_processor()
    # LLVM's stand-in for a gather is as slow as the instruction on AMD, and 30 times as long.
    features += ",+fast-gather" if "+avx2" in features else ""
    return llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=2, jit=True)
