"""ONNX's Conv, Gemm and MatMul. Each becomes a `Conv`, or a `Shift` if it only moves pixels."""

import math
from dataclasses import replace

import numpy as np

from ...circuit.chain import divisors
from ...importers import limits
from ...importers.call import Call, Weights, imports
from ...importers.problems import Misfit, Unsupported
from ...importers.realize import PADDING
from ...importers.views import View
from ...layers import Geometry
from .conv import Conv
from .rearrange import Shift


@imports("Conv")
def import_conv(call: Call) -> View:
    view, weights = call.activation(), call.numbers(1)
    if len(view.ids) > 1 and (result := _convolve_phases(call, view)):
        return result
    source, shape = call.image(view)
    groups, kernel = call.attribute("group", 1), list(weights.shape[2:])
    geometry = call.geometry(kernel, view)
    outputs, fan_in = weights.shape[:2]
    if (
        fan_in * groups != shape[2]
        or outputs % groups
        or call.attribute("kernel_shape", kernel) != kernel
    ):
        raise Misfit(
            f"its weights {list(weights.shape)} don't fit its attributes or its {shape[2]} input "
            "channels. Export the model again"
        )
    weights = weights.reshape(outputs, fan_in, *geometry.kernel).transpose(0, 2, 3, 1)
    size = geometry.output_size(*shape[:2])
    taps, gain = weights.reshape(outputs, -1), np.ones(outputs)
    if groups == outputs == shape[2] and (np.count_nonzero(taps, axis=1) <= 1).all():
        offsets = np.array(geometry.taps)[np.abs(taps).argmax(axis=1)]
        operator = Shift(offsets, size, geometry.stride)
        # A quantized 1 is a code times a scale, and only as exact as float32.
        gain = np.where(np.abs(taps.sum(axis=1) - 1) < 1e-6, 1, taps.sum(axis=1))
    else:
        operator = Conv(weights, geometry, groups, _output_steps(call, 1, axis=0))
    is_still = isinstance(operator, Shift) and not operator.offsets.any() and size == shape[:2]
    if not is_still or geometry.stride != (1, 1):
        view = call.layer(operator, source, (*size, outputs), view)
    column = (outputs, *[1] * len(kernel))
    bias = call.numbers(2, np.zeros(outputs))
    return call.builder.scale(view, gain.reshape(column), bias.reshape(column))


def _convolve_phases(call: Call, view: View) -> View | None:
    """TensorFlow dilates by dealing an image's pixels out to a batch. This undoes that."""
    dense = all(np.all(np.equal(call.attribute(n, 1), 1)) for n in ("strides", "dilations"))
    padded = any(call.attribute("pads", [0])) or "SAME" in call.attribute("auto_pad", "")
    if view.ids.ndim != 4 or padded or not dense:
        return None
    phases, channels, height, width = view.ids.shape
    for rows in divisors(phases):
        steps = [rows, phases // rows]
        ids = view.ids.reshape(*steps, channels, height, width).transpose(2, 3, 0, 4, 1)
        if (np.diff(ids[0][ids[0] != PADDING]) > 0).all():
            image = replace(view, ids=ids.reshape(1, channels, height * rows, -1))
            dilated = replace(call, attributes=call.attributes | {"dilations": steps})
            result = dilated.delegate("Conv", image, *call.inputs[1:]).ids[0]
            outputs, height, width = result.shape[0], *np.floor_divide(result.shape[1:], steps)
            dealt = result.reshape(outputs, height, rows, width, -1).transpose(2, 4, 0, 1, 3)
            return View(dealt.reshape(phases, outputs, height, width))
    return None


@imports("Gemm")
def import_gemm(call: Call) -> View:
    product = _multiply(call, [call.attribute(name, 0) for name in ("transA", "transB")])
    alpha, beta = call.attribute("alpha", 1.0), call.attribute("beta", 1.0)
    if isinstance(call.operand(2), View):
        addend = call.builder.scale(call.activation(2), beta, 0)
        return call.delegate("Add", call.builder.scale(product, alpha, 0), addend)
    return call.builder.scale(product, alpha, beta * call.numbers(2, 0))


@imports("MatMul")
def import_matmul(call: Call) -> View:
    return _multiply(call, [0, 0])


def _multiply(call: Call, transposed: list[int]) -> View:
    """The product of an activation and a constant matrix, in either order."""
    ours = int(not isinstance(call.operand(0), View))
    if isinstance(call.operand(1 - ours), View):
        raise Unsupported("it multiplies two activations as matrices. One must be a constant")
    view, matrix = call.activation(ours), call.numbers(1 - ours)
    if math.prod(matrix.shape[:-2]) != 1 or matrix.ndim > max(view.ids.ndim, 2):
        raise Unsupported("it has a stack of matrices. Use one matrix, or a grouped Conv")
    # Bring both to `rows @ matrix.T`.
    ids = view.ids.swapaxes(-1, -2) if bool(transposed[ours]) != bool(ours) else view.ids
    is_vector, outputs_first = matrix.ndim == 1, bool(transposed[1 - ours]) != bool(ours)
    steps = None if is_vector else _output_steps(call, 1 - ours, axis=-2 if outputs_first else -1)
    matrix = matrix.reshape((1, -1) if is_vector else matrix.shape[-2:])
    matrix = matrix if outputs_first or is_vector else matrix.T
    if ids.shape[-1] != matrix.shape[1]:
        raise Misfit(
            f"its weights take {matrix.shape[1]} inputs and get {ids.shape[-1]}. "
            "Check the model's input size"
        )

    builder, outputs = call.builder, len(matrix)
    if ids.size == ids.shape[-1]:
        # The weights go where their inputs lie, so a flattening costs nothing in any order.
        source, positions = builder.settle(view)
        shape = builder.nodes[source].shape
        if math.prod(shape[:2]) > limits.MAX_WINDOW:
            shape = (1, 1, math.prod(shape))
            source = builder.gather(builder.ids(source).reshape(shape))
        weights = np.zeros((math.prod(shape), outputs))
        np.add.at(weights, positions.ravel(), matrix.T)
        conv = Conv(weights.T.reshape(outputs, *shape), Geometry(shape[:2]), 1, steps)
        size = (1, 1)
    else:
        image = ids.reshape(-1, *ids.shape[-2:])
        if (whole := builder.whole(image)) and builder.nodes[whole].shape[2] == ids.shape[-1]:
            image = builder.ids(whole)
        source, size = builder.gather(image, view.fill), (len(image), image.shape[1])
        conv = Conv(matrix.reshape(outputs, 1, 1, -1), steps=steps)
    result = builder.ids(builder.add(conv, (source,), (size[0], size[1], outputs)))
    result = result.reshape(*ids.shape[:-1], outputs)
    return View(result[..., 0] if is_vector else result.swapaxes(-1, -2) if ours else result)


def _output_steps(call: Call, index: int, axis: int) -> np.ndarray | None:
    """Each output's weight scale, if the weights are quantized with one for each."""
    weights = call.operand(index)
    if not isinstance(weights, Weights):
        return None
    steps = np.moveaxis(weights.steps, axis, 0).reshape(weights.steps.shape[axis], -1)
    if (steps != steps[:, :1]).any() or np.abs(weights.values / weights.steps).max() > 2**16:
        raise Unsupported(
            "its weights are quantized by input or by block, or to over 16 bits. "
            "Use one scale for the tensor or for each output"
        )
    return steps[:, 0]
