"""The store behind the caches: sound entries or none, within bounds, whatever the disk does."""

import errno
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mjxshift.disk_cache import CACHE_DIR, NO_CACHE, DiskCache, user_cache


def test_the_tests_have_no_cache():
    assert user_cache("kernels") is None


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have other folders")
def test_the_environment_moves_the_cache_and_turns_it_off(monkeypatch, tmp_path):
    monkeypatch.setenv(NO_CACHE, "0")
    monkeypatch.delenv(CACHE_DIR, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert user_cache("kernels").folder == tmp_path / "mjxshift/kernels"
    monkeypatch.setenv(CACHE_DIR, str(tmp_path / "elsewhere"))
    assert user_cache("kernels").folder == tmp_path / "elsewhere/kernels"
    monkeypatch.setenv(NO_CACHE, "1")
    assert user_cache("kernels") is None
    assert not any(tmp_path.iterdir())


def test_any_damage_is_a_miss_and_is_mended(tmp_path):
    cache = DiskCache(tmp_path)
    cache.put("key", b"content")
    [path] = tmp_path.iterdir()
    sound = path.read_bytes()
    flipped = [sound[:n] + bytes([sound[n] ^ 1]) + sound[n + 1 :] for n in range(len(sound))]
    for damaged in (*flipped, *(sound[:n] for n in range(len(sound))), sound + b"\0"):
        path.write_bytes(damaged)
        assert cache.get("key") is None
    cache.put("key", b"content")
    assert cache.get("key") == b"content"


def test_an_entry_under_anothers_name_is_a_miss(tmp_path):
    cache = DiskCache(tmp_path)
    for key in "ab":
        cache.put(key, key.encode())
    first, second = tmp_path.iterdir()
    first.replace(second)
    assert [cache.get(key) for key in "ab"] == [None, None]


@pytest.mark.parametrize("limit", [{"max_bytes": 3500}, {"max_entries": 3}])
def test_the_least_recently_used_go_and_strangers_files_stay(tmp_path, limit):
    cache = DiskCache(tmp_path, **limit)
    notes, leftover = tmp_path / "notes.txt", tmp_path / f".{'0' * 64}.entry.1f.partial"
    for path in (notes, leftover):
        path.write_bytes(bytes(1000))
    for key in "abc":
        for path in tmp_path.iterdir():
            os.utime(path, (0, path.stat().st_mtime - 10))
        cache.put(key, bytes(1000))
    assert cache.get("a")
    cache.put("d", bytes(1000))
    assert [key for key in "abcd" if cache.get(key)] == ["a", "c", "d"]
    assert notes.exists() and not leftover.exists()


def test_an_entry_larger_than_the_cache_displaces_nothing(tmp_path):
    cache = DiskCache(tmp_path, max_bytes=100)
    cache.put("small", b"1")
    cache.put("large", bytes(100))
    assert (cache.get("small"), cache.get("large")) == (b"1", None)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_is_still_read(tmp_path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    cache = DiskCache(tmp_path)
    cache.put("old", b"1")
    monkeypatch.setattr(os, "fsync", refuse)
    monkeypatch.setattr(os, "utime", refuse)
    cache.put("new", b"2")
    assert (cache.get("old"), cache.get("new")) == (b"1", None)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_folder_that_cannot_be_made_is_an_empty_cache(tmp_path):
    (tmp_path / "file").touch()
    cache = DiskCache(tmp_path / "file/kernels")
    cache.put("key", b"1")
    assert cache.get("key") is None


def test_writers_that_evict_each_others_entries_read_only_whole_ones(tmp_path):
    cache = DiskCache(tmp_path, max_entries=6)

    def use(number):
        content = bytes([number % 8]) * 50_000
        cache.put(str(number % 8), content)
        return {None: "miss", content: "hit"}[cache.get(str(number % 8))]

    with ThreadPoolExecutor(4) as pool:
        assert "hit" in list(pool.map(use, range(80)))
    assert len(list(tmp_path.iterdir())) <= 6
