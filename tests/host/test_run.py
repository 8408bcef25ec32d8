import os
import signal
import subprocess
import sys
import time
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from bundles import call, edit, served
from scipy.special import log_softmax
from small_classifier import small_data

from shiftloom.codegen.graph import Graph
from shiftloom.host.errors import CheckError, DeviceError, InputError
from shiftloom.host.manifest import load_manifest
from shiftloom.host.run import run

IMAGES, LABELS = small_data().values()


def test_the_model_backend_is_the_reference(small_bundle, small_result):
    _, classifier = load_manifest(small_bundle).classifier()
    logits = Graph.load(small_bundle / classifier.model).run(classifier.input.encode(IMAGES))
    np.testing.assert_array_equal(small_result.logits, logits)
    assert small_result.correct == (logits.argmax(axis=1) == LABELS).sum()
    exact = -log_softmax(small_result.outputs.astype(float), axis=1)[range(64), LABELS].mean()
    assert small_result.loss == pytest.approx(exact, abs=0.01)
    figures = small_result.as_json()
    assert figures["cycles"] is figures["cycles_per_image"] is figures["latency_cycles"] is None


@pytest.mark.parametrize(
    ("options", "launches"), [({}, 1), ({"jobs": 2}, 2), ({"memory": 4 * 4096}, 2)]
)
def test_pieces_and_jobs_change_no_result(options, launches, small_bundle, small_result):
    result = run(small_bundle, IMAGES, LABELS, **options)
    np.testing.assert_array_equal(result.outputs, small_result.outputs)
    np.testing.assert_array_equal(result.predictions, small_result.predictions)
    assert (result.correct, result.loss) == (small_result.correct, small_result.loss)
    assert result.launches == launches
    _, classifier = load_manifest(small_bundle).classifier()
    assert result.cycles_per_image == pytest.approx(classifier.cycles_per_image, rel=0.05)
    for layer in result.activity:
        total = layer.busy + layer.starved + layer.blocked
        assert total == pytest.approx(result.cycles, abs=10 * launches)
    assert max(layer.busy for layer in result.activity) > 0.8 * result.cycles


def test_one_image_without_a_target_has_no_rate_and_no_score(small_bundle, small_result):
    result = run(small_bundle, IMAGES, limit=1, jobs=2)
    assert result.accuracy is result.loss is result.cycles_per_image is None
    assert 64 < result.latency_cycles < result.cycles
    np.testing.assert_array_equal(result.logits, small_result.logits[:1])


def test_a_reference_can_fail(small_bundle, small_result):
    reference = small_result.outputs.copy()
    run(small_bundle, IMAGES, reference=reference, backend="model").check()
    reference[5, reference[5].argmin()] += 100
    result = run(small_bundle, IMAGES, reference=reference, backend="model")
    assert result.comparison.largest_difference == pytest.approx(100)
    with pytest.raises(CheckError, match="1 of 64 predictions differ"):
        result.check()


def test_memory_grows_only_by_the_results(small_bundle):
    def peak(count):
        images = np.broadcast_to(IMAGES[0], (count, *IMAGES.shape[1:]))
        tracemalloc.start()
        run(small_bundle, images, backend="model")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert (peak(20_480) - peak(512)) / 20_000 < IMAGES[0].nbytes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "other"}, "no kernel named 'other'. Name one of: shift"),
        ({"backend": "other"}, "no backend named 'other'.*verilator"),
        ({"colour": "red"}, "don't suit the verilator backend.*colour"),
        ({"latency": "soon"}, "latency"),
        ({"jobs": 0}, "jobs"),
        ({"targets": LABELS + 1}, "4"),
    ],
)
def test_bad_options_are_named(options, message, small_bundle):
    with pytest.raises(InputError, match=message):
        run(small_bundle, IMAGES, **options)


def test_an_image_that_cannot_fit_is_an_error(small_bundle):
    with pytest.raises(DeviceError, match="no room"):
        run(small_bundle, IMAGES, backend="model", memory=4096)


@pytest.mark.parametrize("damage", [("def finish", "def ("), ('CHECKSUM = "', 'CHECKSUM = "0')])
def test_a_damaged_driver_is_refused(damage, small_copy):
    edit(small_copy / "driver" / "__init__.py", *damage)
    with pytest.raises(InputError, match="not this bundle's driver"):
        run(small_copy, IMAGES, backend="model")


def simulators_in(folder):
    """The processes that work in `folder`."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cwd").readlink().is_relative_to(folder):
                found.append(process)
    return found


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_simulator(stop, small_bundle, tmp_path):
    def until(count):
        for _ in range(1200):
            if len(simulators_in(scratch)) == count:
                return
            time.sleep(0.1)
        pytest.fail(f"There were never {count} simulators")

    scratch = tmp_path / "scratch"
    scratch.mkdir()
    np.save(tmp_path / "many.npy", IMAGES.repeat(2000, axis=0))
    run(small_bundle, IMAGES[:1])  # builds, so that no compiler counts as a simulator
    options = "-b", small_bundle, "--inputs", tmp_path / "many.npy", "--jobs", "2"
    environment = os.environ | {"TMPDIR": str(scratch)}
    with subprocess.Popen(
        [sys.executable, "-m", "shiftloom", "run", *options],
        env=environment,
        # A shell starts background jobs with SIGINT ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        try:
            until(2)
            time.sleep(1)  # into the launches, most likely
        finally:
            command.send_signal(stop)
    until(0)
    if stop == signal.SIGINT:
        assert command.returncode == 130 and not any(scratch.iterdir())


ON_A_BOARD = """
import importlib.util, sys
sys.path += sys.argv[1:3]
assert not any(map(importlib.util.find_spec, ["shiftloom", "amaranth", "cocotb", "onnx", "tqdm"]))
import numpy, driver
from driver.runtime.run import run
with driver.open("socket", path=sys.argv[3]) as device:
    print(driver.ShiftDriver(device).classify(numpy.load(sys.argv[4])["images"]).logits.tolist())
print(run(driver.BUNDLE, sys.argv[4], backend="socket", path=sys.argv[3]).correct)
"""


def test_the_bundle_needs_only_numpy(small_bundle, small_result, tmp_path):
    for entry in Path(np.__file__).parent.parent.glob("numpy*"):
        (tmp_path / entry.name).symlink_to(entry)
    np.savez(tmp_path / "data.npz", **small_data())
    with served(small_bundle) as server:
        paths = tmp_path, small_bundle, server.path, tmp_path / "data.npz"
        done = call(sys.executable, "-IBS", "-c", ON_A_BOARD, *paths)
    assert done.stdout == f"{small_result.logits.tolist()}\n{small_result.correct}\n", done.stderr
