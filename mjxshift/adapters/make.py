"""The functions that give Gymnasium environments."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from mjxshift.adapters.actors import with_jax_actors
from mjxshift.adapters.conversions import with_floats
from mjxshift.adapters.hosted_vector import HostedVectorEnv
from mjxshift.adapters.single import GymnasiumEnv
from mjxshift.adapters.torch_actor import jax_actor
from mjxshift.adapters.vector import GymnasiumVectorEnv, checked_count, read_mode
from mjxshift.core.env import Env
from mjxshift.core.episode_keys import checked_seed, shift_seeds
from mjxshift.devices import AUTO, HOST, on_device
from mjxshift.envs.originals import Standing
from mjxshift.envs.resolve import TaskLike
from mjxshift.envs.shift_files import ShiftsLike, read_shifts
from mjxshift.envs.shifted import Use
from mjxshift.envs.spec import TaskSpec
from mjxshift.envs.step_costs import (
    ROUND_TRIP,
    card_step,
    host_step,
    on_card_if_faster,
    trial_device,
)
from mjxshift.errors import UsageError
from mjxshift.forks import refuse_before_fork, refuse_in_fork
from mjxshift.hosted.resets import FirstSeed
from mjxshift.hosted.shifted import HostedShifts
from mjxshift.tasks.originals.ids import was_hosted
from mjxshift.wrappers.filter import actor_inside
from shifts.spec import as_spec


def make(task_id: TaskLike, seed: int | None = None, **kwargs: Any) -> gymnasium.Env:
    """Returns any task, native or hosted, as a Gymnasium environment.

    `reset(seed=s)` begins the episode that `evaluate` runs with the seed `s`. Without a seed the
    random streams run on. `reset(options=...)` takes the task's start keys, such as `qpos`, `qvel`
    or `goal`. `info` holds the task's entries (zeros at a reset), the shifts' draws, `diverged` and
    `unphysical`. A diverged episode is terminated, with a zero reward and observation.

    A task of another suite keeps that suite's float64 observation space, so a saved agent loads
    onto it, but the numbers are computed in JAX's precision. Environments of a built-in task share
    their compiled code if they have no transforms and differ only in their shifts' numbers. On the
    `mujoco` engine each step pays for a call from JAX back into Python, so for one small model the
    hosted original is faster. One episode always computes on the host, even beside a GPU.

    Args:
        task_id: an id, a task card, a `Task`, or a Gymnasium environment, its class or a function
            that returns it.
        seed: seeds the action space, and the first reset unless that has a seed of its own.
        **kwargs: `shifts`, `transforms`, `engine`, `actor` (the policy that an attack aims at),
            `render_mode` and the viewer's arguments. All others go to the task.
    """
    env = _make(task_id, seed, seed, **kwargs)
    if seed is not None:
        env.action_space.seed(checked_seed(seed))
    return env


def make_robust(
    task_id: TaskLike, shifts: ShiftsLike = None, seed: int | None = None, **kwargs: Any
) -> gymnasium.Env:
    """Returns a task under shifts, with the arguments in RobustRLlib's order.

    Args:
        task_id: the task, in any form that `make` takes.
        shifts: the shifts to apply.
        seed: seeds only the shifts, and not the task or the action space.
        **kwargs: as for `make`.
    """
    return _make(task_id, None, seed, shifts=shifts, **kwargs)


def build_pipeline(
    env: gymnasium.Env, shifts: ShiftsLike, seed: int | None = None
) -> gymnasium.Env:
    """Returns an existing Gymnasium environment under shifts.

    The result may be a new environment, so set attributes on what this returns.

    Around a hosted environment, shifts of observations, actions, rewards, costs and delays need
    only suitable spaces. What `dynamics` shifts reach depends on the unwrapped environment:

    | It has | Parameters |
    |---|---|
    | A MuJoCo `model` and `data` | All those of a MuJoCo task |
    | A Box2D `world` | `gravity`, and the `friction` of all fixtures |
    | `shift_parameters` | The attributes that it lists, or that it maps names to by dotted paths |

    A MuJoCo environment also takes `push`, `transition` and `appearance` shifts and, if it has a
    `frame_skip`, `substep`. LunarLander also has `enable_wind`, `wind_power`, `turbulence_power`,
    `main_engine_power`, `side_engine_power`, and `engine_power` for both engines. Edits act after
    the environment's own reset, in which LunarLander takes one step, and are taken back before the
    next reset.

    Args:
        env: any Gymnasium environment.
        shifts: the shifts to add.
        seed: seeds the shifts, for as long as `reset` is given no seed.
    """
    if not isinstance(env, gymnasium.Env):
        raise UsageError(
            f"build_pipeline takes a Gymnasium environment, not {env!r}. For an id or a Task, "
            "use make_robust."
        )
    shifts = with_jax_actors(read_shifts(shifts))
    if shifts:
        refuse_in_fork()
    if isinstance(env, GymnasiumEnv):
        env.take_writes()
        if env.task_spec is not None and not env.task_spec.all_transforms:
            return env.with_shifts(shifts, seed)
    return HostedShifts(env, shifts, seed, wait_for_actor=True)


def make_vec(
    task_id: TaskLike,
    num_envs: int,
    shifts: ShiftsLike = None,
    *,
    seed: int | None = None,
    autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
    arrays: str = "numpy",
    transforms: Iterable[Any] = (),
    engine: str = "auto",
    actor: Callable[[Any], Any] | None = None,
    **kwargs: Any,
) -> VectorEnv:
    """Returns a Gymnasium `VectorEnv` whose episodes, called lanes, advance in one compiled step.

    After `reset(seed=s)`, lane `i` plays the episodes of a single environment after
    `reset(seed=s + i)`. `seed` may also be a list. A hosted task runs in a `SyncVectorEnv`.

    The `options` of `reset` choose the starts, for that reset only:

    | `options` | Meaning |
    |---|---|
    | `{"goal": goal}` | All lanes get this start. |
    | `{"goal": goals}` | With a leading axis of `num_envs`, lane `i` gets `goals[i]`. |
    | `[options, None, ...]` | Each lane gets its own options, which may have different keys. |
    | `{"per_lane": [...], ...}` | The same list, which overrides the other keys beside it. |
    | `{"reset_mask": mask, ...}` | Only the lanes where `mask` is true are reset. |

    Arrays and lists have an entry for every lane, also beside a mask. A shape that could be read
    both ways is one start for all lanes, with a warning. A refused reset of a native batch changes
    nothing. A hosted task does not say what shapes it expects, so use the list there; only `qpos`
    and `qvel` of an `original:` id may have a lane axis. A start of the right shape whose value the
    task cannot take, such as a `low` above its `high`, gives an episode that has `diverged`.

    A primitive task's `info` keeps its per-step entries padded to the longest plan. A pickle or a
    deep copy goes on with the same episodes; Box2D's tasks and Meta-World's originals cannot keep
    theirs, and warn. On a native batch `get_attr` reads the task's attributes, and setting one is
    refused, so give it as an argument or a shift.

    Beside a GPU the batch computes on the host unless it is predicted to be faster on the card,
    which is from about 1,000 Hoppers, 700 Go1s or six pictures of 32 x 32 on. Without pictures, a
    batch whose physics cannot run on the card stays on the host, and one with `engine="mjx"` stays
    on the card. To choose, make it inside `with jax.default_device("gpu")`, or `"cpu"`. None of
    this has run on a GPU.

    Args:
        task_id: the task, in any form that `make` takes.
        num_envs: the number of lanes.
        shifts: the shifts of every lane. Each episode makes its own draws.
        seed: stands for that of a first reset that is given none, and seeds the action space.
        autoreset_mode: what follows an episode's last step. With `next_step`, the next `step`
            ignores that lane's action and returns a first observation with the reward 0. With
            `same_step`, the last step returns the new first observation, and `info` holds
            `final_obs` and `final_info`. With `disabled`, you reset the lane by `reset_mask`.
        arrays: `numpy`, or `jax` for results on JAX's default device. With `jax`, `final_obs` is a
            whole batch, which is valid where `_final_obs` is true.
        transforms: the transforms of every lane, innermost first.
        engine: the physics engine.
        actor: the policy that an attack aims at.
        **kwargs: `render_mode` (`rgb_array` or `depth_array`) and the viewer's arguments. All
            others go to the task.
    """
    count, mode = checked_count(num_envs), read_mode(autoreset_mode)
    spec, actor = _read_spec(task_id, kwargs, shifts, transforms, engine), jax_actor(actor)
    if spec.recipe.hosted:
        if arrays != "numpy":
            raise UsageError(f"{spec.recipe.name} is hosted, so its arrays are NumPy's.")
        seeds = [None if seed is None else checked_seed(seed) + i for i in range(count)]
        envs = [_adapt(spec, s, s, actor) for s in seeds]
        if len({id(env.unwrapped) for env in envs}) < count:
            raise UsageError("One environment cannot fill a batch. Give a function that makes it.")
        vector: VectorEnv = HostedVectorEnv([lambda e=e: e for e in envs], autoreset_mode=mode)  # type: ignore[misc]
    else:
        env, device = _batched(spec, actor, count)
        own_seeds = shift_seeds(spec.shifts, None)
        vector = GymnasiumVectorEnv(env, count, seed, own_seeds, mode, arrays, **spec.view)
        vector.keep_to(device)
        if arrays == "numpy" and was_hosted(spec.card.env_id) and not spec.transforms:
            # As when it was hosted. Other primitive variants have always had float32 contexts.
            space = with_floats(vector.single_observation_space, float)
            vector.single_observation_space = space
            vector.observation_space = batch_space(space, count)
        again = {"transforms": spec.transforms, "engine": engine, "actor": actor, **spec.arguments}
        vector.remake = functools.partial(
            make_vec, spec.card, count, spec.shifts, autoreset_mode=mode, arrays=arrays, **again
        )
    if seed is not None:
        vector.action_space.seed(checked_seed(seed))
    return vector


def to_gymnasium(
    env: Env, num_envs: int | None = None, seed: int | None = None, **kwargs: Any
) -> Any:
    """Returns a pure environment as a Gymnasium one. It computes on the device where `load` does.

    Args:
        env: a pure environment, such as `load` returns, without `AutoReset`.
        num_envs: if it is given, the result is a vector environment of so many lanes.
        seed: stands for that of a first reset that is given none.
        **kwargs: `render_mode` and the viewer's arguments, and for a vector environment
            `autoreset_mode` and `arrays`.
    """
    if num_envs is None:
        return GymnasiumEnv(env, seed, seed, **kwargs)
    return GymnasiumVectorEnv(env, num_envs, seed, **kwargs)


def _batched(spec: TaskSpec, actor: Any, count: int) -> tuple[Env, str]:
    """Returns the environment for the device that steps so many sooner, and that device."""
    with on_device(device := trial_device(spec.engine)):
        stack = spec.stack(actor_inside(actor, spec.all_transforms))
        make_env = functools.partial(spec.native, stack, use=Use(count, known_numbers=True))
        env = make_env()

    def gain(other: Env, physics_on_host: bool) -> float:
        on_card = ROUND_TRIP + card_step(other, count, physics_on_host, has_threads=False)
        return host_step(env, count) - on_card

    if device == HOST and (other := on_card_if_faster(env, make_env, gain)) is not None:
        return other, AUTO
    return env, device


def _make(
    task: TaskLike,
    task_seed: int | None,
    shift_seed: int | None,
    /,
    *,
    shifts: ShiftsLike = None,
    transforms: Iterable[Any] = (),
    engine: str = "auto",
    actor: Callable[[Any], Any] | None = None,
    **kwargs: Any,
) -> gymnasium.Env:
    spec = _read_spec(task, kwargs, shifts, transforms, engine, "first")
    env = _adapt(spec, task_seed, shift_seed, jax_actor(actor))
    if spec.needs_jax:
        refuse_before_fork()
    if isinstance(env, GymnasiumEnv):
        # A copy is made from these, by when a file may have changed or an iterator run out.
        if not isinstance(shifts, list | tuple):
            shifts = [dict(vars(as_spec(shift))) for shift in spec.shifts]
        given = {"shifts": shifts, "transforms": spec.transforms, "actor": actor}
        again = {"task_id": task, "engine": engine} | {k: v for k, v in given.items() if v}
        name = re.sub(r"[^\w:.-]+", "-", spec.recipe.name) or "Task"
        entry_point = "mjxshift.adapters.registration:create"
        env.spec = EnvSpec(
            name, entry_point, order_enforce=False, disable_env_checker=True, kwargs=again | kwargs
        )
    return env


def _read_spec(
    task: TaskLike,
    kwargs: dict[str, Any],
    shifts: ShiftsLike,
    transforms: Any,
    engine: str,
    original: Standing = "if needed",
) -> TaskSpec:
    shifts = with_jax_actors(read_shifts(shifts))
    return TaskSpec.read(task, kwargs, shifts, transforms, engine, draws=True, original=original)


def _adapt(
    spec: TaskSpec, task_seed: int | None, shift_seed: int | None, actor: Any
) -> gymnasium.Env:
    if not spec.recipe.hosted:
        return GymnasiumEnv(spec, task_seed, shift_seed, actor, **spec.view)
    env = spec.hosted(actor, seed=shift_seed, wait_for_actor=actor is None)
    return env if task_seed is None else FirstSeed(env, task_seed)
