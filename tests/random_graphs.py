"""Seeded random ONNX classifiers, float or quantized by onnxruntime."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx_models import (
    Sketch,
    check_float_model,
    inputs_for,
    own_layout,
    predict,
    relative_error,
    run_onnxruntime,
)
from onnxruntime import quantization

from shiftloom.codegen.compile import compile_model, read_model


def pick(s, *choices):
    return choices[s.rng.integers(len(choices))]


def window(s, x, dilated=True):
    """Attributes of a window that fits `x`, and its kernel."""
    size = np.array(s.shape(x)[1:])
    kernel = s.rng.integers(1, np.minimum(size, 3) + 1)
    attributes = {"strides": [pick(s, 1, 1, 2, 3) for _ in size]}
    if pick(s, 0, 0, 1) and (attributes["strides"] <= kernel).all():
        return kernel.tolist(), attributes | {
            "auto_pad": pick(s, "SAME_UPPER", "SAME_LOWER", "VALID")
        }
    if dilated:
        attributes["dilations"] = np.where(2 * kernel <= size, s.rng.integers(1, 3, 2), 1).tolist()
    return kernel.tolist(), attributes | {"pads": s.rng.integers(np.tile(kernel, 2)).tolist()}


def activation(s, x):
    match s.rng.integers(10):
        case 0:
            return s.Clip(x, *pick(s, (0.0, 1.5), (-1.0, 1.0), (-0.5, 2.0)))
        case 1:
            return s.LeakyRelu(x, alpha=0.2)
        case 2:
            return s.Mul(x, s.Sigmoid(x))
        case 3 | 4:
            return getattr(s, pick(s, "Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Elu"))(x)
    return s.Relu(x)


def convolution(s, x):
    channels, (kernel, attributes) = s.shape(x)[0], window(s, x)
    group = pick(s, 1, *(n for n in range(1, channels + 1) if channels % n == 0))
    y = s.conv(
        x,
        group * pick(s, 1, 2) if group > 1 else pick(s, 2, 3, 5),
        kernel,
        group=group,
        **attributes,
    )
    return activation(s, s.batch_norm(y) if pick(s, 0, 1) else y)


def pool(s, x):
    kernel, attributes = window(s, x, dilated=False)
    ceil_mode = pick(s, 0, 1) if "pads" in attributes else 0
    attributes |= {"kernel_shape": kernel, "ceil_mode": ceil_mode}
    if pick(s, 0, 1):
        return s.MaxPool(x, **attributes)
    return s.AveragePool(x, count_include_pad=pick(s, 0, 1), **attributes)


def residual(s, x):
    branch = s.conv(activation(s, s.same(x, 2)), s.shape(x)[0])
    total = pick(s, s.Add, s.Add, s.Sub)(*pick(s, (x, branch), (branch, x)))
    return activation(s, total) if pick(s, 0, 1) else total


def concat(s, x):
    return s.Concat(*pick(s, [x], [s.conv(x, 1), x]), s.Relu(s.conv(x, 2)), axis=1)


def squeeze_excite(s, x):
    squeezed = s.Relu(s.conv(s.GlobalAveragePool(x), 2))
    return s.Mul(x, pick(s, s.Sigmoid, s.HardSigmoid)(s.conv(squeezed, s.shape(x)[0])))


def spatial_attention(s, x):
    summary = s.Concat(s.ReduceMean(x, [1]), s.ReduceMax(x, [1]), axis=1)
    return s.Mul(x, s.Sigmoid(s.same(summary, 1)))


def dead_channel(s, x):
    """As training leaves them: one never passes its ReLU."""
    weights = s.normal(4, s.shape(x)[0], 1, 1)
    return s.Relu(s.Conv(x, weights, s.rng.permutation([0.0, 0.1, 0.2, -40.0])))


def shift(s, x):
    channels, height, width = s.shape(x)
    padded, parts = s.Pad(x, [0, 0, 1, 1] * 2), []
    for channel in s.rng.permutation(channels):
        # One channel stays, or else all of a tiny image could leave.
        row, column = s.rng.integers(3, size=2) if channel or height * width > 4 else (1, 1)
        ends = [channel + 1, row + height, column + width]
        parts.append(s.Slice(padded, [channel, row, column], ends, [1, 2, 3]))
    return s.conv(s.Concat(*parts, axis=1), 3)


def pad(s, x):
    top, left, bottom, right = s.rng.integers(2, size=4)
    return s.Pad(x, [0, 0, top, left, 0, 0, bottom, right], pick(s, 0.0, 0.0, 0.5))


def normalize(s, x):
    return s.Div(s.Sub(s.batch_norm(x), s.normal(s.shape(x)[0], 1, 1) / 4), 1.5)


BLOCKS = (convolution, convolution, pool, residual, concat, squeeze_excite, shift, pad, normalize)
BLOCKS += (spatial_attention, dead_channel)


def random_model(seed):
    rng = np.random.default_rng(seed)
    channels, height, width = int(rng.integers(1, 4)), *rng.integers(4, 9, 2).tolist()
    channels_last = rng.random() < 0.25
    shape = (height, width, channels) if channels_last else (channels, height, width)
    s = Sketch(*shape, opset=22, batch=("N", 1, 2)[rng.integers(3)], seed=seed)
    x = s.Transpose("x", perm=[0, 3, 1, 2]) if channels_last else "x"
    for _ in range(rng.integers(2, 5)):
        x = pick(s, *BLOCKS)(s, x)
    match rng.integers(5):
        case 0:
            x = s.GlobalAveragePool(x)
        case 1:
            x = s.GlobalMaxPool(x)
        case 2:
            x = s.Transpose(x, perm=[0, 2, 3, 1])
    x = s.dense(x, pick(s, 2, 3, 5))
    return s.model(pick(s, s.Identity, s.Identity, s.Softmax, s.LogSoftmax, s.Sigmoid)(x))


def quantize(
    model, form, *, calibration=None, per_channel=False, activations="QInt8", weights="QInt8"
):
    """By onnxruntime's own quantizer. `form` is QDQ or QOperator."""
    source = model.graph.input[0]
    batch = source.type.tensor_type.shape.dim[0].dim_value or 1
    calibration = inputs_for(model, 32 * batch) if calibration is None else calibration
    feeds = ({source.name: x} for x in np.split(calibration, len(calibration) // batch))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        logging.disable(logging.WARNING)  # advice to preprocess the model
        try:
            quantization.quantize_static(
                path,
                path,
                Reader(),
                quant_format=quantization.QuantFormat[form],
                per_channel=per_channel,
                activation_type=quantization.QuantType[activations],
                weight_type=quantization.QuantType[weights],
            )
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(path)


def check_quantized_model(model, equal=0.9, **options):
    """A share of the outputs are the file's own. The rest are close: float32 splits ties."""
    inputs, compiled = inputs_for(model, 64, seed=1), compile_model(model, **options)
    found, expected = predict(compiled, inputs), run_onnxruntime(model, inputs)
    assert relative_error(found, expected) < 0.02
    assert np.isclose(found, expected, rtol=1e-3, atol=2e-3).mean() >= equal
    return compiled


def check_random_graph(seed):
    """The model and its integer graph, once that has been checked against onnxruntime."""
    model = random_model(seed)
    if seed % 3:
        return model, check_float_model(model)
    activations = ("QInt8", "QUInt8")[seed // 3 % 2]
    model = quantize(model, "QDQ", per_channel=bool(seed // 6 % 2), activations=activations)
    # onnxruntime leaves some pools in float, and before one of those the input needs calibration.
    options = {"calibration": inputs_for(model, 16), "min_agreement": 0}
    options["layout"] = own_layout(read_model(model).input)
    # An average often lies exactly between two codes, and then float32's noise picks one.
    averages = any("Average" in node.op_type or "Mean" in node.op_type for node in model.graph.node)
    return model, check_quantized_model(model, equal=0.25 if averages else 0.9, **options)
