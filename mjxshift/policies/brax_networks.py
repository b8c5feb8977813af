"""A PPO or SAC policy of Brax runs as Brax's own network, with the extra `playground`.

It keeps its normaliser and its `policy_obs_key`. Its action is the deterministic one, by default
the tanh of the mean. `import_policy` and `evaluate` take it in three forms:

- From a checkpoint's folder, the network is made by its `ppo_network_config.json` or
  `sac_network_config.json`, and weights that do not fit are refused. A policy on pictures must be
  imported with its task. Of a folder of checkpoints, or a run of Playground's `train_jax_ppo.py`,
  the checkpoint with the most steps is taken.
- `make_inference_fn(params, deterministic=True)` is traced as it is, whatever its network. A
  function that samples is made deterministic, with a warning.
- The parameters that Brax's `train` returns record neither the activation nor whether the
  normaliser was used. A warning names what is assumed, which is Playground's swish, normalisation
  and the entry `state`. For anything else, give `import_policy` an `activation` such as `"relu"`,
  or an `observation`. A pair of parameters, as SAC returns it, always needs `activation`.
"""

import dataclasses
import inspect
import json
import os
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mjxshift.errors import UsageError, unknown_name
from mjxshift.references import is_instance
from mjxshift.tasks.registry import require_extra

_CONFIGS = {"ppo": "ppo_network_config.json", "sac": "sac_network_config.json"}
_EXACT = "import make_inference_fn(params, deterministic=True), or the checkpoint's folder"


@dataclasses.dataclass(frozen=True)
class BraxPolicy:
    """A deterministic policy.

    Attributes:
        function: `(obs, key) -> (action, extras)`.
        shapes: those of the observations that it was trained on, if it shows them.
        caveats: what had to be assumed or changed.
    """

    function: Callable[..., Any]
    shapes: Any
    caveats: tuple[str, ...] = ()


def is_brax(source: Any) -> bool:
    """Whether it is an inference function, the parameters from `train`, or a checkpoint."""
    if isinstance(source, str | os.PathLike):
        return _latest_checkpoint(Path(source)) is not None
    if is_brax_parameters(source):
        return True
    function = inspect.unwrap(source) if callable(source) else None
    is_own = inspect.isfunction(function) and str(function.__module__).startswith("brax.training")
    return is_own and "deterministic" in function.__code__.co_freevars  # type: ignore[union-attr]


def is_brax_parameters(source: Any) -> bool:
    first = source[0] if isinstance(source, tuple | list) and len(source) > 1 else None
    return is_instance(first, "brax.training.acme.running_statistics:NestedMeanStd")


def brax_policy(
    source: Any, offered: Any, activation: str | None, observation: str | None
) -> BraxPolicy:
    """Takes what `is_brax` accepts, and the shapes of the task's observation if there is a task."""
    if is_brax_parameters(source):
        return _from_parameters(source, activation, observation)
    if callable(source):
        return _from_inference_function(source)
    folder = _latest_checkpoint(Path(source))
    assert folder is not None
    return _from_checkpoint(folder, offered)


def _from_inference_function(source: Callable[..., Any]) -> BraxPolicy:
    """One that samples, as it does by default, is made again with `deterministic=True`."""
    function = inspect.unwrap(source)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))
    shapes = _shapes(cells["params"].cell_contents[0]) if "params" in cells else None
    if cells["deterministic"].cell_contents:
        return BraxPolicy(source, shapes)
    closure = tuple((cells | {"deterministic": types.CellType(True)}).values())
    caveat = (
        "The Brax policy samples its actions; the mode of its distribution is taken instead, as "
        "with deterministic=True."
    )
    made = types.FunctionType(function.__code__, function.__globals__, closure=closure)
    return BraxPolicy(made, shapes, (caveat,))


def _from_parameters(
    parameters: Any, activation: str | None, observation: str | None
) -> BraxPolicy:
    """Takes (normaliser, policy) from SAC, or (normaliser, policy, value) from PPO."""
    assumed = []
    if activation is None:
        if len(parameters) == 2:
            raise UsageError(
                "Brax's parameters do not record their activation, and these may be PPO's (swish "
                "by default) or SAC's (relu). Give import_policy `activation`, or " + _EXACT + "."
            )
        activation = "swish"
        assumed.append("the activation is swish")
    shapes = _shapes(parameters[0])
    if any(np.any(mean) for mean in jax.tree.leaves(parameters[0].mean)):
        assumed.append("normalize_observations was True")
    if isinstance(shapes, dict) and len(shapes) > 1 and observation is None:
        assumed.append("policy_obs_key was 'state'")
    try:
        layers = parameters[1]["params"]
        hidden = layers.get("MLP_0", layers)
        count = sum(name.startswith("hidden_") for name in hidden)
        sizes = [len(hidden[f"hidden_{i}"]["bias"]) for i in range(count)]
        is_squashed = hidden is layers
        action_size = sizes.pop() // 2 if is_squashed else len(layers["Dense_0"]["bias"])
    except (AttributeError, IndexError, KeyError, TypeError):
        raise UsageError(f"These are not the parameters of Brax's own MLP; {_EXACT}.") from None
    algorithm = "sac" if "LayerNorm_0" in hidden else "ppo"
    settings: dict[str, Any] = {"activation": activation}
    if algorithm == "sac":
        settings |= {"hidden_layer_sizes": sizes, "policy_network_layer_norm": True}
    else:
        only = next(iter(shapes)) if isinstance(shapes, dict) and len(shapes) == 1 else "state"
        key = observation or only
        settings |= {
            "policy_hidden_layer_sizes": sizes,
            "policy_obs_key": key,
            "value_obs_key": key,
        }
    if not is_squashed:
        assumed.append("mean_clip_scale was None")
        settings["distribution_type"] = "normal"
        settings["noise_std_type"] = "log" if "std_logparam" in layers else "scalar"
        settings["state_dependent_std"] = "Dense_1" in layers
    function = _inference_function(algorithm, parameters, shapes, action_size, True, settings)
    caveat = (
        "Brax's parameters do not record their network. As in Playground, it is assumed that "
        f"{', that '.join(assumed)}. Otherwise the actions are wrong: {_EXACT}."
    )
    return BraxPolicy(function, shapes, (caveat,) if assumed else ())


def _latest_checkpoint(folder: Path) -> Path | None:
    """Takes a checkpoint, a folder of them named by their steps, or a run of Playground's."""
    steps = [*folder.glob("[0-9]*"), *folder.glob("checkpoints/[0-9]*")]
    newest_first = sorted(steps, key=lambda one: (len(one.name), one.name), reverse=True)
    for one in (folder, *newest_first):
        if any((one / name).is_file() for name in _CONFIGS.values()):
            return one
    return None


def _from_checkpoint(folder: Path, offered: Any) -> BraxPolicy:
    """Takes what `_latest_checkpoint` has found."""
    require_extra("playground", "A Brax checkpoint")
    from brax.training import checkpoint

    algorithm = next(name for name, file in _CONFIGS.items() if (folder / file).is_file())
    try:
        # Brax's own `load_config` fails on the initialisers that its `save` leaves as null.
        config = json.loads((folder / _CONFIGS[algorithm]).read_bytes())
        given = config["network_factory_kwargs"]
        settings = {name: value for name, value in given.items() if "kernel_init" not in name}
        parameters = checkpoint.load(folder.resolve())
        shapes = _shapes(parameters[0])
        pictures = config["observation_size"].keys() - shapes if isinstance(shapes, dict) else ()
        size, normalised = config["action_size"], config["normalize_observations"]
    except Exception as error:
        raise UsageError(f"{folder} is not a whole Brax checkpoint ({error!r}).") from error
    for name in pictures:
        if not (isinstance(offered, dict) and name in offered):
            raise UsageError(
                f"The checkpoint does not record the size of its picture {name!r}. Import it with "
                "a task that has that entry, as `task` (mjxshift import --task)."
            )
        shapes[name] = jax.ShapeDtypeStruct(offered[name].shape, np.float32)
    function = _inference_function(algorithm, parameters, shapes, size, normalised, settings)
    caveat = (
        f"The checkpoint records no activation, so Brax's default for {algorithm.upper()} is "
        "taken. If it had another, import make_inference_fn(params, deterministic=True)."
    )
    return BraxPolicy(function, shapes, () if "activation" in settings else (caveat,))


def _inference_function(
    algorithm: str, parameters: Any, shapes: Any, actions: int, normalised: bool, settings: Any
) -> Callable[..., Any]:
    """`settings` are the arguments of the network's factory, with activations by name."""
    from brax.training.acme import running_statistics
    from brax.training.agents.ppo import networks as ppo, networks_vision
    from brax.training.agents.sac import networks as sac
    from brax.training.networks import ACTIVATION

    module, factory = (
        (ppo, ppo.make_ppo_networks) if algorithm == "ppo" else (sac, sac.make_sac_networks)
    )
    if "normalise_channels" in settings:
        factory = networks_vision.make_ppo_networks_vision
    if "activation" in settings:
        if (name := str(settings["activation"])) not in ACTIVATION:
            raise UsageError(unknown_name("activation", name, ACTIVATION))
        settings = settings | {"activation": ACTIVATION[name]}
    if normalised:
        settings = settings | {"preprocess_observations_fn": running_statistics.normalize}
    remedy = "Make the network with your own factory, and import its inference function."
    try:
        sizes = jax.tree.map(np.shape, shapes) if isinstance(shapes, dict) else shapes.shape[-1]
        network = factory(sizes, actions, **settings)
        expected = jax.eval_shape(network.policy_network.init, jax.random.key(0))
    except (KeyError, TypeError, ValueError) as error:
        raise UsageError(f"Brax cannot make this network ({error!r}). {remedy}") from error
    # Flax would ignore the layers that a smaller network does not ask for.
    if _layout(expected) != _layout(parameters[1]):
        raise UsageError(f"The weights do not fit Brax's own {algorithm.upper()} network. {remedy}")
    return module.make_inference_fn(network)(tuple(parameters[:2]), deterministic=True)


def _layout(weights: Any) -> dict[str, tuple[int, ...]]:
    return {jax.tree_util.keystr(k): np.shape(v) for k, v in jax.tree.leaves_with_path(weights)}


def _shapes(normaliser: Any) -> Any:
    mean = getattr(normaliser, "mean", None)
    mean = dict(mean) if isinstance(mean, Mapping) else mean
    return jax.tree.map(lambda part: jax.ShapeDtypeStruct(np.shape(part), np.float32), mean)
