"""Turns a Stable-Baselines3 checkpoint into a policy that JAX runs.

Its files are pickles, which can run code when they are opened: import only those that you trust.
"""

import pickle
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import jax
import numpy as np

from mjxshift.errors import UsageError
from mjxshift.files import PathLike
from mjxshift.policies.frame_stack import FrameStackPolicy
from mjxshift.policies.mlp import MlpPolicy
from mjxshift.policies.probes import TOLERANCE
from mjxshift.policies.provenance import Provenance, with_provenance
from mjxshift.policies.sb3_graph import BoundedGraphPolicy, with_bounds
from mjxshift.policies.sb3_model import Sb3Model, is_picture
from mjxshift.policies.sb3_network import NotAnMlpError, converted
from mjxshift.policies.sb3_pipeline import (
    Normalize,
    StackOnZeros,
    Stage,
    joined,
    normalization_after,
    parts_of,
    run_stages,
    shapes_of,
)
from mjxshift.policies.sb3_statistics import choose_statistics, shows_normalization
from mjxshift.tasks.registry import require_extra
from shifts.arguments import convert
from shifts.spaces import shapes_in

_PROBES = 256
_GIVE_STATISTICS = "Give the file that VecNormalize.save wrote, as `vecnormalize` (--vecnormalize)."

Shapes = dict[str, tuple[int, ...]]
Sb3Policy = MlpPolicy | FrameStackPolicy | BoundedGraphPolicy


class Imported(NamedTuple):
    """`is_whole` is None if the checkpoint does not show whether statistics are missing."""

    policy: Sb3Policy
    is_whole: bool | None


def import_sb3(
    checkpoint: PathLike, vecnormalize: PathLike | None = None, frame_stack: int | None = None
) -> Sb3Policy:
    """Returns the deterministic policy of a checkpoint of Stable-Baselines3 or sb3-contrib.

    It needs the extra `sb3`. The policy holds the normalisation, the stacked frames and the bounds
    of the action, and has been checked against the checkpoint's own `predict`. A checkpoint is a
    pickle, which can run code, so import only those that you trust.

    It covers PPO, A2C, SAC, TD3, DDPG, DQN and TQC, with or without gSDE. It also covers
    RecurrentPPO, with any number of layers and a shared or separate LSTM. The actor's LSTM state
    becomes the policy's memory, so episodes still run in batches. `MultiInputPolicy` and features
    extractors of your own work within the limits of an import from PyTorch. TQC and RecurrentPPO
    also need `pip install sb3-contrib`, which the extra does not include.

    A policy on pictures or on discrete observations must be given to `import_policy` as a live
    model. A subclass with a `predict` of its own cannot be imported, but `evaluate` calls it on the
    host.

    Args:
        checkpoint: the `.zip` file that `model.save` wrote.
        vecnormalize: the file that `VecNormalize.save` wrote, if the model was trained under one.
        frame_stack: the `n_stack` of the model's `VecFrameStack`. You can leave it out if the stack
            was around the `VecNormalize`, because the two files then show it. An episode begins
            with frames of zeros, as in training, whereas the transform `StackFrames` begins with
            copies of the first observation.
    """
    return read_checkpoint(checkpoint, vecnormalize, frame_stack).policy


def read_checkpoint(
    checkpoint: PathLike, vecnormalize: PathLike | None, frame_stack: int | None
) -> Imported:
    require_extra("sb3", "Importing a Stable-Baselines3 checkpoint")
    source, record = _load_policy(Path(checkpoint))
    shapes = _box_shapes(source.observation_space)
    normalizer = None if vecnormalize is None else _load_normalizer(Path(vecnormalize))
    inner = shapes if normalizer is None else _box_shapes(normalizer.observation_space)
    frame_stack = convert("frame_stack", frame_stack, int | None)
    if inner == shapes:
        stack = _stated_stack(shapes, frame_stack)
    else:
        stack = _stack_between(inner, shapes)
        if stack is None or not _is_stack_of(normalizer, source, stack):
            raise UsageError(f"{vecnormalize} is for other observations than the checkpoint takes.")
        if frame_stack not in (None, stack.count):
            raise UsageError(f"The checkpoint stacks {stack.count} frames, not {frame_stack}.")
    statistics, problem = choose_statistics(record, normalizer, _GIVE_STATISTICS)
    if problem:
        warnings.warn(problem, stacklevel=3)
    is_inside = statistics is not None and all(
        part.shape[1:] != shapes[key] for key, part in statistics.scaling.items()
    )
    ordered = (statistics, stack) if is_inside else (stack, statistics)
    stages: list[Stage] = [stage for stage in ordered if stage is not None]
    policy: Sb3Policy
    try:
        policy = _assembled(source, stages, stack)
        _check(policy, source, stages, stack)
    # A plain network also refuses features that an extractor has given another size.
    except (NotAnMlpError, UsageError):
        policy = _as_graph(source, stages, stack)
    if problem:
        policy = with_provenance(policy, Provenance(caveats=(problem,)))
    is_open = normalizer is None and statistics is None and shows_normalization(record) is None
    return Imported(policy, None if is_open else not problem)


def import_model(agent: Any, observations: gymnasium.Space | None) -> BoundedGraphPolicy:
    """Imports a live model with its wrappers, for a task's `observations` or else for its own."""
    from mjxshift.policies.pytorch.sb3 import model_policy

    model = Sb3Model(agent)
    observations = model.observation_space if observations is None else observations
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as doubts:
        stages = model.stages_for(observations)
    caveats = [str(doubt.message) for doubt in doubts]
    if names := [one.name for one in model.alterations()]:
        caveats.append(
            f"The model's environment had {', '.join(names)}, which may change observations or "
            "actions and which the imported policy lacks. The task must do the same."
        )
    for caveat in caveats:
        warnings.warn(caveat, stacklevel=4)
    graph = model_policy(model, stages, shapes_in(observations))
    policy = with_bounds(graph, model.network.action_space)
    return with_provenance(policy, Provenance(caveats=tuple(caveats)))


def _as_graph(source: Any, stages: list[Stage], stack: StackOnZeros | None) -> BoundedGraphPolicy:
    from mjxshift.policies.pytorch.sb3 import sb3_policy

    if any(map(is_picture, parts_of(source.observation_space).values())):
        raise UsageError(
            "The checkpoint takes pictures, and does not say how its wrappers arranged them. Load "
            "it with its environment, and give mjxshift.import_policy the model."
        )
    frame = _frame_shapes(shapes_of(source.observation_space), stack)
    shapes = {key: jax.ShapeDtypeStruct(shape, np.float32) for key, shape in frame.items()}
    try:
        return with_bounds(sb3_policy(source, stages, joined(shapes)), source.action_space)
    except UsageError as error:
        raise UsageError(
            f"The checkpoint cannot be imported. {error} Pass the loaded model to `evaluate` as it "
            "is: it then runs on the host."
        ) from error


def _load_policy(path: Path) -> tuple[Any, dict[str, Any]]:
    """Returns the PyTorch policy, and the model's other attributes."""
    from stable_baselines3.common.save_util import load_from_zip_file

    if not (path.is_file() or path.with_name(f"{path.name}.zip").is_file()):
        raise UsageError(f"There is no checkpoint {path}.")
    # Schedules are pickled functions, which another Python version cannot open.
    unused = dict.fromkeys(("learning_rate", "lr_schedule", "clip_range", "clip_range_vf"), 0.0)
    try:
        with warnings.catch_warnings(action="ignore"):
            data, parameters, _ = load_from_zip_file(path, custom_objects=unused, device="cpu")
        arguments = dict(data["policy_kwargs"])
        if data.get("use_sde"):
            arguments["use_sde"] = True
        spaces = data["observation_space"], data["action_space"]
        policy = data["policy_class"](*spaces, lambda _: 0.0, **arguments)
        policy.load_state_dict(parameters["policy"])
    except Exception as error:
        raise UsageError(f"{path} is not a whole Stable-Baselines3 checkpoint: {error}") from error
    return policy, data


def _load_normalizer(path: Path) -> Any:
    from stable_baselines3.common.vec_env import VecNormalize

    try:
        normalizer = pickle.loads(path.read_bytes())
    except Exception as error:
        raise UsageError(f"Cannot open {path} as a saved VecNormalize: {error}") from error
    if not isinstance(normalizer, VecNormalize):
        raise UsageError(f"{path} holds a {type(normalizer).__name__}, not a VecNormalize.")
    return normalizer


def _box_shapes(space: gymnasium.Space) -> Shapes:
    if not all(isinstance(part, gymnasium.spaces.Box) for part in parts_of(space).values()):
        raise UsageError(f"Only observations of real numbers can be imported, not {space}.")
    return shapes_of(space)


def _stated_stack(shapes: Shapes, count: int | None) -> StackOnZeros | None:
    if count in (None, 1):
        return None
    assert count is not None
    if count < 1 or any(not shape or shape[-1] % count for shape in shapes.values()):
        raise UsageError(
            f"The checkpoint takes the shape {joined(shapes)}, which cannot be {count} frames."
        )
    return StackOnZeros(count, dict.fromkeys(shapes, -1))


def _stack_between(inner: Shapes, outer: Shapes) -> StackOnZeros | None:
    count = sum(map(np.prod, outer.values())) // max(sum(map(np.prod, inner.values())), 1)
    if inner.keys() == outer.keys() and count > 1:
        for axis in (-1, 0):
            stack = StackOnZeros(int(count), dict.fromkeys(inner, axis))
            if all(outer.values()) and _frame_shapes(outer, stack) == inner:
                return stack
    return None


def _is_stack_of(normalizer: Any, source: Any, stack: StackOnZeros) -> bool:
    """Sizes may be multiples by chance. `VecFrameStack` also repeats each bound, in place."""
    inner, outer = parts_of(normalizer.observation_space), parts_of(source.observation_space)
    return all(
        np.array_equal(np.repeat(part.high, stack.count, stack.axes[key]), outer[key].high)
        for key, part in inner.items()
    )


def _frame_shapes(shapes: Shapes, stack: StackOnZeros | None) -> Shapes:
    """Returns the shapes of what `stack` joins into `shapes`."""
    if stack is None:
        return shapes
    frames = {key: list(shape) for key, shape in shapes.items()}
    for key, shape in frames.items():
        shape[stack.axes[key]] //= stack.count
    return {key: tuple(shape) for key, shape in frames.items()}


def _assembled(
    source: Any, stages: list[Stage], stack: StackOnZeros | None
) -> MlpPolicy | FrameStackPolicy:
    last = normalization_after(stages)
    network = converted(source, last[0].scaling if last else {})
    if stack is None:
        return network
    frame = _frame_shapes(shapes_of(source.observation_space), stack)
    blank = {key: np.zeros(shape, np.float32) for key, shape in frame.items()}
    if isinstance(stages[0], Normalize):
        # The stack's zeros were never normalised, and it is the mean that normalises to zero.
        blank |= {key: part[0].astype(np.float32) for key, part in stages[0].scaling.items()}
    return FrameStackPolicy(network, joined(blank), stack.count, next(iter(stack.axes.values())))


def _check(policy: Any, source: Any, stages: list[Stage], stack: StackOnZeros | None) -> None:
    """Plays random observations, for long enough to fill the stack, to both."""
    network: MlpPolicy = policy if stack is None else policy.network
    frame = _frame_shapes(shapes_of(source.observation_space), stack)
    last, random = normalization_after(stages), np.random.default_rng(0)
    scaling = last[0].scaling if last else {}

    def probes(key: str) -> np.ndarray:
        mean, std, _ = scaling.get(key, (0, 1, None))
        if key in scaling and stack is not None:
            mean, std = (np.split(part, stack.count, stack.axes[key])[-1] for part in (mean, std))
        noise = (random.normal(size=(_PROBES, *frame[key])).T * np.geomspace(0.1, 10, _PROBES)).T
        return (mean + std * noise).astype(np.float32)

    act, memories, errors = jax.jit(jax.vmap(lambda *seen: policy.act(*seen, None))), None, []
    memory = jax.tree.map(lambda part: np.stack([part] * _PROBES), policy.start(None))
    for _ in range(1 if stack is None else stack.count + 1):
        obs = joined({key: probes(key) for key in frame})
        seen, memories = run_stages(stages, obs, memories)
        actions, memory = act(obs, memory)
        errors.append(np.abs(np.asarray(actions) - source.predict(seen, deterministic=True)[0]))
    relative = np.array(errors) / np.maximum(np.abs(network.high - network.low), 1)
    # Rounding may tip a choice between two logits that are all but equal.
    worst = np.quantile(relative, 0.99 if network.head == "choice" else 1)
    if not worst < TOLERANCE:
        raise NotAnMlpError
