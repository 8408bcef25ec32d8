import re
from dataclasses import replace

import numpy as np
import pytest
from onnx_models import Sketch, inputs_for
from small_classifier import small_data

from shiftloom.codegen.drivers import driver_files
from shiftloom.codegen.generate import generate
from shiftloom.host.errors import CheckError, DeviceError
from shiftloom.host.manifest import FILE, Probe, load_manifest
from shiftloom.sim.probes import first_mismatch
from shiftloom.sim.simulate import simulate

PIPELINE = "rtl/shift_pipeline.v"


def test_it_passes_and_the_seed_decides_the_stalls(small_bundle):
    first, again, other = (simulate(small_bundle, seed=seed) for seed in (1, 1, 2))
    assert first == again
    assert (first.images, first.layers) == (8, 3)
    assert first.cycles_per_image == other.cycles_per_image
    assert first.stalled_cycles != other.stalled_cycles


def test_waves_hold_the_buses_and_the_layers_streams(small_copy):
    result = simulate(small_copy, inputs=small_data()["images"][:1], waves=True)
    waves = result.waves.read_text()
    probe = load_manifest(small_copy).classifier()[1].probes[0]
    assert "m_axi_gmem_rdata" in waves and f"{probe.signal}_valid" in waves
    assert waves.count("\n#") > result.stalled_cycles


def test_one_corrupt_weight_is_found_in_its_layer(small_copy, cli):
    verilog = (small_copy / PIPELINE).read_text()
    weight = re.search(
        r"module \w*second\w*matvec\(.*?weights\w*\[0\] = \d+'h\w*(\w);", verilog, re.S
    )
    flipped = f"{int(weight[1], 16) ^ 8:x}"
    (small_copy / PIPELINE).write_text(
        verilog[: weight.start(1)] + flipped + verilog[weight.end(1) :]
    )
    outcome = cli("simulate", small_copy)
    assert outcome.status == 1
    assert re.search(r"layer 'second', image 0, pixel \(\d, \d\), channel 0", outcome.err)


def test_the_watchdog_names_the_stalled_stream(small_copy):
    kernel = small_copy / "rtl/shift.v"
    ports = r"(shift_pipeline bare \(.*?)\.o__ready\(.*?\)(.*?)\.o__valid\((.*?)\)(.*?\);)"
    cut_off = r"\1.o__ready(1'b0)\2.o__valid()\4 assign \3 = 1'b0;"
    kernel.write_text(re.sub(ports, cut_off, kernel.read_text(), count=1, flags=re.S))
    with pytest.raises(DeviceError, match=r"hangs.*stream out of layer 'dense' is stalled"):
        simulate(small_copy, simulator="icarus")


def test_a_wrong_prediction_of_the_rate_fails(small_copy):
    manifest = load_manifest(small_copy)
    kernel, classifier = manifest.classifier()
    hopeful = replace(classifier, cycles_per_image=classifier.cycles_per_image * 9 // 10)
    manifest = replace(manifest, kernels=(replace(kernel, classifier=hopeful),))
    for name, text in (driver_files(manifest) | {FILE: manifest.to_json()}).items():
        (small_copy / name).write_text(text)
    with pytest.raises(CheckError, match="were predicted"):
        simulate(small_copy)


@pytest.mark.parametrize(("pixels", "lanes"), [(1, 2), (1, 3), (2, 3)])
def test_a_mismatch_has_its_pixel_and_channel(pixels, lanes, tmp_path):
    codes = np.random.default_rng(0).integers(-16, 16, (2, 3, 4, 3))
    padded = np.pad(codes, [(0, 0)] * 3 + [(0, -3 % lanes)], constant_values=5)
    beats = padded.reshape(-1, pixels * lanes) % 32 @ 32 ** np.arange(pixels * lanes)
    lines = [f"{beat:x}\n" for beat in beats]
    probe, record = Probe("a", "a", pixels, lanes, 5, True), tmp_path / "record"
    record.write_text("".join(lines[: len(lines) // 2]))
    assert "gave 36 values, not 72" in first_mismatch(probe, record, codes)
    record.write_text("".join(lines))
    assert first_mismatch(probe, record, codes) is None
    codes[1, 2, 1, 2] += 1
    assert "image 1, pixel (2, 1), channel 2" in first_mismatch(probe, record, codes)


def test_a_kernel_may_beat_the_loss_heads_worst_case(tmp_path):
    s = Sketch(4)
    model = s.model(s.Mul(s.dense("x", 5), 30.0))  # so sure that the head's sum needs no halving
    generate(model, tmp_path / "b", calibration=inputs_for(model, 32), min_agreement=0)
    result = simulate(tmp_path / "b", simulator="icarus", images=16)
    assert (result.predicted_cycles_per_image, round(result.cycles_per_image)) == (16, 14)


@pytest.mark.parametrize(
    ("classes", "cycles", "bus_width"), [(24, 72, 128), (101, 120, 64), (100, 120, 128)]
)
def test_the_shell_keeps_up_with_a_stream_of_logits(classes, cycles, bus_width, tmp_path):
    s = Sketch(3)
    model = s.model(s.dense("x", classes))
    options = {"calibration": inputs_for(model, 32), "min_agreement": 0}
    generate(model, tmp_path / "b", cycles_per_image=cycles, bus_width=bus_width, **options)
    result = simulate(tmp_path / "b", simulator="icarus", images=8)
    assert result.cycles_per_image <= result.predicted_cycles_per_image <= cycles
