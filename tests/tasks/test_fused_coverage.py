"""Which tasks stay on the fused engine. Its numbers for these models are tested with the engine."""

import functools
import operator

import pytest

from mjxshift.envs.resolve import resolve
from mjxshift.envs.task_info import TaskInfo
from mjxshift.grids.default import default_grid
from mjxshift.physics.fused.coverage import unsupported
from mjxshift.tasks.registry import EXTRAS, entries
from shifts import build_stack

COVERED = """Ant-v5 Humanoid-v5 Swimmer-v5 Reacher-v5 InvertedPendulum-v5 InvertedDoublePendulum-v5
    PointMaze_Large-v3 dmc:cartpole-swingup dmc:cheetah-run dmc:hopper-hop dmc:walker-walk
    dmc:reacher-easy dmc:ball_in_cup-catch dmc:finger-spin Pusher-v5 FetchSlide-v4
    dmc:manipulator-insert_peg dmc:quadruped-escape AdroitHandDoor-v1
    metaworld:door-open-v3""".split()  # noqa: SIM905


@pytest.mark.parametrize("task_id", COVERED)
def test_fused_covers_a_task_under_every_axis_of_its_default_grid(task_id):
    if extra := entries()[task_id].extra:
        pytest.importorskip(EXTRAS[extra])
    info = TaskInfo(resolve(task_id).task)
    context = info.context()
    axes = {one["axis"]: one["shifts"] for one in default_grid(context)["grid"][1:]}
    # Meta-World's hand follows a mocap body, and has no gear. Nor does the grid vary a servo's.
    assert "mass" in axes and (
        "gear" in axes or task_id.startswith(("metaworld:", "Adroit", "dmc:quad"))
    )
    written = [info.writes_of(build_stack(shifts, context)) for shifts in axes.values()]
    varying = functools.reduce(operator.or_, written, info.writes)
    assert unsupported(info.mj_model, varying, info.reads) == []
