"""Quantized models keep their own arithmetic, with no calibration."""

import itertools

import numpy as np
import pytest
from onnx_models import (
    Sketch,
    check_hardware,
    inputs_for,
    kinds,
    predict,
    relative_error,
    run_onnxruntime,
)
from random_graphs import check_quantized_model, quantize

from shiftloom import InputError
from shiftloom.codegen.compile import compile_model


def float_model():
    s = Sketch(3, 6, 6)
    y = s.MaxPool(s.Relu(s.same("x", 4)), kernel_shape=[2, 2])
    y = s.Add(y, s.LeakyRelu(s.conv(y, 4, (3, 3), group=4, pads=[1] * 4)))
    y = s.Mul(y, s.Sigmoid(s.conv(s.GlobalAveragePool(y), 4)))
    y = s.AveragePool(s.Concat(y, s.conv(y, 2), axis=1), kernel_shape=[3, 3], strides=[2, 2])
    return s.model(s.Softmax(s.MatMul(s.dense(y, 8), s.normal(8, 4))))


# On x86 without VNNI, onnxruntime's sums of uint8 by int8 saturate, so it can't judge that pair.
@pytest.mark.parametrize(
    ("form", "per_channel", "activations", "weights"),
    [
        *itertools.product(["QDQ"], [False, True], ["QInt8", "QUInt8"], ["QInt8"]),
        ("QDQ", False, "QUInt8", "QUInt8"),
        ("QDQ", True, "QInt16", "QInt4"),
        ("QOperator", False, "QInt8", "QInt8"),
        ("QOperator", True, "QInt8", "QInt8"),
        ("QOperator", False, "QUInt8", "QUInt8"),
    ],
)
def test_onnxruntimes_quantizer(form, per_channel, activations, weights):
    options = {"per_channel": per_channel, "activations": activations, "weights": weights}
    model = quantize(float_model(), form, **options)
    compiled = check_quantized_model(model)
    if weights == "QUInt8" and form == "QOperator":
        check_hardware(model, compiled)


def test_pad_and_slice_between_roundings_are_one_shift():
    s = Sketch(2, 4, 4)
    padded = s.Pad(s.conv("x", 2), [0, 0, 1, 1] * 2)
    parts = [s.Slice(padded, [c, 2 * c, 0], [c + 1, 2 * c + 4, 4], [1, 2, 3]) for c in range(2)]
    model = quantize(s.model(s.dense(s.Concat(*parts, axis=1))), "QDQ")
    assert kinds(check_quantized_model(model)).count("Shift") == 1


def rounded(s, x, scale, zero_point=0, **attributes):
    zero = np.full(np.shape(scale), zero_point, np.int8)
    return s.DequantizeLinear(
        s.QuantizeLinear(x, scale, zero, **attributes), scale, zero, **attributes
    )


def weights(s, *shape):
    return s.DequantizeLinear(s.rng.integers(-128, 128, shape, np.int8), 2.0**-8)


CHAINS = {
    "two roundings": lambda s, y: rounded(s, rounded(s, y, 0.25), 0.5, 3),
    "clip off the grid": lambda s, y: rounded(s, s.Clip(rounded(s, y, 0.25), -0.6, 1.1), 2.0**-4),
    "clipped codes": lambda s, y: s.DequantizeLinear(
        s.Clip(s.QuantizeLinear(y, 0.25, np.int8(1)), np.int8(-3), np.int8(4)), 0.25, np.int8(1)
    ),
    "negative gamma": lambda s, y: rounded(
        s, s.Relu(s.Mul(y, [[[-2.0]], [[0.5]], [[0.0]]])), 0.125
    ),
    "scale a channel": lambda s, y: rounded(s, s.Clip(y, 0.0, 1.0), [0.5, 0.125, 2.0**-5], axis=1),
    "padded codes": lambda s, y: s.DequantizeLinear(
        s.Pad(s.QuantizeLinear(y, 0.25, np.int8(5)), [0, 0, 1, 0] * 2), 0.25, np.int8(5)
    ),
    "cast codes": lambda s, y: s.DequantizeLinear(s.Cast(s.QuantizeLinear(y, 0.25), to=2), 0.25),
    "table": lambda s, y: rounded(s, s.LeakyRelu(y, alpha=0.25), 0.125),
}


@pytest.mark.parametrize("chain", CHAINS)
def test_powers_of_two_give_the_files_own_values(chain):
    s = Sketch(2, 3, 3, dtype=np.int8)
    y = s.Conv(s.DequantizeLinear("x", 2.0**-5, np.int8(-7)), weights(s, 3, 2, 2, 2), pads=[1] * 4)
    model = s.model(s.Flatten(CHAINS[chain](s, y)))
    inputs = inputs_for(model, 32)
    found, expected = predict(compile_model(model), inputs), run_onnxruntime(model, inputs)
    if chain == "table":  # the sum is cut to 12 bits on its way into the table
        assert (found == expected).mean() > 0.97 and np.abs(found - expected).max() <= 0.125
    else:
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("domain", "bits", "zero"),
    [("qonnx.custom_op.general", 2, 0), ("finn.custom_op.general", 5, 3), ("onnx.brevitas", 8, 0)],
)
def test_qonnx(domain, bits, zero):
    s = Sketch(12)

    def quant(x, scale, zero, bits, signed, narrow):
        settings = {"signed": signed, "narrow": narrow, "domain": domain}
        return s.Quant(x, scale, float(zero), float(bits), **settings)

    def meaning(x, scale, zero, bits, signed, narrow):
        low = -(2 ** (bits - 1)) + narrow if signed else 0
        high = 2 ** (bits - 1) - 1 if signed else 2**bits - 1 - narrow
        return (np.rint(np.clip(x / scale + zero, low, high)) - zero) * scale

    matrix, bias = s.normal(5, 12).astype(np.float32), s.normal(5).astype(np.float32)
    first, last = (0.5, zero, bits, 1, 0), (2.0, zero, bits, 0, 1)
    of_weights, of_bias = (
        (np.exp2([[0], [-1], [-2], [0], [-1]]), 0, bits, 1, 1),
        (0.125, 0, 32, 1, 0),
    )
    y = s.Gemm(quant("x", *first), quant(matrix, *of_weights), quant(bias, *of_bias), transB=1)
    compiled = compile_model(s.model(quant(y, *last)))
    inputs = np.rint(s.normal(200, 12) * 4) / 4  # with many ties
    sums = meaning(inputs, *first) @ meaning(matrix, *of_weights).T + meaning(bias, *of_bias)
    np.testing.assert_array_equal(predict(compiled, inputs), meaning(sums, *last))
    assert compiled.graph.input.bits == bits


@pytest.mark.parametrize("mode", ["FLOOR", "round"])
def test_qonnx_trunc(mode):
    s, domain = Sketch(2, 4, 4), "qonnx.custom_op.general"
    y = s.Quant("x", 0.5, 0.0, 4.0, domain=domain)
    y = s.AveragePool(y, kernel_shape=[2, 2], strides=[2, 2])
    y = s.Trunc(y, 0.125, 0.0, 6.0, 0.5, 3.0, rounding_mode=mode, domain=domain)
    codes = s.rng.integers(-8, 8, (50, 2, 4, 4))
    means = codes.reshape(50, 2, 2, 2, 2, 2).mean(axis=(3, 5)).reshape(50, -1)
    expected = (np.floor if mode == "FLOOR" else np.rint)(means).clip(-4, 3) / 2
    np.testing.assert_array_equal(predict(compile_model(s.model(y)), codes / 2), expected)


def test_scales_far_apart_round_as_in_the_file():
    s = Sketch(16, dtype=np.int8)
    scales = np.float32(np.logspace(-5, -2, 8) * s.rng.uniform(1, 2, 8))
    matrix = s.DequantizeLinear(s.rng.integers(-128, 128, (16, 8), np.int8), scales, axis=1)
    model = s.model(rounded(s, s.MatMul(s.DequantizeLinear("x", 0.0213), matrix), 0.0371))
    inputs, compiled = inputs_for(model, 2000), compile_model(model)
    steps = (predict(compiled, inputs) - run_onnxruntime(model, inputs)) / 0.0371
    assert np.count_nonzero(np.rint(steps)) <= 1
    check_hardware(model, compiled)


def test_parts_left_in_float():
    s = Sketch(2, 4, 4)
    y = rounded(s, s.Relu(s.Conv(rounded(s, "x", 0.03), weights(s, 3, 2, 2, 2))), 0.02)
    model = s.model(s.dense(s.Add(s.GlobalAveragePool(y), s.GlobalMaxPool(y))))
    inputs = inputs_for(model, 16)
    assert (
        relative_error(predict(compile_model(model), inputs), run_onnxruntime(model, inputs)) < 1e-3
    )

    loose = s.model(s.dense(s.conv(s.conv(y, 3), 3, name="second")))
    with pytest.raises(InputError, match=r"not quantized at 'second'.*--calibration"):
        compile_model(loose)
