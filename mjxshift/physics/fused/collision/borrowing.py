"""LLVM text for functions that call MuJoCo, lane by lane.

Such a call needs a model and data of its own, which the function borrows from the `Workspaces`
that `@workspaces` points at. Its arguments and results pass through the `%buffer`.
"""

from typing import NamedTuple

from mjxshift.physics.fused.codegen.arithmetic_text import float_type
from mjxshift.physics.fused.codegen.memory import Buffer, Foreign
from mjxshift.physics.fused.codegen.tracer import Mask, Scalar, select
from mjxshift.physics.fused.codegen.transfers import ADDRESS_PARTS, joined_address
from mjxshift.physics.fused.collision.shapes import Geom
from mjxshift.physics.fused.collision.workspaces import WORKSPACE_CHOICES, WORKSPACE_FIELDS

GEOM = 16
"""The places that a geom takes in the buffer: its number, position, rotation and size."""

# MuJoCo stops the process on some errors, so it never sees a state that has blown up.
_FARTHEST = 1e6

BORROWER = Foreign(
    "borrow",
    lambda width, bits: (
        f"""
%Workspace = type {{ i64, ptr, {", ".join(["ptr"] * len(WORKSPACE_FIELDS))} }}
@workspaces = global ptr null
define internal ptr @borrow(ptr %local) nounwind {{
start:
  %ring = load ptr, ptr @workspaces
  %stack = ptrtoint ptr %local to i64
  %thread = lshr i64 %stack, 20
  %choice = urem i64 %thread, {WORKSPACE_CHOICES}
  %first.at = getelementptr ptr, ptr %ring, i64 %choice
  %first = load ptr, ptr %first.at
  br label %try
try:
  %workspace = phi ptr [%first, %start], [%following, %try]
  %following.at = getelementptr %Workspace, ptr %workspace, i64 0, i32 1
  %following = load ptr, ptr %following.at
  %was = atomicrmw xchg ptr %workspace, i64 1 acquire
  %is_free = icmp eq i64 %was, 0
  br i1 %is_free, label %borrowed, label %try
borrowed:
  ret ptr %workspace
}}
"""
    ),
)


def geom_arguments(number: Scalar, geom: Geom) -> list[Scalar]:
    return [number * 1.0, *geom.position, *geom.rotation.flat, *geom.size]


def ask(buffer: Buffer, function: Foreign, wanted: Mask, arguments: list[Scalar]) -> None:
    """Calls `function` on a buffer that starts with whether the lane asks, then `arguments`."""
    is_sound = wanted & (sum(map(abs, arguments)) < _FARTHEST)
    for place, value in enumerate([select(is_sound, 1.0, 0.0), *arguments]):
        buffer[place] = value
    buffer.pass_to(function._replace(needs=(BORROWER,)))


class LaneText(NamedTuple):
    """Reads and writes the buffer for the lane `%lane`. MuJoCo's numbers are doubles."""

    width: int
    bits: int

    def function(self, name: str, doubles: int, body: str) -> str:
        """Returns a function that runs `body` for each lane that asks.

        The body has each of `WORKSPACE_FIELDS`, and `%local`, which is room for so many `doubles`.
        """
        fields = "\n  ".join(
            f"%{field}.at = getelementptr %Workspace, ptr %workspace, i64 0, i32 {position}\n"
            f"  %{field} = load ptr, ptr %{field}.at"
            for position, field in enumerate(WORKSPACE_FIELDS, 2)
        )
        return f"""
define internal void @{name}(ptr %buffer) nounwind {{
start:
  %local = alloca [{doubles} x double]
  %workspace = call ptr @borrow(ptr %local)
  {fields}
  br label %inspect
inspect:
  %lane = phi i64 [0, %start], [%next_lane, %advance]
  {self.load("asks", 0)}
  %is_wanted = fcmp ogt double %asks, 0.5
  br i1 %is_wanted, label %answer, label %advance
answer:
  {body}
  br label %advance
advance:
  %next_lane = add i64 %lane, 1
  %is_last = icmp eq i64 %next_lane, {self.width}
  br i1 %is_last, label %finish, label %inspect
finish:
  store atomic i64 0, ptr %workspace release, align 8
  ret void
}}
"""

    def load(self, tag: str, place: object) -> str:
        number, widen = float_type(self.bits), "bitcast" if self.bits == 64 else "fpext"
        return f"""{self._slot(tag, place)}
  %{tag}.raw = load {number}, ptr %{tag}.slot
  %{tag} = {widen} {number} %{tag}.raw to double"""

    def store(self, tag: str, place: object) -> str:
        number, narrow = float_type(self.bits), "bitcast" if self.bits == 64 else "fptrunc"
        return f"""{self._slot(tag, place)}
  %{tag}.raw = {narrow} double %{tag} to {number}
  store {number} %{tag}.raw, ptr %{tag}.slot"""

    def place_geom(self, suffix: object, start: int) -> str:
        """Puts the geom at `start` into the workspace; defines `%geom` and `%type`, suffixed."""
        geom = f"%geom{suffix}"
        lines = [self.load(f"id{suffix}", start), f"{geom} = fptosi double %id{suffix} to i32"]
        fields = (("xpos", 3), ("xmat", 9), ("size", 3))
        parts = [(field, size, i) for field, size in fields for i in range(size)]
        for place, (field, size, i) in enumerate(parts, start + 1):
            tag = f"{field}{suffix}.{i}"
            lines += [
                self.load(tag, place),
                f"%{tag}.to = getelementptr [{size} x double], ptr %{field}, i32 {geom}, i32 {i}",
                f"store double %{tag}, ptr %{tag}.to",
            ]
        lines += [
            f"%top{suffix}.at = getelementptr ptr, ptr %tops, i32 {geom}",
            f"%top{suffix} = load ptr, ptr %top{suffix}.at",
            f"store double %size{suffix}.2, ptr %top{suffix}",
            f"%type{suffix}.at = getelementptr i32, ptr %types, i32 {geom}",
            f"%type{suffix} = load i32, ptr %type{suffix}.at",
        ]
        return "\n  ".join(lines)

    def place_terrain(self, start: int) -> str:
        """Turns the workspace to the heights whose address, in parts, is at `start`."""
        parts = [f"terrain{part}" for part in range(ADDRESS_PARTS)]
        loads = [self.load(part, place) for place, part in enumerate(parts, start)]
        joined = joined_address("own", parts, "double", "i64")
        return "\n  ".join([*loads, joined, "store i64 %own, ptr %terrain"])

    def _slot(self, tag: str, place: object) -> str:
        vector = f"[{self.width} x {float_type(self.bits)}]"
        return f"%{tag}.slot = getelementptr {vector}, ptr %buffer, i64 {place}, i64 %lane"
