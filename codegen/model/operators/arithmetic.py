"""ONNX's arithmetic, between activations and with constants."""

import functools

import numpy as np

from ...importers.call import Call, imports
from ...importers.problems import Unsupported
from ...importers.views import Builder, View
from ..steps import Clip, Function
from .elementwise import Add, Multiply
from .expression import common_source, table

Value = View | np.ndarray

_FUNCTIONS: dict[str, np.ufunc] = {
    "Add": np.add,
    "Sum": np.add,
    "Mean": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
}


@imports(*_FUNCTIONS)
def import_arithmetic(call: Call) -> View:
    if any(isinstance(x, np.ndarray) and x.dtype.kind in "iu" for x in call.inputs):
        raise Unsupported("it does integer arithmetic on an activation. Cast that to float first")
    combine = functools.partial(_combine, call.builder, _FUNCTIONS[call.op_type])
    result = functools.reduce(combine, call.values())
    assert isinstance(result, View)
    return call.builder.scale(result, 1 / len(call.inputs), 0) if call.op_type == "Mean" else result


@imports("PRelu")
def import_prelu(call: Call) -> View:
    builder, x, slope = call.builder, call.activation(), call.numbers(1)
    if builder.spread(x, slope)[1][0].ndim < 2:
        return table(builder, lambda x, slope: np.where(x < 0, x * slope, x), [x, slope])
    # Keras gives each element its own slope, and no table is that large.
    below = builder.scale(builder.apply(x, Clip(high=0.0)), slope, 0)
    return builder.combine(Add((1, 1)), builder.apply(x, Clip(low=0.0)), below)


@imports("BatchNormalization")
def import_batch_norm(call: Call) -> View:
    call.attribute("momentum", None)  # of training
    if call.attribute("training_mode", 0) or any(call.node.output[1:]):
        raise Unsupported("it is in training mode. Call model.eval() before exporting")
    view = call.activation()
    call.attribute("spatial", 1)  # if 0, the constants have an image's shape, which they show
    gamma, beta, mean, variance = (
        values.reshape(values.shape + (1,) * (view.ids.ndim - 1 - values.ndim))
        for values in map(call.numbers, range(1, 5))
    )
    variance = variance + call.attribute("epsilon", 1e-5)
    if not (variance > 0).all():
        raise Unsupported("a variance of it is not positive. Check the training")
    gain = gamma / np.sqrt(variance)
    return call.builder.scale(view, gain, beta - mean * gain)


def _combine(builder: Builder, function: np.ufunc, a: Value, b: Value) -> Value:
    if isinstance(a, View):
        if isinstance(b, View):
            return _between_activations(builder, function, a, b)
        view, constant, is_first = a, b, True
    elif isinstance(b, View):
        view, constant, is_first = b, a, False
    else:
        return function(a, b)

    if function is np.add:
        return builder.scale(view, 1, constant)
    if function is np.subtract:
        return builder.scale(view, 1, -constant) if is_first else builder.scale(view, -1, constant)
    if function is np.multiply:
        return builder.scale(view, constant, 0)
    if not is_first:
        return table(builder, function, [a, b])
    if not constant.all():
        raise Unsupported("it divides by zero. Check the training")
    return builder.scale(view, 1 / constant, 0)


def _between_activations(builder: Builder, function: np.ufunc, a: View, b: View) -> View:
    found = common_source(builder, [a, b])
    if function is np.multiply and not found:
        return builder.combine(Multiply(), a, b)
    has_table = found and any(isinstance(s, Function) for steps in found[1] for s in steps)
    if function in (np.add, np.subtract) and not has_table:
        return builder.combine(Add((1, 1 if function is np.add else -1)), a, b)
    return table(builder, function, [a, b])
