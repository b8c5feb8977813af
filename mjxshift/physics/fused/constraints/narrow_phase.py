"""Calls MuJoCo's own collider, lane by lane, for the pairs of shapes that have no vector collider.

The contacts of meshes and height fields are then MuJoCo's to the last detail. The call needs a
model and data of its own, which it borrows from the `Workspaces` that `@workspaces` points at.
"""

from collections.abc import Callable
from typing import Any

import mujoco

from mjxshift.physics.fused.algebra import array, zeros
from mjxshift.physics.fused.codegen.lowering import float_type
from mjxshift.physics.fused.codegen.memory import Buffer, Foreign, Index, for_range, spread
from mjxshift.physics.fused.codegen.tracer import Graph, Mask, Scalar, select, when
from mjxshift.physics.fused.constraints.shapes import Contact, Geom
from mjxshift.physics.fused.constraints.workspaces import WORKSPACE_CHOICES

# The buffer holds: whether the lane asks, the margin, and for each geom its number, position,
# rotation and size. Then come the number of contacts and each `mjPreContact`.
_GEOM, _CONTACT = 16, 10
_COUNT = 2 + 2 * _GEOM
# MuJoCo stops the process on some errors, so it never sees a state that has blown up.
_FARTHEST = 1e6


def for_mujoco_contacts(
    graph: Graph,
    wanted: Mask,
    numbers: tuple[Any, Any],
    geoms: tuple[Geom, Geom],
    margin: Scalar,
    visit: Callable[[Contact], None],
) -> None:
    """Calls `visit` on each contact of two geoms in the `wanted` lanes, in MuJoCo's order."""
    buffer = Buffer(graph, _COUNT + 1 + _CONTACT * mujoco.mjMAXCONPAIR)
    arguments = [margin]
    for number, (position, rotation, size) in zip(numbers, geoms, strict=True):
        arguments += [number * 1.0, *position, *rotation.flat, *size]
    is_sound = wanted & (sum(map(abs, arguments)) < _FARTHEST)
    for place, value in enumerate([select(is_sound, 1.0, 0.0), *arguments]):
        buffer[place] = value
    buffer.pass_to(Foreign("narrow_phase", _definition))
    count = buffer[_COUNT]

    def one(number: Index) -> None:
        exists = spread(number) < count - 0.5

        def read() -> None:
            start = number * _CONTACT + _COUNT + 1
            values = array(*(buffer[start + part] for part in range(_CONTACT)))
            distance, (point, normal, hint) = values[0], values[1:].reshape(3, 3)
            usual = Contact(distance, normal, point + normal * (distance * 0.5), zeros(3), exists)
            visit(usual._replace(hint=select(hint @ hint < 0.25, usual.usual_hint(), hint)))

        when(exists, read)

    for_range(graph, 0, mujoco.mjMAXCONPAIR, one)


def _definition(width: int, bits: int) -> str:
    number = float_type(bits)
    widen, narrow = ("bitcast", "bitcast") if bits == 64 else ("fpext", "fptrunc")

    def slot(tag: str, place: object) -> str:
        return (
            f"%{tag}.at = getelementptr [{width} x {number}], ptr %buffer, i64 {place}, i64 %lane"
        )

    def load(tag: str, place: int) -> str:
        return f"""{slot(tag, place)}
  %{tag}.raw = load {number}, ptr %{tag}.at
  %{tag} = {widen} {number} %{tag}.raw to double"""

    placing = []
    for side in range(2):
        start = 2 + side * _GEOM
        placing += [load(f"id{side}", start), f"%geom{side} = fptosi double %id{side} to i32"]
        parts = [("xpos", 3, i) for i in range(3)] + [("xmat", 9, i) for i in range(9)]
        for place, (field, size, i) in enumerate(parts + [("size", 3, i) for i in range(3)]):
            tag = f"{field}{side}.{i}"
            placing += [
                load(tag, start + 1 + place),
                f"%{tag}.to = getelementptr [{size} x double], ptr %{field}, i32 %geom{side}, i32 {i}",
                f"store double %{tag}, ptr %{tag}.to",
            ]
        placing += [
            f"%type{side}.at = getelementptr i32, ptr %types, i32 %geom{side}",
            f"%type{side} = load i32, ptr %type{side}.at",
        ]
    newline = "\n  "
    fields = ("model", "data", "xpos", "xmat", "size", "types", "colliders")
    unpacking = [
        f"%{field}.at = getelementptr %Workspace, ptr %workspace, i64 0, i32 {position}\n"
        f"  %{field} = load ptr, ptr %{field}.at"
        for position, field in enumerate(fields, 2)
    ]
    return f"""
%Workspace = type {{ i64, ptr, {", ".join(["ptr"] * len(fields))} }}
@workspaces = global ptr null
define internal void @narrow_phase(ptr %buffer) nounwind {{
start:
  %contacts = alloca [{_CONTACT * mujoco.mjMAXCONPAIR} x double]
  %ring = load ptr, ptr @workspaces
  %stack = ptrtoint ptr %contacts to i64
  %thread = lshr i64 %stack, 20
  %choice = urem i64 %thread, {WORKSPACE_CHOICES}
  %first.at = getelementptr ptr, ptr %ring, i64 %choice
  %first = load ptr, ptr %first.at
  br label %borrow
borrow:
  %workspace = phi ptr [%first, %start], [%following, %borrow]
  %following.at = getelementptr %Workspace, ptr %workspace, i64 0, i32 1
  %following = load ptr, ptr %following.at
  %was = atomicrmw xchg ptr %workspace, i64 1 acquire
  %is_free = icmp eq i64 %was, 0
  br i1 %is_free, label %borrowed, label %borrow
borrowed:
  {newline.join(unpacking)}
  br label %inspect
inspect:
  %lane = phi i64 [0, %borrowed], [%next_lane, %counted]
  {load("asks", 0)}
  %is_wanted = fcmp ogt double %asks, 0.5
  br i1 %is_wanted, label %collide, label %counted
collide:
  {load("margin", 1)}
  {newline.join(placing)}
  %collider.at = getelementptr [{int(mujoco.mjtGeom.mjNGEOMTYPES)} x ptr], ptr %colliders, i32 %type0, i32 %type1
  %collider = load ptr, ptr %collider.at
  %found = call i32 %collider(ptr %model, ptr %data, ptr %contacts, i32 %geom0, i32 %geom1, double %margin)
  %numbers.short = mul i32 %found, {_CONTACT}
  %numbers = zext i32 %numbers.short to i64
  %none = icmp eq i32 %found, 0
  br i1 %none, label %counted, label %copy
copy:
  %part = phi i64 [0, %collide], [%next_part, %copy]
  %part.at = getelementptr double, ptr %contacts, i64 %part
  %value = load double, ptr %part.at
  %value.lane = {narrow} double %value to {number}
  %place = add i64 %part, {_COUNT + 1}
  {slot("result", "%place")}
  store {number} %value.lane, ptr %result.at
  %next_part = add i64 %part, 1
  %copied = icmp eq i64 %next_part, %numbers
  br i1 %copied, label %counted, label %copy
counted:
  %count = phi i32 [0, %inspect], [0, %collide], [%found, %copy]
  %count.lane = sitofp i32 %count to {number}
  {slot("count", _COUNT)}
  store {number} %count.lane, ptr %count.at
  %next_lane = add i64 %lane, 1
  %is_last = icmp eq i64 %next_lane, {width}
  br i1 %is_last, label %finish, label %inspect
finish:
  store atomic i64 0, ptr %workspace release, align 8
  ret void
}}
"""
