"""The episodes that are recorded from the original and replayed."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

RECORDING = Path(__file__).with_name("recorded.npz")
MODES = [f"{robot}-{play}" for robot in ("3dof", "7dof") for play in ("hit", "defend")]
MODES += ["7dof-hit-airhockit2023", "7dof-defend-airhockit2023"]
# What the case with shifts multiplies the plant by, and the physics steps in its control step.
MASS, GEAR, TIMESTEP, SUBSTEPS = 1.3, 0.8, 0.75, 32


class Shot(NamedTuple):
    """The puck's start on the table, how the arm moves, and the most steps that are played."""

    position: tuple
    velocity: tuple
    arm: str
    steps: int = 40


class Case(NamedTuple):
    mode: str
    shots: list
    arguments: Mapping = {}
    is_shifted: bool = False


FLAIL = Shot((-0.2, 0.4), (-0.5, 0.1, 30), "flail", 12)
HITS = [
    Shot((-0.7, 0.03), (-0.2, 0, 1), "chase", 45),
    Shot((0.6, 0.05), (2, 0.1, 0), "hold"),  # a goal
    Shot((0.5, 0.4), (2, 1.5, 5), "hold"),  # off the side and the far end
    FLAIL,
]
DEFENCES = [
    Shot((-0.5, 0.02), (-2.5, 0, 8), "hold", 20),
    Shot((-0.55, 0.05), (-0.3, -0.05, 0), "chase", 45),
    Shot((-0.4, -0.42), (-2.5, -1, -6), "hold", 22),  # off the side and the near end
    Shot((-0.3, -0.3), (-0.12, 0, 0), "hold"),  # comes to rest
    Shot((-0.6, 0.1), (-2.5, -0.05, 0), "hold"),  # a goal
    Shot((-0.1, 0.3), (1, 0, 0), "hold"),  # goes back over the line
    Shot((-0.75, 0.0), (-0.2, 0, 0), "hold", 20),  # is stopped by the mallet
    FLAIL,
]
CASES = {mode: Case(mode, DEFENCES if "defend" in mode else HITS) for mode in MODES}
CASES |= {
    f"order{order}": Case("3dof-hit", [FLAIL, HITS[0]._replace(steps=8)], arguments)
    for order in (1, 2, 4, 5, -1, None)
    for arguments in [{"interpolation_order": order, "moving_init": False}]
}
CASES["native_ccd"] = Case("3dof-defend", DEFENCES[:1], {"native_ccd": True})
CASES["horizon"] = Case(MODES[-1], DEFENCES[3:4], {"horizon": 5, "interpolation_order": 4})
CASES["shifted"] = Case("7dof-hit", [HITS[0], FLAIL], is_shifted=True)
