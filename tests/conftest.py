"""Fixtures for all tests. They use the user's cache, so tools and builds outlast a test run."""

import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from shiftloom.cli.main import main

pytest_plugins = ["bundles"]


@pytest.fixture(scope="session")
def data():
    """`data("cifar10/test.npz")` is the path of that reference file."""
    folder = os.environ.get("SHIFTLOOM_DATA")
    if not folder:
        pytest.skip("SHIFTLOOM_DATA doesn't name the folder of reference data")
    return lambda name: Path(folder, name).resolve(strict=True)


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """`cli("run", "-b", path)` runs a command in this process and returns its Outcome."""

    def call(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return call
