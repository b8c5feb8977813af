"""Runs the first check of a card's kernels in a process of its own, and remembers the verdict.

A fault on a card spoils the CUDA context of its whole process, and a launch that hangs cannot be
stopped. So the user's process launches only kernels that have passed.

Once its process has started, the check may take a minute, and another for each megabyte of PTX,
before it counts as hanging. The verdict is kept for that kernel, kind of card and driver, unless
the card was only short of memory.
"""

import ctypes
import json
import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax

from mjxshift.devices import local_devices
from mjxshift.disk_cache import cache_folder, user_cache
from mjxshift.physics.fused.codegen import cuda
from mjxshift.physics.fused.codegen.kernel import LaunchError
from mjxshift.physics.fused.kernel_cache import cache_key
from mjxshift.physics.fused.kernels import ModelKernels

Check = Callable[[ModelKernels], str | None]

# To import and start JAX; to check; and for the driver to compile a megabyte of PTX.
_SECONDS_TO_START, _SECONDS, _SECONDS_PER_MEGABYTE = 120.0, 60.0, 60.0
_PREALLOCATE, _MEMORY_FRACTION = "XLA_PYTHON_CLIENT_PREALLOCATE", "XLA_PYTHON_CLIENT_MEM_FRACTION"
_REQUEST, _STARTED, _FAULT = "request", "started", "fault"
_PART = "verdicts"
# An error of Python's says nothing about the kernel, nor do hang-up, interrupt, kill and terminate.
_OTHER_ENDINGS = (1, -1, -2, -9, -15)
_FAULTS: dict[str, str | None] = {}


class _Verdict(NamedTuple):
    """`is_lasting` is false where another try may end otherwise, as when memory was short."""

    fault: str | None
    is_lasting: bool


def fault_on_card(kernels: ModelKernels, check: Check, name: str) -> str | None:
    """Returns what `check` finds on the cards, or how it ended. `name` identifies the kernels.

    Those that `check` launches must have been traced.
    """
    # A kernel needs memory beside JAX's pool, so a pass holds only for one size of that.
    pool = [os.environ.get(variable) for variable in (_PREALLOCATE, _MEMORY_FRACTION)]
    try:
        key = cache_key("verdict", name, check.__name__, _cards(), _driver_version(), pool)
    except LaunchError as error:
        return str(error)
    if key in _FAULTS:
        return _FAULTS[key]
    cache = user_cache(_PART)
    if cache and (stored := cache.get(key)):
        earlier = json.loads(stored)
        advice = f"as an earlier run found; to try again, delete {cache_folder(_PART)}"
        fault = earlier and f"{earlier} ({advice})"
    else:
        fault, is_lasting = _in_new_process(kernels, check)
        if cache and is_lasting:
            cache.put(key, json.dumps(fault).encode())
    _FAULTS[key] = fault
    return fault


def _cards() -> list[str]:
    return sorted({device.device_kind for device in local_devices()})


def _driver_version() -> int:
    """The driver finishes the compilation, so a verdict holds only for one."""
    version = ctypes.c_int()
    cuda.driver().cuDriverGetVersion(ctypes.byref(version))
    return version.value


def _in_new_process(kernels: ModelKernels, check: Check) -> _Verdict:
    megabytes = sum(len(kernel.code) for kernel in kernels.traced().values()) / 1e6
    seconds = _SECONDS + _SECONDS_PER_MEGABYTE * megabytes
    # A process of a job sees only its own cards.
    options = {n: jax.config.values[n] for n in ("jax_cuda_visible_devices", "jax_platforms")}
    options |= {"jax_enable_x64": jax.enable_x64.value, "jax_default_device": None}
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
            (Path(name) / _REQUEST).write_bytes(pickle.dumps((options, _cards(), check, kernels)))
            return _verdict_in(Path(name), seconds)
    except (OSError, subprocess.TimeoutExpired) as error:
        return _Verdict(f"a second process could not check it ({error})", False)


def _verdict_in(folder: Path, seconds: float) -> _Verdict:
    settings = {
        "PYTHONPATH": os.pathsep.join(map(str, sys.path)),
        # This process has claimed most of the card's memory.
        _PREALLOCATE: "false",
        # An error's last line is then its cause.
        "JAX_TRACEBACK_FILTERING": "off",
    }
    ended = subprocess.run(
        [sys.executable, "-P", "-m", __name__, str(folder), str(seconds)],
        env=os.environ | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_SECONDS_TO_START + seconds,
    )
    last_words = ended.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if not (folder / _STARTED).exists():
        return _Verdict(f"a second process could not use the card ({last_words})", False)
    if (folder / _FAULT).exists():
        fault = json.loads((folder / _FAULT).read_bytes())
    else:
        fault = f"it crashed with the status {ended.returncode} {last_words}".rstrip()
    if "out of memory" in (fault or "").lower().replace("_", " "):
        remedy = f"a kernel's memory lies outside JAX's pool, so lower {_MEMORY_FRACTION}"
        return _Verdict(f"{fault} ({remedy})", False)
    return _Verdict(fault, ended.returncode not in _OTHER_ENDINGS)


def _main(folder: Path, seconds: float) -> None:
    def finish(fault: str | None) -> None:
        (folder / _FAULT).write_bytes(json.dumps(fault).encode())
        # An orderly exit would wait for the card.
        os._exit(0)

    options, cards, check, kernels = pickle.loads((folder / _REQUEST).read_bytes())
    for name, value in options.items():
        jax.config.update(name, value)
    if _cards() != cards:
        raise SystemExit(f"it finds only {', '.join(_cards())}")
    (folder / _STARTED).touch()
    alarm = threading.Timer(
        seconds, finish, [f"its check did not end within {seconds:.0f} seconds"]
    )
    alarm.daemon = True
    alarm.start()
    finish(check(kernels))


if __name__ == "__main__":
    _main(Path(sys.argv[1]), float(sys.argv[2]))
