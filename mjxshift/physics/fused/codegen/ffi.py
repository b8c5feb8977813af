"""The LLVM code that answers XLA's call, and its loading into this process."""

import threading
from typing import Any

import llvmlite.binding as llvm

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

# XLA keeps a registered handler for the life of the process, so its code is never freed.
_LOADED: dict[str, Any] = {}
_LOADING = threading.Lock()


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


def host_code(name: str, text: str) -> Any:
    """Compiles LLVM `text` for this CPU, once for each `name`, and returns what holds the code."""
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
            _LOADED[name] = code
        return _LOADED[name]
