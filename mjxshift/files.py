"""Writes files so that a reader, or a crash, never finds half of one."""

import contextlib
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from mjxshift.errors import UsageError

PathLike = str | os.PathLike[str]
LOCK = ".mjxshift.lock"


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


@contextlib.contextmanager
def sole_writer(folder: PathLike) -> Iterator[None]:
    """Refuses a folder that another run is writing to. The system frees that of a killed run."""
    check_writable(folder)
    path = Path(folder) / LOCK
    try:
        held = filelock.FileLock(path).acquire(blocking=False)
    except filelock.Timeout:
        raise UsageError(
            f"Another run is writing to {folder}. Wait for it, stop it, or choose another folder."
        ) from None
    except OSError as error:
        raise UsageError(f"Cannot lock the folder {folder}: {error}. Choose another.") from error
    with held:
        try:
            yield
        finally:
            # Windows keeps an open file, and there the lock removes its own.
            with contextlib.suppress(OSError):
                path.unlink()


def claim_files(folder: PathLike, names: Iterable[str], overwrite: bool) -> None:
    """Checks, before a long run, that it will be able and allowed to write these files."""
    check_writable(folder)
    for name in names:
        refuse_to_overwrite(Path(folder) / name, overwrite)
