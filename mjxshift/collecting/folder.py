"""The folder `data`, which exists only while it holds a whole data set."""

import contextlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

from mjxshift.errors import UsageError
from mjxshift.files import refuse_to_overwrite, sole_writer

DATA, PARTIAL = "data", "data.partial"
METADATA, EPISODES = "metadata.json", "main_data.hdf5"


def check_replaceable(out: Path, overwrite: bool) -> None:
    data, partial = out / DATA, out / PARTIAL
    if os.path.lexists(data) and not _is_dataset(data):
        raise UsageError(
            f"{data} exists, and is not just a Minari data set in HDF5, so it is never replaced. "
            "Choose another folder."
        )
    refuse_to_overwrite(data, overwrite)
    if os.path.lexists(partial) and not _has_only_minari_files(partial):
        raise UsageError(f"{partial} is in the way, and is not an unfinished data set. Move it.")


@contextlib.contextmanager
def new_data_folder(out: Path, overwrite: bool) -> Iterator[Path]:
    """Gives the place to write to, which becomes `out/data` if the block ends without an error."""
    partial = out.absolute() / PARTIAL
    with sole_writer(out):
        check_replaceable(out, overwrite)
        shutil.rmtree(partial, ignore_errors=True)
        try:
            yield partial
        except BaseException:
            shutil.rmtree(partial, ignore_errors=True)
            raise
        _put_in_place(partial, overwrite)


def _put_in_place(partial: Path, overwrite: bool) -> None:
    data, old = partial.with_name(DATA), partial.with_name(f".{DATA}.{uuid.uuid4().hex}.replaced")
    for path in partial.iterdir():
        with path.open("r+b") as file:
            os.fsync(file.fileno())
    # Something else may have come to lie there during a long run.
    check_replaceable(partial.parent, overwrite)
    if data.exists():
        data.rename(old)
    partial.rename(data)
    shutil.rmtree(old, ignore_errors=True)


def _has_only_minari_files(folder: Path) -> bool:
    is_folder = folder.is_dir() and not folder.is_symlink()
    return is_folder and set(os.listdir(folder)) <= {METADATA, EPISODES}


def _is_dataset(folder: Path) -> bool:
    try:
        metadata = dict(json.loads((folder / METADATA).read_bytes()))
        return "minari_version" in metadata and _has_only_minari_files(folder)
    except (OSError, TypeError, ValueError):
        return False
