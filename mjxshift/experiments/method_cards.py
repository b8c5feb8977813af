"""A benchmark turns one of RobustRLlib's experiment cards into a method as follows.

- An `algorithm` of `ppo`, `sac`, `atla`, `atla_sa`, `rsc`, `iql`, `rorl` or `atla_iql` becomes the
  `algo` of that name. `dr_sac`, `rarl_ppo` and `td3bc` become `sac`, `rarl` and `td3_bc`. Any other
  is an error, including `plr_pvl`, which is an offline method and is not `plr`.
- `hparams.randomize` and `train.shifts` become the `shifts`. A card that draws attributes with
  `resample` is refused.
- `train.steps`, or an offline method's `train.updates`, becomes `steps`. A million gradient steps
  take from half an hour to three hours, so you may want to set fewer.
- An `hparams.adversary` of the kind `body_force` gives `rarl` its `body` and `force`. It pushes
  along every axis on which the body can move. Other kinds are refused.
- `hparams.robust_ppo_eps` becomes `eps`, with `eps_unit: std` unless `norm_states` is false.
  `robust_ppo_reg` becomes `sa_weight`, and `adv_eps` becomes the `eps` of `atla_iql`.
- Other `hparams`, those of the algorithm's card included, are not taken, and a warning lists them.
- Of `task` and `eval`, only the task's `dataset` is taken, and only on that task. The benchmark's
  own tasks and grid hold for all methods. A card that runs on another task than its own gets a
  warning.
"""

import contextlib
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mjxshift.envs.cards import as_card
from mjxshift.envs.shift_files import read_shifts, training_shifts
from mjxshift.errors import UsageError, located
from mjxshift.files import PathLike
from mjxshift.learning.algorithms.registry import OFFLINE
from mjxshift.yaml_files import Document, read_yaml

# By their names. A name that merely resembles one of ours, as `plr_pvl` does, is another method.
_ALGORITHMS = {
    "ppo": "ppo",
    "sac": "sac",
    "dr_sac": "sac",
    "rarl_ppo": "rarl",
    "atla": "atla",
    "atla_sa": "atla_sa",
    "rsc": "rsc",
    "iql": "iql",
    "td3bc": "td3_bc",
    "rorl": "rorl",
    "atla_iql": "atla_iql",
}


def card_settings(path: PathLike, task: str) -> dict[str, Any]:
    """Returns `train`'s arguments, and warns of what the card says besides.

    Its learning rates and batch sizes belong to other implementations, so only those of its
    hyperparameters are taken that say what the method trains against.
    """
    card = read_yaml(path)
    if "algorithm" not in _section(card):
        raise card.error("an experiment card names an 'algorithm', and this file does not.")
    name, hparams = _algorithm(card)
    if (algo := _ALGORITHMS.get(name)) is None:
        raise card["algorithm"].error(
            f"mjxshift does not have the algorithm {name!r}. It runs cards of "
            f"{', '.join(_ALGORITHMS)}."
        )
    train = _section(card, "train")
    hparams |= _section(card, "hparams")
    settings: dict[str, Any] = {"algo": algo}
    if (budget := "updates" if algo in OFFLINE else "steps") in train:
        settings["steps"] = train.pop(budget)
    if training_shifts(card):
        settings["shifts"] = read_shifts(path)
    if hparams.get("resample") or (name == "dr_sac" and not hparams.get("randomize")):
        raise card.error(
            "only shifts under 'hparams.randomize' can randomise the training, and this card "
            + ("draws attributes under 'resample'." if hparams.get("resample") else "lists none.")
        )
    with located(str(path)):
        settings |= _threat(algo, hparams)
    left = [key for key in hparams if key != "randomize"]
    left += [f"train.{key}" for key in train if key != "shifts"]
    if left:
        warnings.warn(
            f"{path} runs as {algo} with mjxshift's defaults. Not taken from the card: "
            f"{', '.join(map(str, left))}.",
            stacklevel=2,
        )
    # A card that was copied out of its repository has lost the files that it names.
    with contextlib.suppress(UsageError):
        if "task" in card.value and (own := as_card(path)).env_id != task:
            warnings.warn(f"{path} was written for {own.env_id}, and runs on {task}.", stacklevel=2)
        elif "task" in card.value and own.dataset and algo in OFFLINE:
            settings["dataset"] = own.dataset
    return settings


def _threat(algo: str, hparams: dict[str, Any]) -> dict[str, Any]:
    """Takes the adversary's powers out of `hparams`, and returns them by our names."""
    taken = {}
    if algo == "rarl" and (adversary := hparams.pop("adversary", None)):
        if not isinstance(adversary, Mapping) or adversary.get("kind") != "body_force":
            raise UsageError(
                f"rarl pushes bodies, and cannot be the adversary {adversary!r}. One that changes "
                "the actions is the method action_robust."
            )
        names = {"bodies": "body", "force": "force"}
        taken = {ours: adversary[theirs] for theirs, ours in names.items() if theirs in adversary}
        hparams |= {f"adversary.{key}": None for key in adversary if key not in (*names, "kind")}
    if algo in ("atla", "atla_sa") and "robust_ppo_eps" in hparams:
        unit = "std" if hparams.pop("norm_states", True) else "raw"
        taken = {"eps": hparams.pop("robust_ppo_eps"), "eps_unit": unit}
    if algo == "atla_sa" and "robust_ppo_reg" in hparams:
        taken["sa_weight"] = hparams.pop("robust_ppo_reg")
    if algo == "atla_iql" and "adv_eps" in hparams:
        taken["eps"] = hparams.pop("adv_eps")
    return taken


def _algorithm(card: Document) -> tuple[str, dict[str, Any]]:
    """Returns the name and the hyperparameters of the algorithm's own card."""
    given = card.value["algorithm"]
    named = Path(given).stem if isinstance(given, str) else ""
    try:
        algorithm = card.included("algorithm")
    except UsageError as error:
        warnings.warn(f"{error} Only its name counts, and none of its values.", stacklevel=3)
        return named, {}
    return str(_section(algorithm).get("name", named)), _section(algorithm, "hparams")


def _section(card: Document, key: str | None = None) -> dict[str, Any]:
    if key is not None and card.value.get(key) is None:
        return {}
    part = card if key is None else card[key]
    if not isinstance(part.value, Mapping):
        raise part.error(f"expected a mapping of names to values, not {part.value!r}.")
    return dict(part.value)
