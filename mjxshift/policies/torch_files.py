"""Opens the files that PyTorch writes, and says what to give instead of those without a network."""

import logging
import warnings
import zipfile
from pathlib import Path
from typing import Any

from mjxshift.errors import UsageError
from mjxshift.policies.file_kinds import ARCHIVE, check_kind

TORCH_SUFFIXES = (".pt", ".pth", ".jit", ".pt2", ".ckpt", ".torchscript")
BUILD_IT = (
    "Build the module in Python, load the weights into it and give mjxshift.import_policy that "
    "module, or save it with torch.jit.script(module).save(path)."
)


def load_script(path: Path) -> Any:
    """Returns the module in a TorchScript file. No other file is opened by PyTorch."""
    names = _members(path)
    if "archive_format" in names:
        raise UsageError(
            f"{path} is from torch.export, and such a file can run code when it is opened. If you "
            "trust it, name it *.pt2 and convert it with `mjxshift import`."
        )
    if "constants.pkl" not in names:
        raise UsageError(f"{path} {_content(path, names)}")
    torch = _torch(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.jit.load(path, map_location="cpu")
    except Exception as error:
        raise _damaged(path, "TorchScript", error) from error


def load_exported(path: Path) -> tuple[Any, tuple[Any, ...]]:
    """Returns the module in a file of `torch.export`, and the arguments that it was exported with.

    PyTorch may unpickle parts of it.
    """
    if "archive_format" not in _members(path):
        return load_script(path), ()
    torch, logger = _torch(path), logging.getLogger("torch.export")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.export.load(path)
            return program.module(), tuple((program.example_inputs or [()])[0])
    except Exception as error:
        raise _damaged(path, "torch.export", error) from error
    finally:
        logger.disabled = was_disabled


def _members(path: Path) -> dict[str, str]:
    """Returns an archive's members by their names below its one folder; none for another file."""
    check_kind(path, ARCHIVE)
    try:
        with zipfile.ZipFile(path) as archive:
            # PyTorch reads damaged weights without a word.
            if (damaged := archive.testzip()) is not None:
                raise zipfile.BadZipFile(damaged)
            return {name.partition("/")[2]: name for name in archive.namelist()}
    except Exception:
        return {}


def _content(path: Path, names: dict[str, str]) -> str:
    if "data.pkl" not in names:
        return (
            "is not a whole TorchScript file: it is damaged, or a pickle of an old format, which "
            f"is not opened. {BUILD_IT}"
        )
    with zipfile.ZipFile(path) as archive:
        is_module = b"_forward_hooks" in archive.read(names["data.pkl"])
    if is_module:
        return (
            "holds a pickled module, which can run code and so is not opened. If you trust it, "
            "give mjxshift.import_policy the result of torch.load(path, weights_only=False)."
        )
    return f"holds weights (a state_dict or a training checkpoint), but no network. {BUILD_IT}"


def _torch(path: Path) -> Any:
    try:
        import torch
    except ImportError as error:
        raise UsageError(f"Opening {path} needs PyTorch. Run: pip install torch") from error
    return torch


def _damaged(path: Path, kind: str, error: Exception) -> UsageError:
    cause = str(error).strip().partition("\n")[0]
    return UsageError(f"PyTorch cannot open {path} as a {kind} file ({cause}). Export it again.")
