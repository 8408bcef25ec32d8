"""The whole path: driver, pyserial, a pseudo-terminal, and the UART pins of the board's Verilog."""

import os
import random

import numpy as np
import pytest
import serial
from small_classifier import small_data, small_model

from shiftloom import DeviceError, InputError, generate, run
from shiftloom.host import link
from shiftloom.host.backends import serial as serial_backend
from shiftloom.host.device import Buffer, Device
from shiftloom.host.kernel import KernelError
from shiftloom.sim.board import simulated_board

DATA = small_data(40)
IMAGES, LABELS = DATA["images"], DATA["labels"]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serial") / "bundle"
    options = {"mean": 0.5, "std": 0.25, "cycles_per_image": 1000, "min_agreement": 0}
    return generate(small_model(["only"]), folder, calibration=IMAGES, **options).path


@pytest.fixture(scope="module")
def expected(bundle):
    return run(bundle, IMAGES, LABELS, backend="model")


@pytest.fixture(scope="module")
def port(bundle):
    with simulated_board(bundle, memory_kib=4) as name:
        yield name


@pytest.fixture
def device(bundle, port):
    with Device(bundle, "serial", port=port) as opened:
        yield opened


def tamper(monkeypatch, method, change):
    """Pass all that pyserial writes, or reads, through `change`."""
    original = getattr(serial.Serial, method)
    wrappers = {
        "write": lambda self, data: original(self, change(data)),
        "read": lambda self, size: change(original(self, size)),
    }
    monkeypatch.setattr(serial.Serial, method, wrappers[method])


def test_a_run_larger_than_the_memory_gives_the_reference_logits(bundle, port, expected):
    result = run(bundle, IMAGES, LABELS, backend="serial", port=port)
    assert result.launches > 1
    assert np.array_equal(result.logits, expected.logits)
    assert (result.correct, result.loss) == (expected.correct, pytest.approx(expected.loss))


def test_the_command_reports_the_link_apart_from_the_kernel(cli, bundle, port, tmp_path, caplog):
    np.savez(inputs := tmp_path / "data.npz", **small_data(2))
    outcome = cli("run", "-b", bundle, "--inputs", inputs, "--backend", "serial", "--port", port)
    assert outcome.status == 0
    assert "Cycles (serial)" in outcome.out and "kB/s" in caplog.text


@pytest.mark.parametrize("migration", ["to_device", "from_device"])
def test_a_dropped_migration_shows(device, expected, monkeypatch, migration):
    device.kernel().classify(IMAGES[:3])
    monkeypatch.setattr(Buffer, migration, lambda *_: None)
    assert not np.array_equal(device.kernel().classify(IMAGES[3:6]).logits, expected.logits[3:6])


def test_migrations_move_their_bytes_and_no_others(device):
    rng = np.random.default_rng(0)
    with device.allocate(2100) as buffer:
        buffer.host[:] = stored = rng.choice(np.uint8([0xC0, 0xDB, 0xDC, 0xDD, 0, 255]), 2100)
        buffer.to_device()
        for start, stop in (1, 2), (3, 9), (8, 10), (1021, 2099):
            buffer.host[:] = rng.integers(0, 256, 2100)
            stored[start:stop] = buffer.host[start:stop]
            buffer.to_device(start, stop)
        buffer.host[:] = 7
        buffer.from_device(1, 2097)
        assert buffer.host.tolist() == [7, *stored[1:2097], 7, 7, 7]


@pytest.mark.parametrize("method", ["write", "read"])
def test_damaged_and_lost_bytes_cost_only_retries(device, expected, monkeypatch, method):
    rng, rest = random.Random(1), 0

    def damage(data):
        # Each fault is followed by enough good bytes that some retry gets through.
        nonlocal rest
        pieces = []
        for byte in data:
            faulty = rest <= 0 and rng.random() < 0.1
            rest = 150 if faulty else rest - 1
            faults = [[], [byte ^ 1 << rng.randrange(8)], [byte, byte], [0xC0], [0xDB, byte]]
            pieces += rng.choice(faults) if faulty else [byte]
        return bytes(pieces)

    tamper(monkeypatch, method, damage)
    for n in range(4):
        batch = device.kernel().classify(IMAGES[n : n + 1], LABELS[n : n + 1])
        assert np.array_equal(batch.logits, expected.logits[n : n + 1])
    assert device.backend.link.traffic.retries >= 2


def test_a_retried_request_takes_effect_once(device, monkeypatch):
    """Writing `isr` toggles it, so a second write would undo the first."""
    isr, backend = device.manifest.kernel().register("isr").offset, device.backend
    sent = []
    tamper(monkeypatch, "write", lambda data: sent.append(data) or data)
    tamper(monkeypatch, "read", lambda data: b"" if len(sent) < 2 else data)
    backend.write("shift", isr, [1])
    assert sent[0] == sent[1]
    assert backend.read("shift", isr, 1) == [1]


def test_the_run_after_a_bus_error_or_a_reset_is_right(device, expected):
    kernel = device.kernel()
    for pointers in {"images": 4096}, {"logits": 1 << 32}:
        with pytest.raises(KernelError, match="bus error"):
            kernel.launch(batch=1, **pointers)
    kernel.start(batch=30, logits=3328, predictions=3968)
    device.reset()
    with pytest.raises(DeviceError, match="reset"):
        kernel.finish()
    assert np.array_equal(kernel.classify(IMAGES[:2]).logits, expected.logits[:2])


def test_another_designs_bitstream_is_refused(bundle, port, monkeypatch):
    monkeypatch.setattr(serial_backend, "identity", lambda *args: link.identity(*args) ^ 1)
    with pytest.raises(DeviceError, match="another design"):
        Device(bundle, "serial", port=port)


def test_a_silent_or_missing_port_is_named(bundle, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="absent"):
        Device(bundle, "serial", port=str(tmp_path / "absent"))
    monkeypatch.setattr(link, "TRIES", 2)
    silent, host_end = os.openpty()
    try:
        with pytest.raises(DeviceError, match="no intact reply"):
            Device(bundle, "serial", port=os.ttyname(host_end))
    finally:
        os.close(silent)
        os.close(host_end)
