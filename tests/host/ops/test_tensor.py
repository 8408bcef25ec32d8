"""Descriptors and conversions, which need no device."""

import math
import random

import ml_dtypes
import numpy as np
import pytest

from shiftloom import InputError
from shiftloom.host.ops import Scalar, Tensor
from shiftloom.host.ops.files import load_tensor, save_tensor

ARRAY = np.arange(2 * 3 * 4 * 5, dtype="int16").reshape(2, 3, 4, 5)


def test_chains_of_views_equal_numpys_and_share_the_storage():
    rng, whole = random.Random(0), Tensor.from_numpy(ARRAY)
    bounds = [None, None, -7, -2, 0, 1, 3, 9]
    for _ in range(300):
        tensor, array = whole, ARRAY
        for _ in range(3):
            order = rng.sample(range(array.ndim), array.ndim)
            tensor, array = tensor.transpose(order), array.transpose(order)
            key = [
                rng.randrange(-n, n)
                if n and rng.random() < 0.2
                else slice(*rng.choices(bounds, k=2), rng.choice([None, 2, -1, -3]))
                for n in array.shape[: rng.randrange(3)]
            ]
            key = (*key, *rng.choice([(...,), (None, ...), (..., None)]))
            tensor, array = tensor[key], array[key]
        assert tensor.storage is whole.storage
        assert tensor.is_dense == array.flags.c_contiguous
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


def test_a_descriptor_tells_its_layout():
    view = Tensor.from_numpy(ARRAY)[1].T
    assert (view.shape, view.strides, view.offset) == ((5, 4, 3), (1, 5, 20), 60)
    assert (view.storage_shape, view.placement, view.nbytes) == (ARRAY.shape, "host", 120)
    formats = [Tensor.from_numpy(np.zeros((1,) * rank)).format for rank in range(9)]
    assert formats == ["ND", "ND", "ND", "NCL", "NCHW", "NCDHW", "ND", "ND", "ND"]


@pytest.mark.parametrize(("sections", "axis"), [(2, 2), (1, 0), ([1, 1, 4], -1)])
def test_split_gives_views(sections, axis):
    whole = Tensor.from_numpy(ARRAY)
    for part, array in zip(
        whole.split(sections, axis), np.split(ARRAY, sections, axis), strict=True
    ):
        assert part.storage is whole.storage
        np.testing.assert_array_equal(part.numpy(), array, strict=True)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda t: t.transpose(0, 1, 1, 2), "not an order"),
        (lambda t: t.transpose(0, 1, 2, 4), "no axis 4"),
        (lambda t: t.T.reshape(-1), "not dense"),
        (lambda t: t.reshape(7, -1), "can't become"),
        (lambda t: t.split(2, 1), "equal parts"),
        (lambda t: t[[0, 1]], "gather"),
        (lambda t: t.broadcast_to((2, 3, 4, 6)), "broadcast"),
        (lambda t: t.as_strided([11], [12], 0), "outside its storage"),
        (lambda t: t.as_strided([2], [-1], 0), "outside its storage"),
        (lambda t: t[None, None, None, None, None], "at most 8 axes"),
        (lambda t: t.broadcast_to((2**40, *t.shape)), "2 GiB"),
        (lambda t: Tensor.from_numpy(np.broadcast_to(0.0, 2**40)), "2 GiB"),
        (lambda t: Tensor.from_numpy(np.broadcast_to(0.0, 2**40), "float16"), "2 GiB"),
        (lambda t: Tensor.from_numpy(["a"]), "numbers"),
        (lambda t: Tensor.from_numpy([[1], [1, 2]]), "same length"),
    ],
)
def test_a_view_that_cannot_be_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make(Tensor.from_numpy(ARRAY))


def test_big_endian_arrays_keep_their_values():
    assert Tensor.from_numpy(ARRAY.astype(">i4")).numpy().tobytes() == ARRAY.astype("<i4").tobytes()


@pytest.mark.parametrize(
    ("value", "dtype", "bits"),
    [
        (True, "bool", 1),
        (-128, "int8", 0x80),
        (255.0, "uint8", 0xFF),
        (-2, "int16", 0xFFFE),
        (2**63 - 1, None, 2**63 - 1),
        (1.0, None, 0x3F80_0000),
        (-0.0, "float16", 0x8000),
        (65519, "float16", 0x7BFF),
        (math.inf, "bfloat16", 0x7F80),
        (2**100, "bfloat16", 0x7180),
        (ml_dtypes.bfloat16(3), "int32", 3),
        (ml_dtypes.bfloat16(1), "float16", 0x3C00),
        (np.float16(1), "bfloat16", 0x3F80),
        (np.float64(1), None, 0x3FF << 52),
    ],
)
def test_a_scalar_has_the_bits_of_its_type(value, dtype, bits):
    assert Scalar.of(value, dtype).bits == bits


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        *[(2, "bool"), (128, "int8"), (-1, "uint8"), (-1, "uint64"), (1.5, "int32")],
        *[(2**63, "int64"), (2.0**63, "int64"), (2**70, None), (math.nan, "int16")],
        *[(65520, "float16"), (1e-9, "float16"), (1e39, "bfloat16"), (1e39, None)],
        *[(10**400, "float64"), (1j, "float32"), ("1", "int8"), (None, "int8"), ([1, 2], "int8")],
        *[(1, "float17"), (1, "complex128")],
    ],
)
def test_a_value_that_its_type_cannot_hold_is_refused(value, dtype):
    with pytest.raises(InputError):
        Scalar.of(value, dtype)


@pytest.mark.parametrize("name", ["x.txt", "x.npy"])
@pytest.mark.parametrize("dtype", ["bool", "int64", "float16", "bfloat16", "float32", "float64"])
def test_files_give_back_every_bit(tmp_path, name, dtype):
    dtype = np.dtype(dtype)
    array = np.frombuffer(np.random.default_rng(0).bytes(600 * dtype.itemsize), dtype)
    with np.errstate(invalid="ignore"):
        array = array.view("u1") > 127 if dtype.kind == "b" else array[~np.isnan(array)]
    array = array[:500].reshape(5, 100)
    save_tensor(tmp_path / name, array)
    assert load_tensor(tmp_path / name, (5, 100), dtype).tobytes() == array.tobytes()
