"""The LLVM code around a kernel: it packs episodes into lanes and answers XLA's call.

Every buffer is row-major with one row per episode. The first argument, `steps`, holds one int32
per episode. An episode whose `steps` is 0 takes no lane: its results are its arguments of the
same name, or zeros.
"""

from collections.abc import Mapping

from mjxshift.physics.fused.codegen.lowering import Lowered, float_type

STEPS = "steps"

# Byte offsets and constants of xla/ffi/api/c_api.h, on 64-bit platforms.
FFI_OFFSETS = {
    "XLA_FFI_CallFrame.extension_start": 8,
    "XLA_FFI_CallFrame.args.args": 72,
    "XLA_FFI_CallFrame.rets.rets": 112,
    "XLA_FFI_Extension_Base.type": 8,
    "XLA_FFI_Metadata_Extension.metadata": 24,
    "XLA_FFI_Metadata.api_version.major_version": 24,
    "XLA_FFI_Metadata.api_version.minor_version": 28,
    "XLA_FFI_Buffer.data": 24,
    "XLA_FFI_Buffer.rank": 32,
    "XLA_FFI_Buffer.dims": 40,
}
FFI_METADATA_EXTENSION = 1
FFI_API_VERSION = (0, 3)


def run_function(
    arguments: Mapping[str, int],
    results: Mapping[str, int],
    lanes: Lowered,
    width: int,
    bits: int,
    buffer_bits: int,
) -> str:
    """Returns `void @run(ptr arguments, ptr results, i64 episodes)`, over arrays of buffers.

    `arguments` and `results` give each buffer's elements per episode.
    """
    lane_type, buffer_type = float_type(bits), float_type(buffer_bits)
    widen, narrow = ("bitcast", "bitcast") if bits == buffer_bits else ("fpext", "fptrunc")
    outputs = [(name, element) for name, size in results.items() for element in range(size)]
    number = {name: position for position, name in enumerate(arguments)}
    result_number = {name: position for position, name in enumerate(results)}

    def element(tag: str, base: str, size: int, row: str, column: int, kind: str) -> str:
        return f"%{tag} = getelementptr [{size} x {kind}], ptr {base}, i64 {row}, i64 {column}"

    def in_lane(tag: str, base: str, slot: int, lane: str) -> str:
        return f"%{tag} = getelementptr [{width} x {lane_type}], ptr {base}, i64 {slot}, i64 {lane}"

    bases, gather, scatter, skip = [], [], [], []
    for table, buffers in (("arguments", arguments), ("results", results)):
        for position in range(len(buffers)):
            bases += [
                f"%{table}{position}.at = getelementptr ptr, ptr %{table}, i64 {position}",
                f"%{table}{position} = load ptr, ptr %{table}{position}.at",
            ]
    for slot, (name, column) in enumerate(lanes.inputs):
        kind, cast = ("i32", "sitofp") if name == STEPS else (buffer_type, widen)
        source = f"%arguments{number[name]}"
        gather += [
            element(f"g{slot}.from", source, arguments[name], "%source", column, kind),
            f"%g{slot}.raw = load {kind}, ptr %g{slot}.from",
            f"%g{slot} = {cast} {kind} %g{slot}.raw to {lane_type}",
            in_lane(f"g{slot}.to", "%inputs", slot, "%lane"),
            f"store {lane_type} %g{slot}, ptr %g{slot}.to",
        ]
    for slot, (name, column) in enumerate(outputs):
        target, size = f"%results{result_number[name]}", results[name]
        scatter += [
            in_lane(f"s{slot}.from", "%outputs", slot, "%done"),
            f"%s{slot}.raw = load {lane_type}, ptr %s{slot}.from",
            f"%s{slot} = {narrow} {lane_type} %s{slot}.raw to {buffer_type}",
            element(f"s{slot}.to", target, size, "%target", column, buffer_type),
            f"store {buffer_type} %s{slot}, ptr %s{slot}.to",
        ]
    for position, (name, size) in enumerate(results.items()):
        length = f"i64 {size * buffer_bits // 8}, i1 false"
        skip.append(element(f"k{position}", f"%results{position}", size, "%row", 0, buffer_type))
        if name in arguments:
            source = f"%arguments{number[name]}"
            skip += [
                element(f"k{position}.from", source, size, "%row", 0, buffer_type),
                f"call void @llvm.memcpy.p0.p0.i64(ptr %k{position}, ptr %k{position}.from, {length})",
            ]
        else:
            skip.append(f"call void @llvm.memset.p0.i64(ptr %k{position}, i8 0, {length})")
    return _RUN.format(
        width=width,
        vector=f"<{width} x {lane_type}>",
        outputs_start=len(lanes.inputs),
        scratch_start=len(lanes.inputs) + len(outputs),
        bytes=(len(lanes.inputs) + len(outputs) + lanes.scratch + 1) * width * bits // 8,
        alignment=width * bits // 8,
        bases="\n".join(bases),
        gather="\n".join(gather),
        scatter="\n".join(scatter),
        skip="\n".join(skip),
    )


# Lanes beyond the last episode repeat it, so they never take a branch that it does not.
# The scratch array can be larger than the stack of one of XLA's threads, hence `malloc`.
_RUN = """
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare ptr @malloc(i64)
declare void @free(ptr)
define void @run(ptr %arguments, ptr %results, i64 %episodes) #0 {{
start:
  %rows = alloca [{width} x i64]
  %memory = call ptr @malloc(i64 {bytes})
  %address = ptrtoint ptr %memory to i64
  %excess = urem i64 %address, {alignment}
  %padding = sub i64 {alignment}, %excess
  %inputs = getelementptr i8, ptr %memory, i64 %padding
  %outputs = getelementptr {vector}, ptr %inputs, i64 {outputs_start}
  %scratch = getelementptr {vector}, ptr %inputs, i64 {scratch_start}
{bases}
  br label %collect
collect:
  %row = phi i64 [0, %start], [%next_row, %take], [%next_row, %skip], [%row, %scatter]
  %taken = phi i64 [0, %start], [%one_more, %take], [%taken, %skip], [0, %scatter]
  %next_row = add i64 %row, 1
  %one_more = add i64 %taken, 1
  %at_end = icmp eq i64 %row, %episodes
  %full = icmp eq i64 %taken, {width}
  %ready = or i1 %at_end, %full
  br i1 %ready, label %launch, label %inspect
inspect:
  %steps.at = getelementptr i32, ptr %arguments0, i64 %row
  %steps = load i32, ptr %steps.at
  %active = icmp sgt i32 %steps, 0
  br i1 %active, label %take, label %skip
take:
  %taken.at = getelementptr i64, ptr %rows, i64 %taken
  store i64 %row, ptr %taken.at
  br label %collect
skip:
{skip}
  br label %collect
launch:
  %empty = icmp eq i64 %taken, 0
  %last = sub i64 %taken, 1
  br i1 %empty, label %finish, label %gather
gather:
  %lane = phi i64 [0, %launch], [%next_lane, %gather]
  %is_used = icmp ult i64 %lane, %taken
  %used = select i1 %is_used, i64 %lane, i64 %last
  %source.at = getelementptr i64, ptr %rows, i64 %used
  %source = load i64, ptr %source.at
{gather}
  %next_lane = add i64 %lane, 1
  %gathered = icmp eq i64 %next_lane, {width}
  br i1 %gathered, label %compute, label %gather
compute:
  call void @lanes(ptr %inputs, ptr %outputs, ptr %scratch)
  br label %scatter
scatter:
  %done = phi i64 [0, %compute], [%next_done, %scatter]
  %target.at = getelementptr i64, ptr %rows, i64 %done
  %target = load i64, ptr %target.at
{scatter}
  %next_done = add i64 %done, 1
  %scattered = icmp eq i64 %next_done, %taken
  br i1 %scattered, label %collect, label %scatter
finish:
  call void @free(ptr %memory)
  ret void
}}
"""


def ffi_function(arguments: int, results: int) -> str:
    """Returns `ptr @handler(ptr call_frame)`, which hands XLA's buffers to `@run`."""

    def address(tag: str, base: str, field: str) -> str:
        return f"%{tag}.at = getelementptr i8, ptr %{base}, i64 {FFI_OFFSETS['XLA_FFI_' + field]}"

    def load(tag: str, base: str, field: str, kind: str = "ptr") -> str:
        return f"{address(tag, base, field)}\n%{tag} = load {kind}, ptr %{tag}.at"

    unpack = []
    for table, count in (("args", arguments), ("rets", results)):
        unpack.append(load(table, "frame", f"CallFrame.{table}.{table}"))
        for position in range(count):
            tag = f"{table}{position}"
            unpack += [
                f"%{tag}.at = getelementptr ptr, ptr %{table}, i64 {position}",
                f"%{tag} = load ptr, ptr %{tag}.at",
                load(f"{tag}.data", tag, "Buffer.data"),
                f"%{tag}.slot = getelementptr ptr, ptr %{table}.table, i64 {position}",
                f"store ptr %{tag}.data, ptr %{tag}.slot",
            ]
    newline = "\n"
    return f"""
define ptr @handler(ptr %frame) #0 {{
start:
  %args.table = alloca [{arguments} x ptr]
  %rets.table = alloca [{results} x ptr]
  {load("extension", "frame", "CallFrame.extension_start")}
  %plain = icmp eq ptr %extension, null
  br i1 %plain, label %execute, label %extended
extended:
  {load("type", "extension", "Extension_Base.type", "i32")}
  %asks = icmp eq i32 %type, {FFI_METADATA_EXTENSION}
  br i1 %asks, label %describe, label %execute
describe:
  {load("metadata", "extension", "Metadata_Extension.metadata")}
  {address("major", "metadata", "Metadata.api_version.major_version")}
  store i32 {FFI_API_VERSION[0]}, ptr %major.at
  {address("minor", "metadata", "Metadata.api_version.minor_version")}
  store i32 {FFI_API_VERSION[1]}, ptr %minor.at
  ret ptr null
execute:
  {newline.join(unpack)}
  {load("rank", "args0", "Buffer.rank", "i64")}
  {load("dims", "args0", "Buffer.dims")}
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
  call void @run(ptr %args.table, ptr %rets.table, i64 %episodes)
  ret ptr null
}}
"""
