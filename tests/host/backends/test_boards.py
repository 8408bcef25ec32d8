import sys

import numpy as np
import pytest
from bundles import edit
from small_classifier import small_data
from stand_ins.boards import OPTIONS, board

from shiftloom.host.device import Device
from shiftloom.host.errors import DeviceError, InputError
from shiftloom.host.run import run

IMAGES, LABELS = small_data().values()

pytestmark = pytest.mark.parametrize("name", ["pynq", "xrt"])


def test_gives_the_references_results(name, small_bundle, small_result):
    with board(name, small_bundle) as found:
        result = run(small_bundle, IMAGES, LABELS, backend=name, **found.options)
    np.testing.assert_array_equal(result.logits, small_result.logits)
    assert (result.correct, result.loss) == (small_result.correct, small_result.loss)


@pytest.mark.parametrize(
    "migration", ["_images_buffer.to_device()", "_logits_buffer.from_device()"]
)
def test_a_dropped_migration_shows(name, migration, small_copy, small_result):
    edit(small_copy / "driver" / "__init__.py", migration, "pass")
    with board(name, small_copy) as found:
        result = run(small_copy, IMAGES, backend=name, **found.options)
    assert (result.logits != small_result.logits).mean() > 0.9


def test_a_reset_in_mid_batch_is_an_error(name, small_bundle, small_result):
    with board(name, small_bundle) as found, Device(small_bundle, name, **found.options) as device:
        kernel = device.kernel()
        with device.allocate(1 << 16) as data:
            kernel.start(images=data, logits=data, predictions=data, batch=200)
            found.hardware.reset()
            with pytest.raises(DeviceError, match="was reset before it finished"):
                kernel.finish()
        np.testing.assert_array_equal(kernel.classify(IMAGES).logits, small_result.logits)


def test_a_time_out_stops_the_kernel_or_says_how_to(name, small_bundle):
    with board(name, small_bundle) as found:
        with Device(small_bundle, name, timeout=1e-6, **found.options) as device:
            with pytest.raises(DeviceError, match={"pynq": "was reset", "xrt": "xrt-smi"}[name]):
                device.kernel().classify(IMAGES.repeat(4, axis=0))


def test_refusals_name_the_remedy(name, small_bundle, monkeypatch):
    with pytest.raises(InputError, match=next(iter(OPTIONS[name]))):
        run(small_bundle, IMAGES, backend=name)
    with board(name, small_bundle) as found, pytest.raises(InputError, match="single device"):
        run(small_bundle, IMAGES, backend=name, jobs=2, **found.options)
    monkeypatch.setitem(sys.modules, {"pynq": "pynq", "xrt": "pyxrt"}[name], None)
    with pytest.raises(InputError, match="needs the module"):
        run(small_bundle, IMAGES, backend=name, **OPTIONS[name])
