"""Each operator, in its forms, against onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx_models import Sketch, check_float_model, check_hardware, inputs_for, kinds, predict
from scipy.special import softmax

from shiftloom.codegen.compile import compile_model, read_model


def layers(s, output, **options):
    return kinds(check_float_model(s.model(output), **options))


@pytest.mark.parametrize("opset", [7, 9, 10, 11, 13, 18, 21, 23])
def test_attributes_that_became_inputs(opset):
    s = Sketch(3, 6, 5, opset=opset)

    def node(op_type, x, since, **settings):
        add = getattr(s, op_type)
        return add(x, *settings.values()) if opset >= since else add(x, **settings)

    y = node("Pad", s.Dropout(s.batch_norm(s.conv("x", 4))), 11, pads=[0, 0, 1, 0, 0, 0, 0, 2])
    y = node("Slice", node("Clip", y, 11, min=-1.0, max=2.0), 10, starts=[1], ends=[99], axes=[2])
    y = node("Squeeze", node("ReduceMean", y, 18, axes=[2, 3]), 13, axes=[2, 3])
    y = s.Flatten(node("Unsqueeze", s.Identity(y), 13, axes=[2]))
    layers(s, s.Softmax(s.Gemm(y, s.normal(5, 4), s.normal(5), transB=1, alpha=0.5, beta=2.0)))


@pytest.mark.parametrize("auto_pad", ["SAME_UPPER", "SAME_LOWER", "VALID"])
@pytest.mark.parametrize("size", [(9,), (7, 6)])
def test_auto_pad_and_groups(auto_pad, size):
    s, rank = Sketch(4, *size), len(size)
    y = s.conv("x", 6, (4, 3)[:rank], group=2, strides=[2] * rank, auto_pad=auto_pad)
    y = s.conv(y, 12, [1] * rank, group=6)
    assert layers(s, s.MaxPool(y, kernel_shape=[2] * rank, auto_pad=auto_pad))[:3] == [
        *("Conv", "Conv", "MaxPool")
    ]


@pytest.mark.parametrize(
    "op_type",
    "Abs Asinh Atan Celu Cos Cosh Elu Erf Exp Gelu HardSwish LeakyRelu Mish Selu Shrink "  # noqa: SIM905
    "Sigmoid Sin Sinh Softplus Softsign Tanh".split(),
)
def test_function_is_one_table(op_type):
    s = Sketch(6, opset=22)
    y = getattr(s, op_type)(s.Mul(s.dense("x", 8), 0.5))
    assert layers(s, s.dense(y), tolerance=0.1) == ["Conv", "Lookup", "Conv"]


def test_functions_of_one_tensor_are_one_table():
    s = Sketch(2, 3, 3)
    y = s.conv("x", 4)
    gelu = s.Mul(s.Mul(y, s.Add(s.Erf(s.Div(y, 2**0.5)), 1.0)), 0.5)
    swish = s.Div(s.Mul(gelu, s.Clip(s.Add(gelu, 3.0), 0.0, 6.0)), 6.0)
    y = s.PRelu(s.Sub(s.Pow(swish, 2.0), 0.5), s.normal(4, 1, 1))
    assert layers(s, s.dense(y), tolerance=0.15) == ["Conv", "Lookup", "Conv"]


def test_comparisons_and_choices_are_one_table():
    s = Sketch(2, 3, 3)
    y = s.conv("x", 4)
    softplus = s.Where(s.Greater(y, 1.0), y, s.Softplus(y))
    inside = s.And(s.Not(s.LessOrEqual(y, -1.0)), s.Less(y, s.normal(4, 1, 1) + 2))
    y = s.Add(s.Where(inside, softplus, 0.25), s.Cast(inside, to=onnx.TensorProto.FLOAT))
    assert layers(s, s.dense(y), tolerance=0.15) == ["Conv", "Lookup", "Conv"]


def test_prelu_with_a_slope_for_each_element():
    s = Sketch(2, 3, 3)
    layers(s, s.dense(s.PRelu(s.conv("x", 4), s.normal(4, 3, 3))))


REDUCTIONS = {
    "channel mean": lambda s, y: s.Mul(y, s.ReduceMean(y, [1])),
    "spatial attention": lambda s, y: s.same(
        s.Concat(s.ReduceSum(y, [1]), s.ReduceMax(y, [-3]), axis=1), 2
    ),
    "maxout": lambda s, y: s.ReduceMax(s.Reshape(y, [-1, 3, 2, 3, 4]), [2], keepdims=0),
    "time first": lambda s, y: s.ReduceMax(s.Transpose(y, perm=[2, 0, 1, 3]), [0], keepdims=0),
}


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_reduction_on_any_axis(reduction):
    s = Sketch(2, 3, 4)
    model = s.model(s.dense(REDUCTIONS[reduction](s, s.conv("x", 6))))
    check_hardware(model, check_float_model(model), pixel_cycles=1)


def test_joined_steps_of_different_scales_are_reduced():
    s = Sketch(6)
    steps = [s.Unsqueeze(s.Relu(s.Mul(s.dense("x", 5), gain)), [1]) for gain in (1.0, 0.3, 1.7)]
    layers(s, s.dense(s.ReduceMax(s.Concat(*steps, axis=1), [1])))


@pytest.mark.parametrize("step", [2, 3])
def test_tensorflows_dilation_through_the_batch(step):
    s, swap = Sketch(2, 6, 6, batch=1), {"perm": [1, 0, 2, 3]}
    y = s.Pad(s.conv("x", 3), [0, 0, step, step] * 2)
    y = s.Transpose(s.SpaceToDepth(s.Transpose(y, **swap), blocksize=step), **swap)
    y = s.DepthToSpace(s.Transpose(s.conv(y, 4, (3, 3)), **swap), blocksize=step)
    y = s.Transpose(s.Relu(s.Slice(y, [0, 0], [5, 5], [2, 3])), **swap)
    compiled = check_float_model(s.model(s.dense(s.conv(y, 2, (2, 2)))))
    assert kinds(compiled)[:3] == ["Conv", "Conv", "Shift"]
    assert compiled.graph.nodes[1].layer.geometry.dilation == (step, step)


def test_constants_fold_into_the_weights_on_either_side():
    s = Sketch(3, 4, 4)
    y = s.Div(s.Sub("x", s.normal(1, 3, 1, 1)), [[[0.5]], [[2.0]], [[-1.0]]])
    y = s.Sub(s.normal(4, 1, 1), s.Neg(s.batch_norm(s.same(y, 4))))
    y = s.conv(s.batch_norm(s.Relu(s.MaxPool(y, kernel_shape=[2, 2]))), 3)
    y = s.batch_norm(s.Flatten(s.Relu(y)))
    assert layers(s, s.dense(y)) == ["Conv", "MaxPool", "Conv", "Conv"]


def test_batch_norm_is_not_folded_across_padding():
    s = Sketch(2, 4, 4)
    y = s.same(s.batch_norm(s.Relu(s.conv("x", 3))), 2)
    assert layers(s, y)[:3] == ["Conv", "Affine", "Conv"]


def sliced_shift(s, y):
    padded = s.Pad(y, [0, 0, 1, 1] * 2)
    parts = [s.Slice(padded, [c, c, 2 - c], [c + 1, c + 6, 8 - c], [1, 2, 3]) for c in range(3)]
    return s.Concat(*parts, axis=1)


def padded_shift(s, y):
    up, still, right = s.Split(y, axis=1, num_outputs=3, outputs=3)
    up = s.Concat(s.Slice(up, [1], [6], [2]), np.zeros((1, 1, 1, 6)), axis=2)
    return s.Concat(up, still, s.Pad(right, [0, 0, 0, 2, 0, 0, 0, -2]), axis=1)


def one_hot_shift(s, y):
    return s.Conv(y, np.eye(25)[[0, 13, 21]].reshape(3, 1, 5, 5), group=3, pads=[2] * 4)


@pytest.mark.parametrize("shift", [sliced_shift, padded_shift, one_hot_shift])
def test_shift_has_no_multiplier_and_takes_the_stride(shift):
    s = Sketch(2, 6, 6)
    y = s.Conv(shift(s, s.Relu(s.conv("x", 3))), s.normal(4, 3, 1, 1), strides=[2, 2])
    compiled = check_float_model(s.model(y))
    assert kinds(compiled)[:3] == ["Conv", "Shift", "Conv"]
    assert compiled.graph.nodes[1].output.shape == (3, 3, 3)


def test_depthwise_1x1_is_only_a_scaling():
    s = Sketch(2, 3, 3)
    assert layers(s, s.dense(s.conv(s.conv("x", 3), 3, group=3))) == ["Conv", "Conv"]


def test_pad_becomes_the_next_layers_own():
    s = Sketch(2, 4, 5)
    y = s.conv(s.Pad("x", [0, 0, 1, 0, 0, 0, 2, 1]), 3, (3, 3))
    y = s.MaxPool(s.Pad(y, [0, 0, 0, 1] * 2, -np.inf), kernel_shape=[2, 2])
    assert layers(s, s.dense(y)) == ["Conv", "MaxPool", "Conv"]


MOVES = {
    "reflect": lambda s, y: s.Pad(y, [0, 0, 1, 2, 0, 0, 1, 0], mode="reflect"),
    "edge": lambda s, y: s.Pad(y, [0, 0, 1, 1] * 2, mode="edge"),
    "constant": lambda s, y: s.Pad(s.Pad(y, [0, 0, 1, 0] * 2, 1.5), [0, 0, 0, 1] * 2),
    "shortcut": lambda s, y: s.Pad(s.Slice(y, [0, 0], [9, 9], [2, 3], [2, 2]), [0, 1, 0, 0] * 2),
    "rows": lambda s, y: s.Concat(y, s.Relu(y), axis=2),
    "gather": lambda s, y: s.Gather(y, [3, 0, 0], axis=1),
    "space": lambda s, y: s.SpaceToDepth(y, blocksize=2),
    "shuffle": lambda s, y: s.Reshape(
        s.Transpose(s.Reshape(y, [-1, 2, 2, 4, 6]), perm=[0, 2, 1, 3, 4]), [-1, 4, 4, 6]
    ),
    "row mean": lambda s, y: s.Sub(y, s.ReduceMean(y, [-1])),
    "column sum": lambda s, y: s.Mul(y, s.ReduceSum(y, [2])),
    "mean image": lambda s, y: s.Sub(y, s.normal(4, 4, 6)),
}


@pytest.mark.parametrize("move", MOVES)
def test_other_moves(move):
    s = Sketch(2, 4, 6)
    model = s.model(s.GlobalMaxPool(s.conv(MOVES[move](s, s.conv("x", 4)), 2, (2, 2))))
    compiled = check_float_model(model, tolerance=0.12)
    if move in ("shortcut", "rows", "mean image"):
        check_hardware(model, compiled)


@pytest.mark.parametrize(
    ("shape", "prefix", "read_as"),
    [
        ((5, 6, 3), lambda s: s.Transpose("x", perm=[0, 3, 1, 2]), (5, 6, 3)),
        ((3, 3, 3), lambda s: s.Transpose("x", perm=[0, 3, 1, 2]), (3, 3, 3)),
        ((8, 3, 2), lambda s: "x", (3, 2, 8)),
        ((5, 6), lambda s: s.Unsqueeze("x", [1]), (5, 6, 1)),
        ((9, 2), lambda s: s.Unsqueeze(s.Transpose("x", perm=[0, 2, 1]), [2]), (1, 9, 2)),
        ((60,), lambda s: s.Reshape("x", [-1, 3, 4, 5]), (4, 5, 3)),
    ],
)
def test_input_layout_is_found(shape, prefix, read_as):
    s = Sketch(*shape)
    compiled = check_float_model(s.model(s.dense(s.conv(prefix(s), 3, (1, 2)))))
    assert (compiled.graph.input.shape, kinds(compiled)) == (read_as, ["Conv", "Conv"])


def test_a_vector_needs_no_batch():
    s, inputs = Sketch(batch=6), np.random.default_rng(0).normal(size=(32, 6))
    first, second = s.normal(6, 5), s.normal(5, 3)
    model = s.model(s.Softmax(s.MatMul(s.Relu(s.Add(s.MatMul("x", first), 0.5)), second)))
    expected = softmax(np.maximum(inputs @ first + 0.5, 0) @ second, axis=1)
    found = predict(compile_model(model, calibration=inputs, min_agreement=0), inputs)
    np.testing.assert_allclose(found, expected, atol=0.03)


def test_joined_branches_are_flattened_for_free():
    s = Sketch(2, 3, 4)
    joined = s.Concat(s.Relu(s.conv("x", 2)), s.Relu(s.same("x", 3)), axis=1)
    assert layers(s, s.dense(joined)) == ["Conv", "Conv", "Concat", "Conv"]


def test_matrix_products_in_any_order():
    s = Sketch(2, 3, 4)
    y = s.MatMul(s.Transpose(s.conv("x", 5), perm=[0, 2, 3, 1]), s.normal(5, 2))
    y = s.Gemm(s.normal(6, 24), s.Flatten(s.Relu(y)), transB=1)
    y = s.Gemm(y, s.normal(6, 3), s.dense("x", 3), transA=1, beta=0.5)
    layers(s, y)


@pytest.mark.parametrize(
    ("tail", "in_driver"),
    [
        (lambda s, y: s.Log(s.Softmax(y)), ["softmax", "log"]),
        (lambda s, y: s.Neg(s.LogSoftmax(s.Div(y, 2.0))), ["log_softmax", "scale"]),
        (lambda s, y: s.Add(s.Tanh(y), 1.0), ["tanh", "scale"]),
        (lambda s, y: s.Sigmoid(s.Neg(y)), ["sigmoid"]),
        (lambda s, y: s.Neg(s.Sigmoid(y)), []),  # the kernel's argmax must see this one
        (lambda s, y: s.Relu(s.Mul(y, s.normal(4))), []),
    ],
)
def test_tail(tail, in_driver):
    s = Sketch(6)
    compiled = check_float_model(s.model(tail(s, s.dense("x"))))
    assert [step.function for step in compiled.output.tail] == in_driver


def test_weights_as_inputs_unsorted_nodes_functions_and_external_files(tmp_path):
    s = Sketch(2, 3, 3)
    model = s.model(s.dense(s.Relu(s.conv("x", 3))))
    calibration = inputs_for(model, 16)
    expected = read_model(model).run(calibration.transpose(0, 2, 3, 1))

    graph = model.graph
    graph.input.extend(helper.make_tensor_value_info(t.name, 1, t.dims) for t in graph.initializer)
    body = [helper.make_node("Relu", ["a"], ["b"])]
    model.functions.append(
        helper.make_function("my", "Act", ["a"], ["b"], body, model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("my", 1))
    graph.node[1].op_type, graph.node[1].domain = "Act", "my"
    graph.node.reverse()
    path = tmp_path / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=0, location="weights")
    np.testing.assert_array_equal(read_model(path).run(calibration.transpose(0, 2, 3, 1)), expected)
    assert compile_model(path, calibration=calibration, min_agreement=0).output.classes == 4
