# The exports. Editors and type checkers read them here, and so does `__init__.py`.

from mjxshift.adapters.actors import bind_actor as bind_actor
from mjxshift.adapters.black_box.make_bb import make_bb as make_bb
from mjxshift.adapters.black_box.register import register as register, upgrade as upgrade
from mjxshift.adapters.black_box.time_wrappers import (
    TimeAwareObservation as TimeAwareObservation,
    ensure_finite_time as ensure_finite_time,
)
from mjxshift.adapters.make import (
    build_pipeline as build_pipeline,
    make as make,
    make_robust as make_robust,
    make_vec as make_vec,
    to_gymnasium as to_gymnasium,
)
from mjxshift.adapters.make_sb3 import make_sb3_vec as make_sb3_vec
from mjxshift.adapters.parameters import get_adapter as get_adapter
from mjxshift.adapters.record_video import RecordVideo as RecordVideo
from mjxshift.adapters.robustrllib import (
    RobustConfig as RobustConfig,
    load_config as load_config,
    make_env as make_env,
)
from mjxshift.collecting.collect import collect as collect
from mjxshift.core.env import Env as Env, Wrapper as Wrapper
from mjxshift.core.scene import Scene as Scene
from mjxshift.core.sensors import Sensor as Sensor
from mjxshift.core.state import State as State
from mjxshift.core.task import Outcome as Outcome, Task as Task
from mjxshift.envs.check import check_env_specs as check_env_specs
from mjxshift.envs.load import load as load
from mjxshift.envs.pixels import with_pixels as with_pixels
from mjxshift.errors import UsageError as UsageError
from mjxshift.evaluation.compare.compare import compare as compare
from mjxshift.evaluation.evaluate import evaluate as evaluate
from mjxshift.evaluation.results.files import load_result as load_result
from mjxshift.evaluation.results.result import Result as Result
from mjxshift.evaluation.rollout import rollout as rollout
from mjxshift.evaluation.search.search import search as search
from mjxshift.experiments.benchmark import benchmark as benchmark
from mjxshift.experiments.train import train as train
from mjxshift.experiments.watching import TrainingSnapshot as TrainingSnapshot
from mjxshift.learning.algorithms.ppo import Ppo as Ppo, PpoSettings as PpoSettings
from mjxshift.learning.algorithms.sac import Sac as Sac, SacSettings as SacSettings
from mjxshift.learning.building import learner as learner
from mjxshift.learning.collector import Collector as Collector, Experience as Experience
from mjxshift.learning.learner import (
    Learner as Learner,
    Progress as Progress,
    Settings as Settings,
    setting as setting,
)
from mjxshift.learning.methods.adversary import (
    AdversarySettings as AdversarySettings,
    AgainstAdversary as AgainstAdversary,
)
from mjxshift.learning.offline.iql import Iql as Iql, IqlSettings as IqlSettings
from mjxshift.learning.offline.learner import (
    Offline as Offline,
    OfflineSettings as OfflineSettings,
)
from mjxshift.learning.online import with_numbers as with_numbers
from mjxshift.learning.train import TrainingRun as TrainingRun
from mjxshift.policies.export import export_onnx as export_onnx
from mjxshift.policies.files import load_policy as load_policy, save_policy as save_policy
from mjxshift.policies.host import host_policy as host_policy
from mjxshift.policies.importing import import_policy as import_policy
from mjxshift.policies.policy import (
    Policy as Policy,
    with_key as with_key,
    with_memory as with_memory,
)
from mjxshift.policies.sb3 import import_sb3 as import_sb3
from mjxshift.policies.scripted import scripted_policy as scripted_policy
from mjxshift.rendering.camera_sensor import CameraSensor as CameraSensor
from mjxshift.rendering.cameras import FreeCamera as FreeCamera
from mjxshift.rendering.frames import Viewer as Viewer
from mjxshift.rendering.renderer import Renderer as Renderer
from mjxshift.samplers.task_sampler import TaskSampler as TaskSampler
from mjxshift.tasks.lookup import index_of as index_of, sensor_reading as sensor_reading
from mjxshift.tasks.mjcf import load_mjcf as load_mjcf
from mjxshift.tasks.playground.own import from_mjx_env as from_mjx_env
from mjxshift.tasks.primitive_variants.catalog import (
    ALL_DMC_MOVEMENT_PRIMITIVE_ENVIRONMENTS as ALL_DMC_MOVEMENT_PRIMITIVE_ENVIRONMENTS,
    ALL_FANCY_MOVEMENT_PRIMITIVE_ENVIRONMENTS as ALL_FANCY_MOVEMENT_PRIMITIVE_ENVIRONMENTS,
    ALL_GYM_MOVEMENT_PRIMITIVE_ENVIRONMENTS as ALL_GYM_MOVEMENT_PRIMITIVE_ENVIRONMENTS,
    ALL_METAWORLD_MOVEMENT_PRIMITIVE_ENVIRONMENTS as ALL_METAWORLD_MOVEMENT_PRIMITIVE_ENVIRONMENTS,
    ALL_MOVEMENT_PRIMITIVE_ENVIRONMENTS as ALL_MOVEMENT_PRIMITIVE_ENVIRONMENTS,
    MOVEMENT_PRIMITIVE_ENVIRONMENTS_FOR_NS as MOVEMENT_PRIMITIVE_ENVIRONMENTS_FOR_NS,
)
from mjxshift.tasks.primitive_variants.fancy_gym_paths import (
    dmc as dmc,
    meta as meta,
    open_ai as open_ai,
)
from mjxshift.tasks.primitive_variants.interface import (
    RawInterface as RawInterface,
    RawInterfaceWrapper as RawInterfaceWrapper,
)
from mjxshift.tasks.registry import register_task as register_task
from mjxshift.wrappers.auto_reset import AutoReset as AutoReset
from mjxshift.wrappers.black_box.transform import BlackBox as BlackBox
from mjxshift.wrappers.costs import JointLimitCost as JointLimitCost, VelocityCost as VelocityCost
from mjxshift.wrappers.discretizer import ActionDiscretizer as ActionDiscretizer
from mjxshift.wrappers.filter import Filter as Filter
from mjxshift.wrappers.observe_draws import ObserveDraws as ObserveDraws
from mjxshift.wrappers.standard_filters import (
    CastAction as CastAction,
    CastObservation as CastObservation,
    ClipAction as ClipAction,
    FlattenObservation as FlattenObservation,
    MapObservation as MapObservation,
    RescaleAction as RescaleAction,
    SelectObservation as SelectObservation,
    StackFrames as StackFrames,
)
from shifts import (
    ShiftError as ShiftError,
    ShiftSpec as ShiftSpec,
    ShiftWarning as ShiftWarning,
    register_mode as register_mode,
    register_parameter as register_parameter,
)

__version__: str
