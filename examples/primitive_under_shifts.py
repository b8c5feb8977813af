"""Searches for a movement primitive with and without shifts, and evaluates both under them.

A ProMP (probabilistic movement primitive) describes a whole movement by a few weights. Here an arm
with five links must bring its tip to the floor of a pit without touching it, and CMA-ES searches
for the weights. With exact motors, the best movement stops just above the floor, so a small error
makes it collide. The movement found with inexact motors keeps a margin. Run it from any folder:

    python examples/primitive_under_shifts.py
"""

import mjxshift

TASK = "HoleReacherProMP-v0"
# CMA-ES finds one movement for all episodes, so the pit and the arm's first pose must be fixed.
SCENE = {"hole_x": 3.0, "hole_width": 1.5, "hole_depth": 0.3, "random_start": False}
# In every episode, each joint turns up to 10% faster or slower than it is told to.
GEARS = {"param": "actuator_gear", "index": "all", "low": 0.9, "high": 1.1, "independent": True}
INEXACT = {"target": "dynamics", "mode": "uniform", "params": GEARS}
COLLISION_PENALTY = 100


def main() -> None:
    print("Mean return (0 is perfect), and the share of episodes with a collision:")
    print(f"{'searched with':16}{'exact motors':>18}{'inexact motors':>18}")
    for name, shifts in {"exact motors": [], "inexact motors": [INEXACT]}.items():
        # A step is a whole episode. A wider first search would mostly crash into the ground.
        run = mjxshift.train(
            TASK, "cmaes", shifts, steps=40_000, task_kwargs=SCENE, initial_std=0.2
        )
        # Without a grid, `shifts` gives the two conditions `nominal` and `shifted`.
        result = mjxshift.evaluate(TASK, run.policy, shifts=[INEXACT], episodes=200, **SCENE)
        row = f"{name:16}"
        for condition in ("nominal", "shifted"):
            returns = result[condition].returns
            row += f"{returns.mean():12.2f}{(returns <= -COLLISION_PENALTY).mean():6.0%}"
        print(row)


if __name__ == "__main__":
    main()
