"""Says what a file is that does not hold the policy that its name promises."""

import os
from pathlib import Path

from mjxshift.errors import UsageError
from mjxshift.files import PathLike

ONNX, SAFETENSORS, ARCHIVE = ".onnx", ".safetensors", ".zip"
_REMEDIES = {
    ONNX: "looks like an ONNX model. Name it *.onnx; `evaluate` and `import_policy` then take it.",
    SAFETENSORS: "is a safetensors file. If it is mjxshift's, name it *.safetensors, and give it "
    "to `evaluate` or `load_policy`.",
    ARCHIVE: "is an archive. Name it *.zip if it is Stable-Baselines3's, or *.pt if it is "
    "PyTorch's, and convert it with `mjxshift import`.",
}


def suffix_of(path: PathLike) -> str:
    return Path(path).suffix.lower()


def kind_of(path: PathLike) -> str:
    """Returns the suffix that a file's first bytes call for; "" if they are of no known kind.

    It refuses a file that is missing, empty or only stands for another.
    """
    if not os.path.isfile(path):
        raise UsageError(f"There is no policy file {path}.")
    try:
        with open(path, "rb") as file:
            head = file.read(64)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if not head:
        raise UsageError(
            f"{path} is empty, and so not a whole policy file. Write or copy it again."
        )
    if b"version https://git-lfs" in head:
        raise UsageError(f"{path} is only Git LFS's pointer to the file. Run `git lfs pull` there.")
    if head.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise UsageError(
            f"{path} is a web page. Download the raw file, not the page that shows it."
        )
    if head.startswith(b"PK\x03\x04"):
        return ARCHIVE
    if head[4:10] == b'\0\0\0\0{"':
        return SAFETENSORS
    # A model's first field is the version of its format.
    return ONNX if head[0] == 8 and head[1:2] < b"\x20" else ""


def check_kind(path: PathLike, expected: str) -> None:
    """Also refuses a file that is of another known kind."""
    if (kind := kind_of(path)) not in ("", expected):
        raise UsageError(f"{path} {_REMEDIES[kind]}")
