"""The original shift classifier, from its trained weights to every host, on its own 32 images."""

import json

import numpy as np
import pytest
from bundles import build_c, call, served
from scipy.special import log_softmax
from stand_ins.boards import board

from shiftloom.codegen.compile import compile_model
from shiftloom.codegen.generate import generate
from shiftloom.host.data import load_dataset, read_numbers
from shiftloom.host.run import run

CYCLES = 16_384
NORMALIZATION = {"mean": (0.4914, 0.4822, 0.4465), "std": (0.2023, 0.1994, 0.2010)}


@pytest.fixture(scope="module")
def batch(data):
    return {n: data(f"shiftnet/params/{n}_batch_32") for n in ("inputs", "targets", "outputs")}


@pytest.fixture(scope="module")
def bundle(data, tmp_path_factory):
    return generate(
        data("shiftnet/params"),
        tmp_path_factory.mktemp("shift") / "bundle",
        calibration=data("cifar10/calibration.npz"),
        cycles_per_image=CYCLES,
        **NORMALIZATION,
    ).path


@pytest.fixture(scope="module")
def reference(bundle, batch):
    return run(bundle, batch["inputs"], batch["targets"], backend="model")


def test_the_verilog_scores_as_the_original_does(bundle, batch, reference, cli, tmp_path):
    outcome = cli(
        *("run", "-b", bundle, "-n", "shift", "--inputs", batch["inputs"]),
        *("--targets", batch["targets"], "--reference", batch["outputs"]),
        *("--output", tmp_path / "out.npy", "--json", tmp_path / "run.json"),
    )
    assert outcome.status == 0
    assert outcome.out.startswith("The accuracy is 90.625%.\nThe execution lasts for ")
    outputs, figures = (
        np.load(tmp_path / "out.npy"),
        json.loads((tmp_path / "run.json").read_text()),
    )
    assert outputs.dtype == np.float32
    np.testing.assert_array_equal(outputs, reference.outputs)
    original = read_numbers(batch["outputs"]).reshape(32, 10)
    np.testing.assert_array_equal(outputs.argmax(axis=1), original.argmax(axis=1))
    exact = -log_softmax(outputs.astype(float), axis=1)[range(32), reference.targets].mean()
    assert figures["loss"] == pytest.approx(exact, abs=0.01)
    assert (figures["images"], figures["correct"], figures["accuracy"]) == (32, 29, 0.90625)
    assert figures["cycles_per_image"] == pytest.approx(CYCLES, rel=0.05)


def test_the_onnx_file_gives_the_same_predictions(data, batch, reference):
    calibration = data("cifar10/calibration.npz")
    compiled = compile_model(
        data("shiftnet/shiftresnet20.onnx"), calibration=calibration, **NORMALIZATION
    )
    images = load_dataset(batch["inputs"], compiled.input.model).images
    logits = compiled.graph.run(compiled.input.encode(images))
    np.testing.assert_array_equal(logits.argmax(axis=1), reference.predictions)


def test_the_c_host_agrees(bundle, batch, reference, tmp_path):
    host = build_c(bundle / "driver/c") / "host"
    files = "-i", batch["inputs"], "-t", batch["targets"], "-o", tmp_path / "out"
    with served(bundle) as server:
        done = call(host, "-b", bundle, "-n", "shift", *files, "-s", server.path)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("The accuracy is 90.625%.\nThe execution lasts for ")
    outputs = np.loadtxt(tmp_path / "out", np.float32, delimiter=",")
    np.testing.assert_array_equal(outputs, reference.outputs)


@pytest.mark.parametrize("name", ["pynq", "xrt"])
def test_the_board_backends_agree(name, bundle, batch, reference):
    with board(name, bundle) as found:
        result = run(bundle, batch["inputs"], backend=name, timeout=600, **found.options)
    np.testing.assert_array_equal(result.logits, reference.logits)
