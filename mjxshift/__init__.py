"""How an RL policy holds up when the world shifts.

Each name is imported when it is first used, so that the command line starts without JAX.
"""

import importlib.util
from pathlib import Path
from typing import Any

from mjxshift.adapters.registration import register_with_gymnasium

_EXPORTS = {
    "shifts": "ShiftError ShiftSpec ShiftWarning register_mode register_parameter",
    "mjxshift.errors": "UsageError",
    "mjxshift.core.env": "Env Wrapper",
    "mjxshift.core.scene": "Scene",
    "mjxshift.core.sensors": "Sensor",
    "mjxshift.rendering.camera_sensor": "CameraSensor",
    "mjxshift.rendering.cameras": "FreeCamera",
    "mjxshift.rendering.renderer": "Renderer",
    "mjxshift.rendering.frames": "Viewer",
    "mjxshift.envs.pixels": "with_pixels",
    "mjxshift.samplers.task_sampler": "TaskSampler",
    "mjxshift.core.state": "State",
    "mjxshift.core.task": "Outcome Task",
    "mjxshift.tasks.lookup": "index_of sensor_reading",
    "mjxshift.tasks.mjcf": "load_mjcf",
    "mjxshift.tasks.registry": "register_task",
    "mjxshift.tasks.primitive_variants.interface": "RawInterface RawInterfaceWrapper",
    "mjxshift.tasks.primitive_variants.dmc": "dmc",
    "mjxshift.tasks.primitive_variants.catalog": """MOVEMENT_PRIMITIVE_ENVIRONMENTS_FOR_NS
        ALL_MOVEMENT_PRIMITIVE_ENVIRONMENTS ALL_FANCY_MOVEMENT_PRIMITIVE_ENVIRONMENTS
        ALL_GYM_MOVEMENT_PRIMITIVE_ENVIRONMENTS ALL_DMC_MOVEMENT_PRIMITIVE_ENVIRONMENTS
        ALL_METAWORLD_MOVEMENT_PRIMITIVE_ENVIRONMENTS""",
    "mjxshift.wrappers.black_box.transform": "BlackBox",
    "mjxshift.envs.load": "load",
    "mjxshift.wrappers.observe_draws": "ObserveDraws",
    "mjxshift.policies.policy": "Policy with_key with_memory",
    "mjxshift.policies.host": "host_policy",
    "mjxshift.policies.scripted": "scripted_policy",
    "mjxshift.policies.files": "load_policy save_policy",
    "mjxshift.learning.algorithms.registry": "learner",
    "mjxshift.learning.train": "TrainingRun train",
    "mjxshift.evaluation.evaluate": "evaluate",
    "mjxshift.evaluation.compare.compare": "compare",
    "mjxshift.evaluation.search.search": "search",
    "mjxshift.wrappers.auto_reset": "AutoReset",
    "mjxshift.envs.check": "check_env_specs",
    "mjxshift.wrappers.discretizer": "ActionDiscretizer",
    "mjxshift.wrappers.filter": "Filter",
    "mjxshift.wrappers.standard_filters": "CastAction CastObservation ClipAction FlattenObservation "
    "MapObservation RescaleAction SelectObservation StackFrames",
    "mjxshift.adapters.make": "build_pipeline make make_robust make_vec to_gymnasium",
    "mjxshift.adapters.black_box.make_bb": "make_bb",
    "mjxshift.adapters.black_box.register": "register upgrade",
    "mjxshift.adapters.actors": "bind_actor",
    "mjxshift.adapters.robustrllib": "RobustConfig load_config make_env",
    "mjxshift.adapters.parameters": "get_adapter",
    "mjxshift.adapters.record_video": "RecordVideo",
    "mjxshift.policies.sb3": "import_sb3",
    "mjxshift.evaluation.results.result": "Result",
    "mjxshift.evaluation.results.files": "load_result",
    "mjxshift.evaluation.rollout": "rollout",
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

__all__ = sorted(_HOMES)


def _refuse_shadows() -> None:
    """Python looks beside the user's script first, where `shifts.py` is a natural name."""
    for name in ("shifts", "primitives"):
        found = getattr(importlib.util.find_spec(name), "origin", None)
        ours = Path(__file__).parents[1] / name / "__init__.py"
        if found and Path(found).resolve() != ours.resolve():
            raise ImportError(f"{found} shadows mjxshift's package {name!r}. Rename it.")


_refuse_shadows()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'mjxshift' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__


register_with_gymnasium()
