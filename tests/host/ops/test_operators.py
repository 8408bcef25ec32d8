"""The operators' Python interface, on the emitted Verilog."""

import threading
from importlib.metadata import EntryPoint, EntryPoints

import ml_dtypes
import numpy as np
import pytest
from operator_bundles import bundle

from shiftloom import DeviceError, InputError, open_device
from shiftloom.host.ops import Arguments, Operator, Tensor
from shiftloom.host.ops import operator as registry
from shiftloom.host.ops.copy import Copy
from shiftloom.host.ops.queue import Job
from shiftloom.sim.operator_cases import compare

dice = np.random.default_rng(0)
TABLE = np.arange(24, dtype="float32").reshape(4, 6)


def equal(tensor, expected):
    compare("the call", tensor.numpy(), np.asarray(expected))


def test_fill_reaches_the_bus_limit(dev):
    dims, one = Tensor.from_numpy([2, 769, 769], "int64"), dev.tensor([1.0], "float32")
    equal(dev.fill(dims, one), np.ones((2, 769, 769), "float32"))
    assert 0.98 <= dev.last_run.share_of_limit <= 1


def test_fill_casts_a_device_value_and_takes_any_rank(dev):
    equal(dev.fill((), dev.tensor(TABLE)[1, 2], "float16"), np.float16(8))
    equal(dev.fill((1,) * 7 + (3,), True), np.ones((1,) * 7 + (3,), bool))
    equal(dev.fill((3, 0), 5), np.zeros((3, 0), "int64"))
    assert dev.last_run.cycles == 0


@pytest.mark.parametrize("axis", range(4))
def test_gather_elements_reaches_the_bus_limit(dev, axis):
    data = dice.standard_normal((3, 4, 128, 256)).astype("float16")
    picks = dice.integers(data.shape[axis], size=data.shape)
    result = dev.gather_elements(data, picks.astype("float16"), axis)
    equal(result, np.take_along_axis(data, picks, axis))
    assert 0.9 <= dev.last_run.share_of_limit <= 1


def test_a_row_gather_reaches_the_bus_limit(dev):
    table, rows = dice.random((4096, 64), "float32"), dice.integers(4096, size=1000)
    equal(dev.gather(table, rows), table[rows])
    assert 0.8 <= dev.last_run.share_of_limit <= 1


def test_a_layout_change_with_a_cast_reaches_the_bus_limit(dev):
    data = dice.random((2, 16, 32, 256), "float32")
    half = dev.copy(dev.tensor(data).transpose(0, 2, 3, 1), "float16")
    assert 0.8 <= dev.last_run.share_of_limit <= 1
    equal(dev.copy(half.transpose(0, 3, 1, 2), "float32"), data.astype("f2").astype("f4"))
    assert 0.8 <= dev.last_run.share_of_limit <= 1


def every_value(dtype):
    if dtype != "float32":
        return np.arange(1 << 16, dtype="u2").view(dtype)
    # At each exponent and each place where a rounding can fall: ties, odd and even, and beside.
    ties = np.array([(1 << n) * k for n in range(12, 24) for k in (1, 2, 3, -1, -3)])
    fractions = (ties[:, None] + [-1, 0, 1]).ravel() % (1 << 23)
    edges = (np.arange(512)[:, None] << 23 | fractions).ravel()
    return np.concatenate([edges, dice.integers(1 << 32, size=100_000)]).astype("u4").view("f4")


@pytest.mark.parametrize("source", ["float32", "float16", ml_dtypes.bfloat16])
@pytest.mark.parametrize("target", ["float32", "float16", ml_dtypes.bfloat16])
def test_casts_equal_numpys(dev, source, target):
    values = every_value(source)
    with np.errstate(all="ignore"):
        expected = values.astype(target)
    compare("copy", dev.copy(values, target).numpy(), expected, casts=source != target)


def test_every_whole_float16_is_an_index(dev):
    values = every_value("float16")
    whole = values[np.isfinite(values)]
    whole = whole[whole == np.trunc(whole)]
    data = np.arange(65505, dtype="int32")
    equal(dev.gather(data, whole), data[whole.astype(int)])
    near = whole[abs(whole) < 8192]
    equal(dev.gather(data[:8192].astype("i2"), near), (near.astype(int) % 8192).astype("i2"))


@pytest.mark.parametrize("length", [300, 70_000], ids=["on chip", "off chip"])
def test_each_kind_of_bad_index_is_found_in_each_lane(dev, length):
    data = dev.tensor(np.zeros((1, length), "uint8"))
    fractions = [2.0**e + 2.0**f for e in (0, 4, 7) for f in range(e - 10, 0)]
    kinds = {
        "float16": [np.nan, np.inf, -np.inf, 6e-8, -6e-8, 2**-14, 0.5, -0.9995, *fractions],
        "int32": [length, -length - 1, 1 << 17, 1 << 30, -(1 << 31)],
        "int64": [length, 1 << 31, 1 << 32, -(1 << 32), 1 << 62, -(1 << 63)],
        "int16": [300, -301, 32767, -32768] if length == 300 else [],
    }
    for dtype, values in kinds.items():
        for n, value in enumerate(values):
            indices = np.zeros((1, 50), dtype)
            indices[0, 11 + n] = indices[0, 49] = value
            with pytest.raises(IndexError, match=rf"\(0, {11 + n}\)"):
                dev.gather_elements(data, indices, 1)


def test_an_empty_axis_has_no_valid_index(dev):
    with pytest.raises(IndexError):
        dev.gather(np.zeros((0, 3), "f4"), [0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: d.fill((2, -1), 0), "negative"),
        (lambda d: d.fill((2.5,), 0), "can't hold"),
        (lambda d: d.fill((1,) * 9, 0), "8 axes"),
        (lambda d: d.fill((2**20, 2**20), 0), "2 GiB"),
        (lambda d: d.fill((2,), 300, "uint8"), "can't hold 300"),
        (lambda d: d.fill((2,), d.tensor(TABLE)), "one element"),
        (lambda d: d.gather(TABLE, [0], axis=2), "no axis 2"),
        (lambda d: d.gather(TABLE, [0.0]), "Indices are"),
        (lambda d: d.gather(TABLE, [4]), r"position \(0,\)"),
        (lambda d: d.gather_elements(TABLE, np.zeros((1, 7), int)), "don't suit"),
        (lambda d: d.gather_elements(TABLE, np.zeros((1, 1, 1), int), 1), "don't suit"),
        (lambda d: d.gather_elements(TABLE, np.zeros((), int), 1), "don't suit"),
        (lambda d: d.copy(TABLE, "int32"), "casts among"),
        (lambda d: d.copy(TABLE, out=d.tensor(TABLE).T), "`out` must be"),
        (lambda d: d.copy((x := d.tensor(TABLE))[:2], out=x[1:3]), "overlaps"),
        (lambda d: d.operator("scatter"), "gather_elements"),
    ],
)
def test_a_refused_call_names_the_cause_and_keeps_no_memory(dev, call, message):
    before = dev.allocated_bytes
    with pytest.raises(InputError, match=message):
        call(dev)
    assert dev.allocated_bytes == before


def test_memory_goes_with_the_last_view_or_on_request(dev):
    before = dev.allocated_bytes
    view = dev.gather(dev.tensor(TABLE).T, [1, 2]).T
    assert dev.allocated_bytes == before + view.nbytes
    del view
    freed = dev.tensor(TABLE)
    freed.free()
    assert dev.allocated_bytes == before
    with pytest.raises(DeviceError, match="freed"):
        dev.copy(freed)


def test_the_conversion_layer(dev):
    arguments = Arguments(dev)
    parts = arguments.tensor_list([TABLE, *dev.tensor(TABLE).split(2)])
    assert [(part.placement, part.offset) for part in parts] == [("device", n) for n in (0, 0, 12)]
    assert len(arguments.temporaries) == 1
    assert arguments.optional_tensor(None) is None
    assert arguments.int_array(dev.tensor([3, 4])) == (3, 4)
    assert arguments.float_array([1, 0.5]) == (1.0, 0.5)
    assert arguments.bool_array([0, 1]) == (False, True)


def test_an_operator_resizes_only_when_shapes_change(dev):
    class Counting(Copy):
        sizes = ()

        def resize(self, source):
            self.sizes += (source.size,)
            return super().resize(source)

    copy = dev.operator(Counting, dtype="float16")
    for array in TABLE, TABLE + 1, TABLE[:1]:
        equal(copy(array), array.astype("float16"))
    assert copy.sizes == (24, 6)


def test_an_installed_operator_comes_before_the_built_in_one(monkeypatch):
    ours = EntryPoints([EntryPoint("fill", "shiftloom.host.ops:Operator", "shiftloom.operators")])
    monkeypatch.setattr("shiftloom.host.plugins.entry_points", ours.select)
    assert registry.find_operator.__wrapped__("fill") is Operator
    assert registry.find_operator.__wrapped__("copy") is Copy


def test_shape_calc_reads_no_data_and_feeds_fill(dev):
    x = dev.tensor(TABLE)
    x.free()
    first, second = dev.shape_calc(lambda a, b: [a + b, ()], x.T, np.zeros(2), outputs=2)
    equal(dev.fill(first, 1.0), np.ones((6, 4, 2), "float32"))
    equal(second, np.zeros(0, "int64"))
    equal(dev.shape_calc(lambda *shapes: shapes, x, x.T, outputs=None), [[4, 6], [6, 4]])
    with pytest.raises(InputError, match="gave 2 outputs, not 1"):
        dev.shape_calc(lambda a: [a, a], x)
    with pytest.raises(InputError, match="equally long"):
        dev.shape_calc(lambda a: [a, a[:1]], x, outputs=None)
    with pytest.raises(InputError, match="list of shapes"):
        dev.shape_calc(lambda a: a, x)


def test_a_stream_defers_its_work_and_keeps_its_order(dev):
    stream, array, gate = dev.stream(), TABLE.copy(), threading.Event()
    order = dev.tensor([1, 0])
    dev.queue.defer(Job(stream, lambda: gate.wait(30), gate.set))
    x = stream.tensor(array)
    array[:] = -1
    stream.fill((6,), 9.0, out=x[1])
    picked = stream.gather(x.T, order, axis=1)
    assert stream.last_run is None
    gate.set()
    equal(dev.copy(picked.T), np.float32([[9] * 6, TABLE[0]]))
    assert stream.cycles > stream.last_run.cycles > 0


def test_a_stream_raises_its_first_error_once(dev):
    stream, before = dev.stream(), dev.allocated_bytes
    failed = stream.gather(TABLE, [0, 7])
    stream.gather(TABLE, [7])
    skipped = stream.copy(failed)
    equal(dev.copy(TABLE), TABLE)
    with pytest.raises(IndexError, match=r"\(1,\)"):
        dev.synchronize()
    assert dev.allocated_bytes == before
    with pytest.raises(DeviceError, match="failed"):
        skipped.numpy()
    with pytest.raises(IndexError):
        stream.gather(TABLE, [7]).numpy()
    with pytest.raises(IndexError), stream:
        stream.gather(TABLE, [7])
    equal(stream.gather(TABLE, [3]), TABLE[3:])


def test_closing_ends_queued_work_and_the_devices_tensors(dev):
    with pytest.raises(KeyError), open_device(bundle()) as other:
        x, stream = other.tensor(TABLE), other.stream()
        with pytest.raises(InputError, match="another open device"):
            dev.copy(x)
        results = [stream.fill((1 << 24,), 1.0) for _ in range(9)]
        raise KeyError
    assert stream.cycles < 1 << 23
    for tensor in x, results[-1]:
        with pytest.raises(DeviceError, match="closed"):
            tensor.numpy()
