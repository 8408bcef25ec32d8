import os
import subprocess
import sys

import pytest

from shiftloom.codegen import cache


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("SHIFTLOOM_CACHE", str(tmp_path / "caché"))
    return cache.cache_root()


def store(name, content=b"x"):
    return cache.cached("test", [name], lambda folder: (folder / "file").write_bytes(content))


def test_a_key_is_built_once():
    assert store("a", b"first") == store("a", b"second") != store("b")
    assert (store("a") / "file").read_bytes() == b"first"


def test_the_parts_of_a_key_stay_apart():
    assert cache.cached("test", ["ab", "c"], id) != cache.cached("test", ["a", "bc"], id)


def test_an_interrupted_build_leaves_nothing():
    def build(folder):
        (folder / "file").write_bytes(b"half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cache.cached("test", ["a"], build)
    assert cache.entries() == []
    assert (store("a", b"whole") / "file").read_bytes() == b"whole"


def test_the_least_recently_used_builds_go_first(monkeypatch):
    monkeypatch.setenv("SHIFTLOOM_CACHE_MB", "2")
    first, second = store("a", bytes(900_000)), store("b", bytes(900_000))
    os.utime(first, (1, 1))
    os.utime(second, (2, 2))
    store("a")
    third = store("c", bytes(900_000))
    assert {entry.path for entry in cache.entries()} == {first, third}


def test_a_build_in_use_outlives_the_limit(monkeypatch):
    monkeypatch.setenv("SHIFTLOOM_CACHE_MB", "0")
    first, second = store("a"), store("b")
    assert first.exists() and second.exists()


def test_two_processes_share_one_build():
    program = """
import time
from shiftloom.codegen.cache import cached
def build(folder):
    print("built")
    time.sleep(0.5)
    (folder / "file").write_text("content")
print((cached("test", ["a"], build) / "file").read_text())
"""
    command = [sys.executable, "-c", program]
    both = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert sorted(child.communicate()[0] for child in both) == ["built\ncontent\n", "content\n"]


def test_the_command_shows_and_clears(cli, root):
    store("a", bytes(3_000_000))
    (root / "mine.txt").write_text("not Shiftloom's")
    assert "Builds: 1, 3 MB of 2,000 MB" in cli("cache").out
    assert "Builds: 0, 0 MB" in cli("cache", "clear", "--tools").out
    assert (root / "mine.txt").exists()
