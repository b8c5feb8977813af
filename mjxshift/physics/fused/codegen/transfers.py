"""The LLVM code that moves one episode between XLA's buffers and a lane.

Every buffer is row-major with one row per episode. The first argument, `steps`, holds one int32
per episode. An episode whose `steps` is 0 takes no lane: its results are its arguments of the
same name, or zeros.
"""

from collections.abc import Mapping

from mjxshift.physics.fused.codegen.lowering import Lowered, float_type

STEPS = "steps"

DECLARATIONS = """
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
"""


def transfers(
    arguments: Mapping[str, int], results: Mapping[str, int], lanes: Lowered, buffer_bits: int
) -> dict[str, str]:
    """Returns four pieces of code. `arguments` and `results` give each buffer's size per episode.

    `bases` reads the arrays of buffers `%arguments` and `%results`; the others come after it.
    `gather` fills `%lane` of `%inputs` from the row `%source`; `scatter` writes the lane `%done` of
    `%outputs` to the row `%target`; `skip` writes the results of a `%row` that takes no lane.
    """
    width, bits = lanes.width, lanes.bits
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
        length, target = f"i64 {size * buffer_bits // 8}, i1 false", f"ptr align 4 %k{position}"
        skip.append(element(f"k{position}", f"%results{position}", size, "%row", 0, buffer_type))
        if name in arguments:
            source = f"%arguments{number[name]}"
            skip += [
                element(f"c{position}", source, size, "%row", 0, buffer_type),
                f"call void @llvm.memcpy.p0.p0.i64({target}, ptr align 4 %c{position}, {length})",
            ]
        else:
            skip.append(f"call void @llvm.memset.p0.i64({target}, i8 0, {length})")
    pieces = {"bases": bases, "gather": gather, "scatter": scatter, "skip": skip}
    return {name: "\n".join(lines) for name, lines in pieces.items()}
