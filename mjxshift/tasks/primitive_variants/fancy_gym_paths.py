"""The built-in interfaces are also found under the dotted names of Fancy Gym's wrappers.

These are attributes of `mjxshift`, and not modules that you can import from.

- `mjxshift.dmc` has DeepMind Control's, such as `dmc.suite.ball_in_cup.MPWrapper`.
- `mjxshift.meta` has Meta-World's, such as `meta.goal_change_mp_wrapper.MPWrapper`.
- `mjxshift.open_ai` has that of Gymnasium's Reacher, `open_ai.mujoco.reacher_v2.MPWrapper`.
- `mjxshift.envs.mujoco` and `mjxshift.envs.classic_control` have those of Fancy Gym's own tasks,
  such as `envs.mujoco.reacher.MPWrapper`.
"""

from types import SimpleNamespace
from typing import Any

from mjxshift.references import import_reference


def _tree(table: dict[str, str]) -> SimpleNamespace:
    """From dotted paths, and the `module:name` under `mjxshift.tasks` that each leads to."""
    root = SimpleNamespace()
    for path, reference in table.items():
        *modules, name = path.split(".")
        node: Any = root
        for module in modules:
            node = vars(node).setdefault(module, SimpleNamespace())
        setattr(node, name, import_reference(f"mjxshift.tasks.{reference}"))
    return root


_DMC, _FANCY, _SAWYER = (f"primitive_variants.{name}" for name in ("dmc", "fancy", "metaworld"))
_JUMPERS = ("ant_jump", "half_cheetah_jump", "hopper_throw", "walker_2d_jump")

dmc = _tree(
    {
        "suite.ball_in_cup.MPWrapper": f"{_DMC}:BallInCupInterface",
        "suite.reacher.MPWrapper": f"{_DMC}:ReacherInterface",
        "suite.cartpole.MPWrapper": f"{_DMC}:CartpoleInterface",
        "suite.cartpole.TwoPolesMPWrapper": f"{_DMC}:CartpoleInterface",
        "suite.cartpole.ThreePolesMPWrapper": f"{_DMC}:CartpoleInterface",
        "manipulation.reach_site.MPWrapper": f"{_DMC}:ReachSiteInterface",
    }
)
meta = _tree(
    {
        "goal_object_change_mp_wrapper.MPWrapper": f"{_SAWYER}:NativeInterface",
        "object_change_mp_wrapper.MPWrapper": f"{_SAWYER}:NativeInterface",
        "goal_change_mp_wrapper.MPWrapper": f"{_SAWYER}:NativeGoalInterface",
        "goal_endeffector_change_mp_wrapper.MPWrapper": f"{_SAWYER}:NativeHandAndGoalInterface",
    }
)
open_ai = _tree({"mujoco.reacher_v2.MPWrapper": f"{_FANCY}:GymReacherInterface"})
classic_control = _tree(
    {
        "simple_reacher.MPWrapper": f"{_FANCY}:SimpleReacherInterface",
        "viapoint_reacher.MPWrapper": f"{_FANCY}:ViaPointReacherInterface",
        "hole_reacher.MPWrapper": f"{_FANCY}:HoleReacherInterface",
    }
)
mujoco = _tree(
    {
        "reacher.MPWrapper": f"{_FANCY}:ReacherInterface",
        "hopper_jump.MPWrapper": f"{_FANCY}:HopperJumpInterface",
        "box_pushing.MPWrapper": "box_pushing.interfaces:Interface",
        "box_pushing.ReplanMPWrapper": "box_pushing.interfaces:ReplanInterface",
        "beerpong.MPWrapper": "wam.interfaces:BeerPongInterface",
        "table_tennis.TT_MPWrapper": "wam.interfaces:TableTennisInterface",
        "table_tennis.TTVelObs_MPWrapper": "wam.interfaces:TableTennisInterface",
        **{f"{name}.MPWrapper": f"{_FANCY}:JumperInterface" for name in _JUMPERS},
    }
)
