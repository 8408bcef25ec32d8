"""ONNX's arithmetic, between activations and with constants."""

import functools
from collections.abc import Callable

import numpy as np

from ...importers.call import Call, Operand, Weights, imports
from ...importers.problems import Unsupported
from ...importers.views import Builder, View
from ..steps import Function, Step
from .elementwise import Add, Multiply, Pointwise

_FUNCTIONS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "Add": np.add,
    "Sum": np.add,
    "Mean": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "PRelu": lambda x, slope: np.where(x < 0, x * slope, x),
}


@imports(*_FUNCTIONS)
def import_arithmetic(call: Call) -> View:
    operands: list[Operand] = []
    for index, operand in enumerate(call.inputs):
        if isinstance(operand, View):
            operands.append(call.activation(index))
        elif call.constant(index).dtype.kind in "iu" and call.op_type != "Pow":
            raise Unsupported(
                "it does integer arithmetic on an activation. Cast that to float first"
            )
        else:
            operands.append(call.numbers(index))
    result = functools.reduce(functools.partial(_combine, call), operands)
    assert isinstance(result, View)
    return call.builder.scale(result, 1 / len(operands), 0) if call.op_type == "Mean" else result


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


def _combine(call: Call, a: Operand, b: Operand) -> Operand:
    builder, function = call.builder, _FUNCTIONS[call.op_type]
    assert not isinstance(a, Weights) and not isinstance(b, Weights)
    if isinstance(a, View):
        if isinstance(b, View):
            return _between_activations(call, a, b)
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
    if function is np.divide and is_first:
        if not constant.all():
            raise Unsupported("it divides by zero. Check the training")
        return builder.scale(view, 1 / constant, 0)
    view, (spread,) = builder.spread(view, constant)
    if spread.ndim > 1:
        raise Unsupported("its constant varies over the image. Use one value a channel")
    if is_first:
        return builder.apply(view, Function(lambda x: function(x, spread), spread.ndim))
    return builder.apply(view, Function(lambda x: function(spread, x), spread.ndim))


def _between_activations(call: Call, a: View, b: View) -> View:
    builder, function = call.builder, _FUNCTIONS[call.op_type]
    names, positions = builder.align(a, b)
    is_sum = function in (np.add, np.subtract)
    root, first, second = _common_source(builder, *names)
    steps = first + second
    rank = max((step.rank for step in steps), default=0)
    if root and rank < 2 and (not is_sum or any(isinstance(step, Function) for step in steps)):
        # Both are functions of one tensor, as in x × sigmoid(x): together they are one table.
        joined = Function(lambda x: function(_run(first, x), _run(second, x)), rank)
        return builder.apply(View(builder.ids(root).ravel()[positions]), joined)
    if is_sum:
        return builder.combine(Add((1, 1 if function is np.add else -1)), a, b)
    if function is np.multiply:
        return builder.combine(Multiply(), a, b)
    raise Unsupported("one of its inputs must be a constant, or both functions of one tensor")


def _common_source(builder: Builder, a: str, b: str) -> tuple[str | None, list[Step], list[Step]]:
    """The last tensor of which both are element-wise functions, and the steps from it to each."""

    def history(name: str) -> tuple[list[str], list[Step]]:
        names, steps = [name], []
        while isinstance(operator := builder.nodes[names[-1]].operator, Pointwise):
            steps.append(operator.step)
            names.append(builder.nodes[names[-1]].inputs[0])
        return names, steps

    (first, first_steps), (second, second_steps) = history(a), history(b)
    shared = set(second)
    root = next((name for name in first if name in shared), None)
    if root is None:
        return None, [], []
    return root, first_steps[: first.index(root)][::-1], second_steps[: second.index(root)][::-1]


def _run(steps: list[Step], x: np.ndarray) -> np.ndarray:
    return functools.reduce(lambda value, step: step(value), steps, x)
