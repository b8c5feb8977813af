"""The commands have JAX keep their compiled programs on disk, for the next run.

They leave JAX's cache alone under `--distributed`, or if you have set `JAX_COMPILATION_CACHE_DIR`
or `JAX_ENABLE_COMPILATION_CACHE=false`. `JAX_COMPILATION_CACHE_MAX_SIZE` replaces the limit of
500 MB.
"""

import dataclasses
import os

import jax
from jax._src import compilation_cache

from mjxshift.disk_cache import DiskCache, user_cache
from mjxshift.machine import host_processor

_SETTINGS = {
    # A command is many short compilations, which JAX's threshold of a second would all leave out.
    "jax_persistent_cache_min_compile_time_secs": 0.0,
    # XLA would keep files of its own in the folder, without a bound.
    "jax_persistent_cache_enable_xla_caches": "none",
}


def reuse_programs() -> None:
    """Does nothing if the user has given JAX a cache of their own, or has turned either off."""
    cache, config = user_cache("programs"), jax.config.values
    if not cache or config["jax_compilation_cache_dir"] is not None or not _is_enabled():
        return
    if config["jax_compilation_cache_max_size"] >= 0:
        cache = dataclasses.replace(cache, max_bytes=config["jax_compilation_cache_max_size"])
    jax.config.update("jax_compilation_cache_dir", str(cache.folder))
    for name, value in _SETTINGS.items():
        if name.upper() not in os.environ:
            jax.config.update(name, value)
    # JAX's own store has no checksum, never replaces a damaged file, and warns at each compilation
    # in a read-only folder. There is no public way to give it another.
    compilation_cache._cache = _Programs(cache)  # type: ignore[assignment]


def _is_enabled() -> bool:
    return jax.config.values["jax_enable_compilation_cache"]


class _Programs:
    """A `DiskCache` as JAX expects one. Machines with unlike CPUs may share a home folder."""

    def __init__(self, cache: DiskCache) -> None:
        self._cache, self._path, self._processor = cache, cache.folder, repr(host_processor())

    def get(self, key: str) -> bytes | None:
        # The user's task or policy is imported after the command has begun, and may set up JAX.
        if jax.config.values["jax_compilation_cache_dir"] != str(self._path) or not _is_enabled():
            compilation_cache.reset_cache()
            return None
        return self._cache.get(key + self._processor)

    def put(self, key: str, content: bytes) -> None:
        self._cache.put(key + self._processor, content)
