"""Bundles that tests share, and ways to reach one as users do. conftest.py loads the fixtures."""

import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from small_classifier import small_data, small_model

from shiftloom.codegen.generate import generate
from shiftloom.host.run import run
from shiftloom.sim.serve import Server

SMALL_OPTIONS = {"mean": 0.5, "std": 0.25, "cycles_per_image": 200, "min_agreement": 0.8}
SANITIZED = "CFLAGS=-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all"


def generate_small(folder, **options):
    calibration = small_data()["images"]
    return generate(small_model(), folder, calibration=calibration, **SMALL_OPTIONS | options).path


@pytest.fixture(scope="session")
def small_bundle(tmp_path_factory):
    """A three-layer classifier, in a path with a space and an accent. Don't change it."""
    return generate_small(tmp_path_factory.mktemp("bundles") / "small résumé")


@pytest.fixture
def small_copy(small_bundle, tmp_path):
    return Path(shutil.copytree(small_bundle, tmp_path / "copy"))


@pytest.fixture(scope="session")
def small_result(small_bundle):
    """What the reference makes of `small_data()`."""
    return run(small_bundle, *small_data().values(), backend="model")


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@contextmanager
def served(bundle, **options):
    """A `Server` in a thread. Its socket's path is short, as it must be."""
    with tempfile.TemporaryDirectory() as folder:
        with Server(bundle, Path(folder, "socket"), **options) as server:
            thread = threading.Thread(target=server.serve_forever, args=(0.02,))
            thread.start()
            try:
                yield server
            finally:
                server.shutdown()
                thread.join()


def build_c(folder, *variables):
    """Build a bundle's `driver/c` under ASan and UBSan."""
    subprocess.run(["make", "-s", "-C", folder, SANITIZED, *variables], check=True)
    return folder


def call(*command):
    return subprocess.run([str(part) for part in command], capture_output=True, text=True)
