"""MJX's pytrees on a device of this process.

MJX's own default is the job's first device, which in a `jax.distributed` job is another machine's.
"""

from typing import Any

import jax

from shifts.model.hulls import put_with_lazy_hulls
from shifts.model.mjx_import import mjx


def put_model(mj_model: Any, impl: str = "jax") -> mjx.Model:
    if impl == "jax":
        return put_with_lazy_hulls(mj_model, _device(impl))
    return mjx.put_model(mj_model, _device(impl), impl)


def make_data(model: Any, impl: str = "jax", **sizes: int) -> mjx.Data:
    return mjx.make_data(model, _device(impl), impl, **sizes)


def _device(impl: str) -> Any:
    return jax.local_devices(backend="cpu" if impl == "cpp" else None)[0]
