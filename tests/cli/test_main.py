import json
import os
import pty
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from small_classifier import CLASSES, small_data, small_model

import shiftloom
from shiftloom.cli.main import COMMANDS
from shiftloom.codegen.tools import require_tool

PROGRAM = [sys.executable, "-m", "shiftloom"]
PREPARED = ("--calibration", "mes données.npz", "--mean", "0.5", "--std", "0.25,0.25,0.25")
RUN = ("run", "-b", "réseau 1", "--inputs", "mes données.npz")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli") / "José's $files"
    folder.mkdir()
    onnx.save(small_model(), folder / "my net.onnx")
    np.savez(folder / "mes données.npz", **small_data())
    command = [*PROGRAM, "generate", "my net.onnx", "-o", "réseau 1", *PREPARED]
    subprocess.run([*command, "--cycles-per-image", "200"], cwd=folder, check=True)
    return folder


@pytest.fixture
def inside(workspace, monkeypatch):
    monkeypatch.chdir(workspace)


def test_help_loads_no_heavy_library():
    check = "import sys, shiftloom.cli.main as m; m.build_parser(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert not {"numpy", "amaranth", "onnx", "cocotb", "jinja2"} & set(loaded)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(cli, command):
    assert f"examples:\n  shiftloom {command}" in cli(command, "--help").out


def test_every_public_name_loads():
    assert all(callable(getattr(shiftloom, name)) for name in shiftloom.__all__)


def test_run_prints_and_writes_its_results(cli, inside):
    outcome = cli(*RUN, "--output", "scores", "--json", "run.json", "--clock-mhz", "100")
    figures, scores, given = (
        json.loads(Path("run.json").read_text()),
        np.load("scores"),
        small_data(),
    )
    assert (outcome.status, outcome.err) == (0, "")
    assert outcome.out.startswith(f"The accuracy is {100 * figures['accuracy']:g}%.\nThe execution")
    assert "assumed clock of 100 MHz" in outcome.out
    assert figures["correct"] == (scores.argmax(axis=1) == given["labels"]).sum()
    assert 0 < figures["cycles_per_image"] <= 210 and figures["latency_cycles"] < figures["cycles"]

    floats = (given["images"] / 255 - 0.5) / 0.25
    feed = {"x": floats.transpose(0, 3, 1, 2).astype(np.float32)}
    (expected,) = onnxruntime.InferenceSession("my net.onnx").run(None, feed)
    assert (scores.dtype, scores.shape) == (np.float32, (64, CLASSES))
    np.testing.assert_allclose(scores, expected, atol=0.05 * np.abs(expected).max())


def test_a_failed_check_exits_with_1(cli, inside):
    assert cli(*RUN, "--backend", "model", "--output", "own.npy").status == 0
    assert cli(*RUN, "--backend", "model", "--reference", "own.npy").status == 0
    np.save("opposite.npy", -np.load("own.npy"))
    assert cli(*RUN, "--backend", "model", "--reference", "opposite.npy").status == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "COMMAND"),
        (("generate", "-o", "out"), "MODEL --ops"),
        (("generate", "absent.onnx", "-o", "out"), "absent.onnx"),
        (("generate", "my net.onnx", "-o", "out"), "--calibration"),
        (("generate", "my net.onnx", "-o", "out", *PREPARED[:2]), "--raw-pixels"),
        (("generate", "my net.onnx", "-o", ".", *PREPARED), "bundle"),
        (("generate", "my net.onnx", "-o", "out", *PREPARED, "--name", "a; b"), "a; b"),
        (("generate", "my net.onnx", "-o", "out", *PREPARED, "--cycles-per-image", "1"), "cycles"),
        (("generate", "--ops", "fill", "-o", "out", "--mean", "1"), "--mean is for a model"),
        (("generate", "--ops", "sort", "-o", "out"), "sort"),
        (("simulate", "absent"), "not a bundle"),
        ((*RUN, "-n", "other"), "no kernel named 'other'"),
        ((*RUN, "--backend", "gpu"), "gpu"),
        ((*RUN, "--option", "colour=red"), "colour"),
        ((*RUN, "--limit", "0"), "1 or more"),
        ((*RUN, "--clock-mhz", "nan"), "above 0"),
        ((*RUN, "--json", "absent/run.json"), "absent doesn't exist"),
        ((*RUN, "--targets", "my net.onnx"), "my net.onnx"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(cli, inside, arguments, message):
    outcome = cli(*arguments)
    assert outcome.status == 2
    assert message in outcome.err
    assert not Path("out").exists()


def processes_working_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        with suppress(OSError):
            found += [link] * link.readlink().is_relative_to(folder)
    return found


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_leaves_nothing_behind(workspace, tmp_path, how):
    scratch, cache = tmp_path / "tmp", tmp_path / "cache"
    scratch.mkdir()
    settings = {"TMPDIR": str(scratch), "SHIFTLOOM_CACHE": str(cache)}
    environment = require_tool("verilator").environment() | settings
    with subprocess.Popen(
        [*PROGRAM, *RUN],
        cwd=workspace,
        env=environment,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        while not processes_working_in(scratch) and child.poll() is None:
            time.sleep(0.05)
        child.send_signal(how)
        assert child.communicate()[1] == b"shiftloom: Interrupted.\n"
    assert child.returncode == 130
    assert [*processes_working_in(scratch), *scratch.iterdir(), *cache.glob("builds/*")] == []


def test_progress_shows_on_a_terminal_only():
    program = """
import time
from shiftloom.host.progress import waiting
with waiting("Building", 60):
    time.sleep(1.7)
"""
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    command = [sys.executable, "-c", program]
    with subprocess.Popen(command, stdout=terminal, stderr=terminal):
        os.close(terminal)
        assert subprocess.check_output(command, stderr=subprocess.STDOUT) == b""
    assert b"left" in os.read(screen, 4096)
    os.close(screen)


def test_names_print_in_an_ascii_locale(tmp_path):
    onnx.save(small_model(["層"]), tmp_path / "m.onnx")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    listing = subprocess.check_output([*PROGRAM, "inspect", tmp_path / "m.onnx"], env=environment)
    assert b"\\u5c64" in listing
