"""Faults that users of other compilers have met, each tested for its whole kind."""

import itertools

import numpy as np
import pytest
from integer_graphs import run_pipeline
from onnx_models import (
    Sketch,
    check_float_model,
    check_hardware,
    check_verilog,
    kinds,
    predict,
    run_onnxruntime,
)
from random_graphs import check_random_graph

from shiftloom.codegen.compile import compile_model
from shiftloom.codegen.plan import plan


def check(s, output, hardware=True):
    model = s.model(output)
    compiled = check_float_model(model)
    if hardware:
        check_hardware(model, compiled)
    return compiled


def test_skip_connection_does_not_hang():
    s = Sketch(2, 5, 4)
    check(s, s.dense(s.Add("x", s.same(s.same("x", 2), 2))))


@pytest.mark.parametrize("ratio", [1e-3, 0.37, 250.0])
def test_residual_of_branches_with_different_scales(ratio):
    s = Sketch(2, 3, 4)
    check(s, s.dense(s.Add(s.Mul(s.conv("x", 3), ratio), s.Relu(s.conv("x", 3)))), ratio == 0.37)


def test_forks():
    s = Sketch(2, 3, 4)
    y = s.Relu(s.conv("x", 3))
    joined = s.Concat(s.Add(y, y), s.conv(y, 5), axis=1)
    check(s, s.Add(s.dense(joined), s.dense(s.Mul(y, s.conv("x", 3)))))


def test_window_as_large_as_the_image_on_slow_input_and_repeated_frames():
    s = Sketch(2, 3, 4)
    compiled = check(s, s.conv("x", 2, (3, 4), pads=[0, 1, 1, 0]), hardware=False)
    a, b = s.rng.integers(compiled.input.low, compiled.input.high, (2, 3, 4, 2))
    codes = np.array([a, b, a])
    logits, _ = run_pipeline(plan(compiled.graph, cycles_per_image=64), codes, gaps=15 / 16)
    np.testing.assert_array_equal(logits, compiled.graph.run(codes))
    assert list(logits[0]) == list(logits[2]) != list(logits[1])


@pytest.mark.parametrize("batch", [1, 4, "N"])
def test_every_item_of_a_batch_is_right(batch):
    s = Sketch(2, 3, 4, batch=batch)
    rows = -1 if batch == "N" else batch
    compiled = check(s, s.MatMul(s.Reshape(s.conv("x", 3), [rows, 36]), s.normal(36, 5)), False)
    inputs = s.normal(5, 2, 3, 4)
    alone = np.concatenate([predict(compiled, image[np.newaxis]) for image in inputs])
    for size in (4, 5):
        np.testing.assert_array_equal(predict(compiled, inputs[:size]), alone[:size])


@pytest.mark.parametrize("side", [7, 8])
def test_average_pool_neither_overflows_nor_truncates(side):
    s = Sketch(2, side, side, dtype=np.int8)
    average = s.GlobalAveragePool(s.DequantizeLinear("x", 0.5, np.int8(0)))
    model = s.model(s.QuantizeLinear(average, 0.5, np.int8(0)))
    inputs = s.rng.integers(-128, 128, (8, 2, side, side), np.int8)
    inputs[0], inputs[1], inputs[2, 0], inputs[2, 1] = 127, -128, -3, 2
    inputs[2, :, : side // 2] += 1  # on 8x8, the ties -2.5 and 2.5
    compiled = compile_model(model)
    expected = np.rint(inputs.mean(axis=(2, 3)))
    np.testing.assert_array_equal(predict(compiled, inputs), expected)
    codes = compiled.input.encode(inputs[:3].transpose(0, 2, 3, 1))
    logits, _ = run_pipeline(plan(compiled.graph, cycles_per_image=128), codes)
    np.testing.assert_array_equal(logits, expected[:3])


@pytest.mark.parametrize(("kernel", "stride"), [(1, 2), (3, 2), (2, 3)])
def test_stride_and_kernel_disagree(kernel, stride):
    s = Sketch(2, 7, 8)
    window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2}
    parts = s.conv("x", 2, (kernel, kernel), **window), s.MaxPool("x", **window)
    check(s, s.Concat(*parts, s.AveragePool("x", **window), axis=1))


@pytest.mark.parametrize("pads", [(0, 0, 1, 1), (1, 0, 0, 2), (2, 1, 2, 1)])
@pytest.mark.parametrize(("ceil_mode", "count_include_pad"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_one_sided_padding_and_padded_pools(pads, ceil_mode, count_include_pad):
    s = Sketch(1, 5, 6)
    window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": pads, "ceil_mode": ceil_mode}
    negative = s.Sub(s.conv("x", 2, (2, 2), pads=(0, 0, 1, 1)), 9.0)
    average = s.AveragePool(negative, count_include_pad=count_include_pad, **window)
    check(s, s.Add(s.MaxPool(negative, **window), average), pads[3] == 2 and ceil_mode)


def test_dilation_is_not_ignored():
    s = Sketch(2, 8, 7)
    y = s.conv("x", 2, (3, 2), dilations=[2, 3], pads=[1, 0, 1, 0])
    y = s.MaxPool(y, kernel_shape=[2, 2], dilations=[2, 1])
    check(s, s.AveragePool(y, kernel_shape=[2, 2], dilations=[1, 2]))


@pytest.mark.parametrize("order", list(itertools.permutations([1, 2, 3])))
def test_flatten_keeps_the_models_order(order):
    s = Sketch(2, 2, 4)
    y = s.Transpose(s.conv("x", 3), perm=[0, *order])
    assert kinds(check(s, s.dense(y), order == (1, 2, 3))) == ["Conv", "Conv"]
    check(s, s.Flatten(y), order == (1, 2, 3))


def test_view_with_a_symbolic_batch():
    s = Sketch(2, 3, 4)
    y = s.conv("x", 3)
    batch = s.Unsqueeze(s.Gather(s.Shape(y), 0), [0])
    check(s, s.MatMul(s.Reshape(y, s.Concat(batch, [-1], axis=0)), s.normal(36, 4)), False)


def test_longest_sum_does_not_overflow():
    s = Sketch(32, 3, 3, dtype=np.uint8)
    codes = np.repeat(np.int8([-128, 127]), 288).reshape(2, 32, 3, 3)
    sums = s.Conv(s.DequantizeLinear("x", 1.0), s.DequantizeLinear(codes, 1.0))
    model = s.model(s.QuantizeLinear(sums, 2.0**17, np.int8(0)))
    compiled, inputs = compile_model(model), np.full((2, 32, 3, 3), 255, np.uint8)
    assert run_onnxruntime(model, inputs).tolist() == [[-72, 71]] * 2
    planned = plan(compiled.graph, cycles_per_image=80)
    logits, _ = run_pipeline(planned, compiled.input.encode(inputs.transpose(0, 2, 3, 1)))
    np.testing.assert_array_equal(logits, [[-72, 71]] * 2)


@pytest.mark.parametrize("seed", range(30))
def test_random_graph(seed, tmp_path):
    model, compiled = check_random_graph(seed)
    if seed in (0, 2):
        check_hardware(model, compiled, seed=seed)
    if seed in (3, 5):
        check_verilog(compiled, tmp_path / "bundle", seed=seed)
