"""The ids of Fancy Gym's own tasks, in both spellings."""

import dataclasses

from mjxshift.tasks.registry import Entry

_HERE = "mjxshift.tasks.fancy"
_SPARSE_REACH = {"sparse": True, "reward_weight": 200}
_SPARSE_JUMP = {"sparse": True, "height_weight": 10, "contact_weight": 2, "healthy_reward": 2}

_OLD_SPELLING = {
    "Reacher5d-v0": Entry(f"{_HERE}.reacher:Reacher"),
    "Reacher5dSparse-v0": Entry(f"{_HERE}.reacher:Reacher", _SPARSE_REACH),
    "Reacher7d-v0": Entry(f"{_HERE}.reacher:Reacher", {"n_links": 7}),
    "Reacher7dSparse-v0": Entry(f"{_HERE}.reacher:Reacher", {"n_links": 7, **_SPARSE_REACH}),
    "SimpleReacher-v0": Entry(f"{_HERE}.simple_reacher:SimpleReacher"),
    "LongSimpleReacher-v0": Entry(f"{_HERE}.simple_reacher:SimpleReacher", {"n_links": 5}),
    "ViaPointReacher-v0": Entry(f"{_HERE}.via_point_reacher:ViaPointReacher"),
    "HoleReacher-v0": Entry(f"{_HERE}.hole_reacher:HoleReacher"),
    "HopperJump-v0": Entry(f"{_HERE}.hopper_jump:HopperJump"),
    "HopperJumpSparse-v0": Entry(f"{_HERE}.hopper_jump:HopperJump", _SPARSE_JUMP),
    "HopperJumpOnBox-v0": Entry(f"{_HERE}.hopper_jump_on_box:HopperJumpOnBox"),
    "HopperThrow-v0": Entry(f"{_HERE}.hopper_throw:HopperThrow"),
    "HopperThrowInBasket-v0": Entry(f"{_HERE}.hopper_throw:HopperThrowInBasket"),
    "AntJump-v0": Entry(f"{_HERE}.height_jumps:AntJump"),
    "HalfCheetahJump-v0": Entry(f"{_HERE}.height_jumps:HalfCheetahJump"),
    "Walker2DJump-v0": Entry(f"{_HERE}.height_jumps:Walker2dJump"),
}

TASKS = _OLD_SPELLING | {
    f"fancy/{name}": dataclasses.replace(entry, alias=True) for name, entry in _OLD_SPELLING.items()
}
# Fancy Gym has a variant of it. Version 4 is the same task on the current MuJoCo bindings.
TASKS["Reacher-v2"] = Entry("mjxshift.tasks.gym.reacher:ReacherV4", alias=True)
