"""A maze's grid of cells, each 1 m wide, centred on the origin with row 0 at the top."""

import functools
import importlib.util
import runpy
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from mjxshift.errors import UsageError, unknown_name
from mjxshift.tasks.mjcf import load_mjcf

WALL_HEIGHT = 0.4

_WALL, _EMPTY, _START, _GOAL, _EITHER = "10rgc"


class Layout:
    """Reads rows of 1 (wall), 0 (empty), `r` (start), `g` (goal) and `c` (either), or a name.

    Attributes:
        walls: (rows, columns) bools.
        starts, goals: the (n, 2) centres of the cells in which the ball and the goal can appear.
    """

    def __init__(self, maze_map: Any) -> None:
        cells = _cells(_named(maze_map) if isinstance(maze_map, str) else maze_map)
        self.walls = cells == _WALL
        starts, goals = (np.isin(cells, [mark, _EITHER]) for mark in (_START, _GOAL))
        self.starts, self.goals = (
            self.centre(np.argwhere(marked if marked.any() else cells == _EMPTY))
            for marked in (starts, goals)
        )
        apart = (self.goals[:, None] != self.starts).any(-1)
        if not (apart.size and apart.any(1).all()):
            raise UsageError(
                "'maze_map' needs a goal cell and, for each, another cell to start in."
            )

    def centre(self, cell: Any) -> Any:
        """Returns the x and y of cells given as row and column, both shaped (..., 2)."""
        return ((cell + 0.5 - np.array(self.walls.shape) / 2) * np.array([-1, 1]))[..., ::-1]

    def check_cell(self, name: str, cell: np.ndarray) -> None:
        rows, columns = self.walls.shape
        inside = (cell % 1 == 0).all() and (cell >= 0).all() and (cell < self.walls.shape).all()
        if not inside or self.walls[tuple(cell.astype(int))]:
            raise UsageError(
                f"start[{name!r}] must be the row and column of a free cell in the {rows} by "
                f"{columns} maze, not {cell.tolist()}."
            )

    def make_model(self) -> mujoco.MjModel:
        """Returns the suite's ball among these walls, with a site named `target` for the goal."""
        return load_mjcf(_suite() / "assets" / "point" / "point.xml", self._build)

    def _build(self, spec: mujoco.MjSpec) -> None:
        for cell in np.argwhere(self.walls):
            spec.worldbody.add_geom(
                name=f"block_{cell[0]}_{cell[1]}",
                type=mujoco.mjtGeom.mjGEOM_BOX,
                pos=[*self.centre(cell), WALL_HEIGHT / 2],
                size=[0.5, 0.5, WALL_HEIGHT / 2],
                contype=1,
                conaffinity=1,
                rgba=[0.7, 0.5, 0.3, 1],
            )
        site = spec.worldbody.add_site(name="target", pos=[0, 0, WALL_HEIGHT / 2])
        site.size[0], site.rgba = 0.2, [1, 0, 0, 0.7]


def _cells(rows: Any) -> np.ndarray:
    cells = np.array(rows, object)
    if cells.ndim != 2 or not np.isin(cells.astype(str), list("10rgc")).all():
        raise UsageError(
            "'maze_map' must be rows of equal length that hold 1 (wall), 0 (empty), 'r' (start), "
            "'g' (goal) or 'c' (either)."
        )
    return cells.astype(str)


def _named(name: str) -> Any:
    if name not in _suite_layouts():
        raise UsageError(unknown_name("maze", name, _suite_layouts()))
    return _suite_layouts()[name]


@functools.cache
def _suite_layouts() -> dict[str, Any]:
    contents = runpy.run_path(str(_suite() / "maze" / "maps.py"))
    return {name: value for name, value in contents.items() if isinstance(value, list)}


def _suite() -> Path:
    """Finds the suite's files without importing it, which registers ids and prints a notice."""
    package = importlib.util.find_spec("gymnasium_robotics")
    assert package is not None and package.origin is not None
    return Path(package.origin).parent / "envs"
