"""The simulated device, and recovery from all that can go wrong in a launch."""

import signal
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from small_classifier import small_data

from shiftloom.host.device import Device
from shiftloom.host.errors import DeviceError, InputError
from shiftloom.host.kernel import BAD_INDEX, KernelError
from shiftloom.host.run import run

IMAGES, LABELS = small_data().values()
LONG = 200_000  # images: far more than any test waits for


@pytest.fixture
def device(small_bundle, small_result):
    """Whatever a test does to it, the next run must be right, and no process may outlive it."""
    with Device(small_bundle) as device:
        first = device.backend.simulator
        yield device
        device.timeout = 60
        batch = device.kernel().classify(IMAGES, LABELS)
        np.testing.assert_array_equal(batch.logits, small_result.logits)
        assert batch.correct == small_result.correct
        assert not device.buffers
        last = device.backend.simulator
    for simulator in (first, last):
        assert simulator.process.poll() is not None and not simulator.folder.exists()


@contextmanager
def started(device, batch):
    with device.allocate(batch * IMAGES[0].size) as images, device.allocate(batch * 16) as out:
        kernel = device.kernel()
        kernel.start(images=images, logits=out, predictions=out, batch=batch)
        yield kernel


def test_a_reset_in_mid_batch(device):
    with started(device, 100) as kernel:
        device.backend.advance("shift", 2000)
        device.reset()
        with pytest.raises(DeviceError, match="was reset before it finished"):
            kernel.finish()


@pytest.mark.parametrize("pointer", ["images", "logits"])
def test_a_bus_error(device, pointer):
    with device.allocate(8192) as images, device.allocate(8192) as logits:
        arguments = {"images": images, "logits": logits, "predictions": logits, "batch": 20}
        device.backend.fail(arguments[pointer].address + 200, 1)
        with pytest.raises(KernelError, match="bus error"):
            device.kernel().launch(**arguments)
        device.backend.heal()
        assert device.kernel().launch(**arguments).status == 0


def test_an_access_beyond_a_buffer_is_a_bus_error(device):
    with device.allocate(IMAGES[0].size) as image, device.allocate(64) as out:
        with pytest.raises(KernelError, match="bus error"):
            device.kernel().launch(images=image, logits=out, predictions=out, batch=2)


def test_a_bad_target_has_its_position(device):
    codes, out = np.zeros_like(IMAGES[:3]), np.empty(12, "<i4")
    targets = np.array([0, 1, 4], "<i4")
    with pytest.raises(KernelError, match="position 2") as error:
        device.kernel().call(
            images=codes, targets=targets, logits=out, predictions=out, batch=3, has_targets=1
        )
    assert error.value.report.status == BAD_INDEX


def test_a_killed_simulator(device):
    with started(device, LONG) as kernel:
        threading.Timer(0.1, device.backend.simulator.process.kill).start()
        with pytest.raises(DeviceError, match="ended unexpectedly"):
            kernel.finish()


def test_a_frozen_simulator(device):
    with started(device, LONG) as kernel:
        device.timeout = 0.1
        device.backend.simulator.process.send_signal(signal.SIGSTOP)
        with pytest.raises(DeviceError, match="no answer"):
            kernel.finish()


def test_a_time_out(device):
    with started(device, LONG) as kernel:
        with pytest.raises(DeviceError, match="still running"):
            kernel.start()
        device.timeout = 0.1
        with pytest.raises(DeviceError, match=r"did not finish within 0\.1 s"):
            kernel.finish()


def test_a_write_that_a_running_kernel_ignored_is_not_skipped_later(device):
    offset = device.manifest.kernel().register("batch").offset
    with started(device, 2) as kernel:
        device.backend.write("shift", offset, [len(IMAGES)])
        kernel.finish()
    assert device.backend.read("shift", offset, 1) == [2]


def test_arguments_and_buffers_are_checked(device):
    with pytest.raises(InputError, match="batch is 4294967296"):
        device.kernel().launch(batch=1 << 32)
    with device.allocate(16) as buffer:
        buffer.host[:] = 7
        buffer.to_device(4, 8)
        buffer.from_device()
        assert buffer.host.tolist() == [0xA5] * 4 + [7] * 4 + [0xA5] * 8
    with pytest.raises(DeviceError, match="freed"):
        device.kernel().launch(images=buffer)


def test_latency_is_paid_once_each_way(small_bundle):
    slow, quick = (run(small_bundle, IMAGES[:1], latency=latency) for latency in (164, 64))
    assert (slow.cycles - quick.cycles, slow.latency_cycles - quick.latency_cycles) == (200, 100)


def test_icarus_and_verilator_agree_to_the_cycle_under_seeded_stalls(small_bundle, small_result):
    def stalled(backend, seed):
        return run(small_bundle, IMAGES[:2], LABELS[:2], backend=backend, stall=0.9, seed=seed)

    icarus, verilator = stalled("icarus", 1), stalled("verilator", 1)
    np.testing.assert_array_equal(icarus.logits, small_result.logits[:2])
    assert (icarus.cycles, icarus.loss) == (verilator.cycles, verilator.loss)
    assert icarus.activity == verilator.activity
    assert stalled("verilator", 2).cycles != verilator.cycles
