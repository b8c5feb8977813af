"""Where JAX computes now, and how to keep work on the host although there is an accelerator.

A choice of device is JAX's own default device, so it reaches all that is traced and run within.
`with jax.default_device("cpu"):` around all that makes and runs an environment therefore does what
`device="cpu"` does, and also serves a task that has an argument named `device` of its own.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax

from mjxshift.errors import UsageError, unknown_name

AUTO, HOST = "auto", "cpu"
DEVICES = (AUTO, HOST, "gpu", "tpu")

_Function = TypeVar("_Function", bound=Callable[..., Any])


def platform() -> str:
    """Returns `cpu`, `gpu` or `tpu`."""
    chosen = jax.default_device.value or jax.default_backend()
    return chosen if isinstance(chosen, str) else str(chosen.platform)


def on_accelerator() -> bool:
    return platform() != HOST


def local_devices() -> list[Any]:
    """Returns this process's devices of that platform."""
    return jax.local_devices(backend=platform() if is_chosen() else None)


def device_name() -> str:
    """Returns the device as results record it, such as `cpu` or `NVIDIA H100 80GB HBM3`."""
    return str(local_devices()[0].device_kind)


def physics_device_name(on_host: bool) -> str:
    return HOST if on_host else device_name()


def is_chosen() -> bool:
    return jax.default_device.value is not None


def on_device(device: str) -> contextlib.AbstractContextManager[Any]:
    """Makes `device` JAX's default in this thread. `auto` changes nothing."""
    if device not in DEVICES:
        raise UsageError(unknown_name("device", str(device), DEVICES))
    if device == AUTO:
        return contextlib.nullcontext()
    if not _exists(device):
        remedy = "Install the extra 'cuda', and unset" if device == "gpu" else "Unset"
        raise UsageError(f"JAX finds no {device} here. {remedy} JAX_PLATFORMS if it is set.")
    return jax.default_device(device)


def has_host() -> bool:
    """`JAX_PLATFORMS=cuda` leaves JAX without the CPU, which it needs even for a callback."""
    return _exists(HOST)


def host_if(is_faster: bool) -> str:
    """Returns the device for `on_device`: the host, unless the choice is not ours to make.

    The machines of a job stay on their accelerators, since all must choose alike.
    """
    is_open = on_accelerator() and not is_chosen() and jax.process_count() == 1
    return HOST if is_faster and is_open and has_host() else AUTO


def _exists(device: str) -> bool:
    try:
        return bool(jax.local_devices(backend=device))
    except RuntimeError:
        return False


def device_to_keep(is_faster_on_host: bool = False) -> str:
    """Returns the device for an object that is made now and called later, perhaps in a thread.

    It is `cpu` where an accelerator is being passed over, and `auto` otherwise.
    """
    with on_device(host_if(is_faster_on_host)):
        return HOST if platform() == HOST != jax.default_backend() else AUTO


def running_on(device: str, function: _Function) -> _Function:
    """Returns the function with `device` as JAX's default during each call."""
    return function if device == AUTO else functools.partial(_call_on, device, function)  # type: ignore[return-value]


def on_own_device(method: _Function) -> _Function:
    """Does the same for a method, with the `_device` of its object."""

    @functools.wraps(method)
    def placed(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return running_on(self._device, method)(self, *arguments, **keywords)

    return placed  # type: ignore[return-value]


def _call_on(device: str, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    with jax.default_device(device):
        return function(*arguments, **keywords)
