"""What an earlier process found out about a model: that it is covered, and its checked kernels."""

import hashlib
import io
import json
import sys
import zipfile
from pathlib import Path

import jax
import llvmlite
import mujoco
import numpy as np

import mjxshift.physics
import shifts
from mjxshift.disk_cache import user_cache
from mjxshift.machine import host_processor
from mjxshift.physics.fused.kernels import ModelKernels

TRACED_FOLDERS = (Path(mjxshift.physics.__file__).parent, Path(shifts.__file__).parent)
_INDEX = "index.json"


def source_digest(folders: tuple[Path, ...]) -> str:
    digest = hashlib.sha256()
    for folder in folders:
        for path in sorted(folder.rglob("[!.]*.py")):
            digest.update(repr((path.relative_to(folder).as_posix(), path.read_bytes())).encode())
    return digest.hexdigest()


# Read at import. After an upgrade under a running process, the files are not the code that it runs.
_SOURCE = source_digest(TRACED_FOLDERS)


def model_key(mj_model: mujoco.MjModel) -> str:
    """Like `model_digest`, but reads the arrays in place, which for large meshes is far quicker."""
    digest = hashlib.sha256()
    for part in (mj_model, mj_model.opt, mj_model.stat):
        for name in dir(part):
            value = None if name.startswith("_") else getattr(part, name)
            if isinstance(value, np.ndarray):
                digest.update(repr((name, value.shape)).encode())
                digest.update(np.ascontiguousarray(value).data)
            elif isinstance(value, int | float | bytes):
                digest.update(repr((name, value)).encode())
    return digest.hexdigest()


def cache_key(*facts: object) -> str:
    """Returns a digest of the `repr` of `facts`, and of the software and CPU that act on them."""
    versions = [library.__version__ for library in (jax, llvmlite, mujoco, np)]
    setting = (_SOURCE, sys.version, versions, host_processor())
    return hashlib.sha256(repr((setting, facts)).encode()).hexdigest()


def was_covered(key: str) -> bool:
    cache = user_cache("kernels")
    return cache is not None and cache.get(key) is not None


def store_covered(key: str) -> None:
    if cache := user_cache("kernels"):
        cache.put(key, b"")


def restore_kernels(key: str, kernels: ModelKernels) -> bool:
    """Gives `kernels` the code that is stored under `key`. Returns whether there was any."""
    cache = user_cache("kernels")
    if cache is None or (content := cache.get(key)) is None:
        return False
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        for role, facts in json.loads(archive.read(_INDEX)).items():
            setattr(kernels, role, kernels.kind.restored(facts, archive.read(role), kernels.links))
    return True


def store_kernels(key: str, kernels: ModelKernels) -> None:
    """Stores those of the kernels that have been traced."""
    if (cache := user_cache("kernels")) is None:
        return
    traced = kernels.traced()
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(_INDEX, json.dumps({role: one.facts() for role, one in traced.items()}))
        for role, kernel in traced.items():
            archive.writestr(role, kernel.code)
    cache.put(key, content.getvalue())
