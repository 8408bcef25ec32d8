"""Operators with several inputs that are all functions of one tensor, and so are one table."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from ...importers.call import Call, Operand, imports
from ...importers.problems import Unsupported
from ...importers.views import Builder, View
from ..steps import Function, Step, spans_classes
from .elementwise import Pointwise
from .movement import import_movement

# A truth value is 0 or 1.
_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "And": np.logical_and,
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Pow": np.power,
    "Xor": np.logical_xor,
}


@imports(*_FUNCTIONS)
def import_expression(call: Call) -> View:
    return table(call.builder, _FUNCTIONS[call.op_type], call.values())


@imports("Where", on_constants=True)
def import_where(call: Call) -> Operand | Sequence[Operand]:
    if isinstance(call.operand(0), View):
        return table(call.builder, np.where, call.values())
    return import_movement(call)


def table(
    builder: Builder, function: Callable[..., np.ndarray], operands: Sequence[View | np.ndarray]
) -> View:
    """`function` of the operands, element by element, as one step on their common source."""
    found = common_source(builder, [x for x in operands if isinstance(x, View)])
    if found is None:
        raise Unsupported(
            "its inputs must be constants, or functions of one tensor. Use Max or Min"
        )
    source, routes = found
    source, constants = builder.spread(source, *(x for x in operands if not isinstance(x, View)))
    if any(constant.ndim > 1 for constant in constants):
        raise Unsupported("its constant varies over the image. Use one value a channel")
    rank = max([0, *(c.ndim for c in constants), *(s.rank for steps in routes for s in steps)])

    def joined(x: np.ndarray) -> np.ndarray:
        varying = (functools.reduce(lambda y, step: step(y), steps, x) for steps in routes)
        fixed = iter(constants)
        return function(*(next(varying if isinstance(o, View) else fixed) for o in operands))

    return builder.apply(source, Function(joined, rank))


def common_source(builder: Builder, views: Sequence[View]) -> tuple[View, list[list[Step]]] | None:
    """The last tensor of which all are element-wise functions, and the steps from it to each."""
    names, positions = zip(*map(builder.settle, views), strict=True)
    first, *others = histories = [_history(builder, name) for name in names]
    root = next((name for name in first if all(name in other for other in others)), None)
    if root is None or not all(np.array_equal(p, positions[0]) for p in positions):
        return None
    return builder.view(root, positions[0]), [history[root] for history in histories]


def _history(builder: Builder, name: str) -> dict[str, list[Step]]:
    """The tensors from which a table could make this one, the nearest first, and by what steps."""
    history: dict[str, list[Step]] = {name: []}
    while isinstance(operator := builder.nodes[name].operator, Pointwise):
        if operator.step.rank > 1 or spans_classes(operator.step):
            break
        steps, (name,) = [operator.step, *history[name]], builder.nodes[name].inputs
        history[name] = steps
    return history
