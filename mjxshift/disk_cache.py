"""The cache keeps what was costly to compile, for later processes.

Each subfolder holds at most 500 MB and 2,000 entries, and those that were used longest ago go
first. Each entry has a checksum, and a damaged one is compiled again. A folder that is read-only or
full is only read. The limits and `MJXSHIFT_NO_CACHE` leave Fancy Gym's fetched models alone.

A kernel is used again only for the same compiled model, shifted elements, outputs and precision, on
the same kind of CPU, with the same source of the engine and the same versions of Python, MuJoCo,
JAX, NumPy and LLVM. For a GPU, the PTX is stored.
"""

import contextlib
import dataclasses
import hashlib
import os
import re
from pathlib import Path

import platformdirs

from mjxshift.errors import UsageError
from mjxshift.files import write_atomically

CACHE_DIR = "MJXSHIFT_CACHE_DIR"
NO_CACHE = "MJXSHIFT_NO_CACHE"

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# An entry, or what a killed process left of one. Other files in the folder are not ours to delete.
_OWN_FILE = re.compile(r"[0-9a-f]{64}\.entry|\.[0-9a-f]{64}\.entry\.\w+\.partial")


@dataclasses.dataclass(frozen=True)
class DiskCache:
    """Bytes under keys, a file for each. Whatever goes wrong with the disk only makes a miss.

    A file appears whole or not at all, so processes share the folder without a lock. Past either
    limit, the entries that were used longest ago go.
    """

    folder: Path
    max_bytes: int = 500 * 10**6
    # Each `put` looks at every file.
    max_entries: int = 2000

    def get(self, key: str) -> bytes | None:
        path = self._path(key)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum != _checksum(key, content):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return content

    def put(self, key: str, content: bytes) -> None:
        if _CHECKSUM_BYTES + len(content) > self.max_bytes:
            return
        with contextlib.suppress(OSError, UsageError):
            # Whoever can write here can have this user run any code.
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_atomically(self._path(key), _checksum(key, content) + content)
            self._evict()

    def _path(self, key: str) -> Path:
        return self.folder / f"{hashlib.sha256(key.encode()).hexdigest()}.entry"

    def _evict(self) -> None:
        files = []
        for name in filter(_OWN_FILE.fullmatch, os.listdir(self.folder)):
            # Another process may be evicting too.
            with contextlib.suppress(FileNotFoundError):
                status = (self.folder / name).stat()
                files.append((status.st_mtime_ns, status.st_size, name))
        total = 0
        for count, (_, size, name) in enumerate(sorted(files, reverse=True), 1):
            total += size
            if total > self.max_bytes or count > self.max_entries:
                (self.folder / name).unlink(missing_ok=True)


def cache_folder(part: str) -> Path:
    root = os.environ.get(CACHE_DIR) or platformdirs.user_cache_dir("mjxshift", appauthor=False)
    return Path(os.path.expanduser(root), part).absolute()


def user_cache(part: str) -> DiskCache | None:
    """Returns the cache in the subfolder `part`, or None if the user has turned caching off."""
    if os.environ.get(NO_CACHE, "") not in ("", "0"):
        return None
    return DiskCache(cache_folder(part))


def _checksum(key: str, content: bytes) -> bytes:
    """It covers the key, so that a sound file under another's name counts as damaged."""
    return hashlib.sha256(key.encode() + b"\0" + content).digest()
