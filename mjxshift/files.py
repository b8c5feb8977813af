"""Writes files so that a reader, or a crash, never finds half of one."""

import os
import uuid
from collections.abc import Iterable
from pathlib import Path

from mjxshift.errors import UsageError

PathLike = str | os.PathLike[str]


def write_atomically(path: PathLike, content: str | bytes | Iterable[str]) -> None:
    """Text is written as UTF-8."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                for part in [content] if isinstance(content, str | bytes) else content:
                    file.write(part.encode() if isinstance(part, str) else part)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def refuse_to_overwrite(path: PathLike, overwrite: bool) -> None:
    if not overwrite and os.path.lexists(path):
        raise UsageError(f"{path} exists. Choose another place, or overwrite it (--overwrite).")


def check_writable(folder: PathLike) -> None:
    """Creates `folder` and writes to it, so that a long run cannot fail for that at its end."""
    probe = Path(folder) / f".{uuid.uuid4().hex}"
    try:
        probe.parent.mkdir(parents=True, exist_ok=True)
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise UsageError(
            f"Cannot write to the folder {folder}: {error.strerror}. Choose another."
        ) from error


def claim_files(folder: PathLike, names: Iterable[str], overwrite: bool) -> None:
    """Checks, before a long run, that it will be able and allowed to write these files."""
    check_writable(folder)
    for name in names:
        refuse_to_overwrite(Path(folder) / name, overwrite)
