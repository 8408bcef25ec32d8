"""ONNX's element-wise functions. A new one is one line of `_FUNCTIONS`."""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from ....host.scaling import TailStep
from ...importers.call import Call, imports
from ...importers.problems import Unsupported
from ...importers.views import View
from ..steps import Clip, Function, Scale


def _gelu(x: np.ndarray, approximate: str = "none") -> np.ndarray:
    if approximate == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * special.ndtr(x)


# Keyword parameters are the operator's attributes, with their defaults.
_FUNCTIONS: dict[str, Callable[..., np.ndarray]] = {
    "Abs": lambda x: np.abs(x),
    "Acos": lambda x: np.arccos(x),
    "Acosh": lambda x: np.arccosh(x),
    "Asin": lambda x: np.arcsin(x),
    "Asinh": lambda x: np.arcsinh(x),
    "Atan": lambda x: np.arctan(x),
    "Atanh": lambda x: np.arctanh(x),
    "Ceil": lambda x: np.ceil(x),
    "Celu": lambda x, alpha=1.0: np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0),
    "Cos": lambda x: np.cos(x),
    "Cosh": lambda x: np.cosh(x),
    "Elu": lambda x, alpha=1.0: np.where(x < 0, alpha * np.expm1(x), x),
    "Erf": lambda x: special.erf(x),
    "Erfc": lambda x: special.erfc(x),  # not in ONNX, but tf2onnx writes it for a GELU
    "Floor": lambda x: np.floor(x),
    "Gelu": _gelu,
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Reciprocal": lambda x: 1 / x,
    "Round": lambda x: np.rint(x),
    "Selu": lambda x, alpha=1.67326324, gamma=1.05070099: (
        gamma * np.where(x < 0, alpha * np.expm1(x), x)
    ),
    "Shrink": lambda x, lambd=0.5, bias=0.0: (x - np.sign(x) * bias) * (np.abs(x) > lambd),
    "Sign": lambda x: np.sign(x),
    "Sin": lambda x: np.sin(x),
    "Sinh": lambda x: np.sinh(x),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Sqrt": lambda x: np.sqrt(x),
    "Swish": lambda x, alpha=1.0: x * special.expit(alpha * x),
    "Tan": lambda x: np.tan(x),
    "ThresholdedRelu": lambda x, alpha=1.0: np.where(x > alpha, x, 0),
}
_IN_DRIVER = {
    "Exp": TailStep("exp"),
    "Log": TailStep("log"),
    "Sigmoid": TailStep("sigmoid"),
    "Tanh": TailStep("tanh"),
}


@imports(*_FUNCTIONS)
def import_function(call: Call) -> View:
    function = _FUNCTIONS[call.op_type]
    _, *parameters = inspect.signature(function).parameters.values()
    settings = {p.name: type(p.default)(call.attribute(p.name, p.default)) for p in parameters}
    return call.builder.apply(call.activation(), Function(partial(function, **settings)))


@imports(*_IN_DRIVER)
def import_increasing_function(call: Call) -> View:
    step = _IN_DRIVER[call.op_type]
    return call.builder.apply(call.activation(), Function(step, tail=step))


@imports("LeakyRelu")
def import_leaky_relu(call: Call) -> View:
    step = TailStep("leaky_relu", float(call.attribute("alpha", 0.01)))
    return call.builder.apply(call.activation(), Function(step, tail=step if step.a > 0 else None))


@imports("Neg")
def import_neg(call: Call) -> View:
    return call.builder.apply(call.activation(), Scale.of(-1))


@imports("HardSigmoid")
def import_hard_sigmoid(call: Call) -> View:
    gain, bias = call.attribute("alpha", 0.2), call.attribute("beta", 0.5)
    return call.builder.apply(call.builder.scale(call.activation(), gain, bias), Clip(0.0, 1.0))


@imports("Relu", "Clip")
def import_clip(call: Call) -> View:
    low, high = 0.0, math.inf
    if call.op_type == "Clip":
        ends = call.setting("min", 1, -math.inf), call.setting("max", 2, math.inf)
        low, high = (float(np.asarray(end).item()) for end in ends)
        if not (low < math.inf and high > -math.inf):
            raise Unsupported(f"its bounds are {low} and {high}. Export the model again")
    # Exporters write the largest float for "no bound".
    bounds = np.array(
        [min(low, high) if low > -1e30 else -math.inf, high if high < 1e30 else math.inf]
    )
    view = call.operand(0)
    if isinstance(view, View) and view.coding and not view.coding.rank:
        real = (bounds - view.coding.zero_point) * view.coding.scale
        return replace(call.builder.apply(view, Clip(*real.tolist())), coding=view.coding)
    return call.builder.apply(call.activation(), Clip(*bounds.tolist()))


@imports("Softmax", "LogSoftmax")
def import_softmax(call: Call) -> View:
    view, builder = call.activation(), call.builder
    shape = view.ids.shape
    axis = call.attribute("axis", -1 if call.opset >= 13 else 1)
    span = shape[axis] if call.opset >= 13 else math.prod(shape[axis:])
    if span != view.ids.size or axis % len(shape) == 0 < len(shape) - 1:
        raise Unsupported(
            f"its axis {axis} doesn't span all the scores of one image, {list(shape)}. "
            "Export the model up to its logits"
        )
    step = TailStep("softmax" if call.op_type == "Softmax" else "log_softmax")
    scores = View(builder.ids(builder.in_order(view)).reshape(shape))
    return builder.apply(scores, Function(step, tail=step))
