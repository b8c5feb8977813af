"""Finds a Minari data set, and reads what it says of its own origin."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from mjxshift.envs.resolve import VIEW_ARGUMENTS
from mjxshift.envs.transform_texts import rebuilt
from mjxshift.errors import UsageError
from mjxshift.policies.provenance import Provenance
from mjxshift.tasks.registry import require_extra

_NEWEST_NOTES = 1
_NOT_OF_THE_TASK = ("render_mode", *VIEW_ARGUMENTS)
_OF_OUR_MAKER = ("task_id", "import_first", "engine", "seed", "shifts", "transforms")


def load_minari(given: str) -> Any:
    require_extra("offline", "reading it")
    import minari
    from minari.storage import get_dataset_path

    path = Path(given).expanduser()
    if not path.exists() and not (path := get_dataset_path(given)).exists():
        raise UsageError(
            f"there is no such folder, and Minari has no such id in {get_dataset_path()}. "
            "`minari download ID` fetches a published data set."
        )
    if path.is_file() and path.name not in ("metadata.json", "main_data.hdf5"):
        raise UsageError(
            "it is a file, and a Minari data set is a folder. In Python, `train` also takes the "
            "arrays of a file, as in dataset=dict(numpy.load(FILE))."
        )
    for folder in (path / "data", path.parent if path.is_file() else path):
        if (folder / "metadata.json").is_file() and not folder.name.endswith(".partial"):
            return minari.MinariDataset(folder)
    if path.name.endswith(".partial") or any(path.glob("*.partial")):
        raise UsageError("its recording was cut short, or is still running. Collect it again.")
    raise UsageError("the folder has no data/metadata.json, so it is no finished Minari data set.")


@contextlib.contextmanager
def reading_minari() -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except ImportError as error:
        raise UsageError(str(error)) from error
    except (AssertionError, LookupError, OSError, RuntimeError, TypeError, ValueError) as error:
        raise UsageError(
            f"Minari cannot read it, as when a file is cut short ({type(error).__name__}: {error})."
        ) from error


def origin_of(dataset: Any) -> tuple[Provenance, list[Any] | None]:
    """Returns also the shifts, where `collect` has noted all that there were."""
    notes = dataset.storage.metadata.get("mjxshift") or _notes_from(dataset.env_spec)
    if notes.get("version", 1) > _NEWEST_NOTES:
        raise UsageError(f"it has the format {notes['version']}; upgrade mjxshift.")
    # A wrapper that only records changes no number.
    wrappers = getattr(dataset.env_spec, "additional_wrappers", ())
    names = ", ".join(one.name for one in wrappers if not one.name.startswith("Record"))
    provenance = Provenance(
        notes.get("task", ""),
        notes.get("task_args", {}),
        transforms=tuple(rebuilt(text) or text for text in notes.get("transforms", ())),
        caveats=(f"was recorded through {names}, so the task must do the same.",) if names else (),
    )
    return provenance, None if notes.get("sampler") else notes.get("shifts")


def _notes_from(spec: EnvSpec | None) -> Mapping[str, Any]:
    """For the data sets of others, and for ours once Minari has combined them."""
    if spec is None:
        return {}
    usual = getattr(gymnasium.registry.get(spec.id), "kwargs", {})
    given = {
        k: v for k, v in spec.kwargs.items() if v != usual.get(k) and k not in _NOT_OF_THE_TASK
    }
    ours = {name: given.pop(name, ()) for name in _OF_OUR_MAKER if "task_id" in spec.kwargs}
    task = ours["task_id"] if isinstance(ours.get("task_id"), str) else spec.id
    texts = [text for text in ours.get("transforms") or () if isinstance(text, str)]
    return {"task": task, "task_args": given, "transforms": texts}
