"""QONNX's operators, as Brevitas and FINN write them."""

from dataclasses import replace

import numpy as np

from ...importers.call import Call, Operand, imports
from ...importers.problems import Unsupported
from ...importers.views import View
from .quantized import grid_for, positive_scales, quantized_weights

_QONNX = ("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")
_ROUNDINGS = {
    "ROUND": np.rint,
    "HALF_EVEN": np.rint,
    "CEIL": np.ceil,
    "FLOOR": np.floor,
    "DOWN": np.trunc,
    "ROUND_TO_ZERO": np.trunc,
    "UP": lambda x: np.sign(x) * np.ceil(np.abs(x)),
    "HALF_UP": lambda x: np.sign(x) * np.floor(np.abs(x) + 0.5),
    "HALF_DOWN": lambda x: np.sign(x) * np.ceil(np.abs(x) - 0.5),
}


@imports("Quant", "IntQuant", domains=_QONNX, on_constants=True)
def import_quant(call: Call) -> Operand:
    scale, zero, widths = positive_scales(call, 1), call.numbers(2), call.numbers(3)
    bits = int(widths.flat[0])
    if (widths != bits).any() or not 2 <= bits <= 64 or (zero != np.rint(zero)).any():
        raise Unsupported("it needs one width of 2 bits or more, and whole zero points")
    low, high = _quant_range(call, bits)
    mode = call.attribute("rounding_mode", "ROUND").upper()
    is_activation = isinstance(call.operand(0), View)
    if mode not in _ROUNDINGS or (is_activation and _ROUNDINGS[mode] is not np.rint):
        raise Unsupported(f"rounding_mode={mode!r} is not supported here. Use ROUND")
    if is_activation:
        view, grid = grid_for(call, call.activation(), scale, zero, low, high)
        return call.builder.apply(view, replace(grid, ties_to_odd=bool(grid.zero_point % 2)))
    exact = np.float32(call.numbers(0)) / np.float32(scale) + np.float32(zero)
    return quantized_weights(_ROUNDINGS[mode](np.clip(exact, low, high)), scale, zero)


@imports("Trunc", domains=_QONNX)
def import_trunc(call: Call) -> View:
    """Brevitas ends an average pool so: it rounds to the sum's grid, and then drops low bits."""
    if len(call.inputs) != 6 or call.numbers(2).any():
        raise Unsupported("it needs version 2 and a zero point of 0. Export it with a new Brevitas")
    builder, zero, fine, coarse = (
        call.builder,
        np.zeros(()),
        positive_scales(call, 1),
        positive_scales(call, 4),
    )
    dropped = np.exp2(np.rint(np.log2(coarse / fine)))
    low, high = _quant_range(call, int(call.numbers(5).item()))
    before = (round(end * dropped.max()) for end in (low, high))
    view = builder.apply(*grid_for(call, call.activation(), fine, zero, *before))
    if call.require("rounding_mode", "FLOOR", "floor", "ROUND", "round").upper() == "FLOOR":
        view = builder.scale(view, 1, -fine * np.maximum(dropped - 1, 0) / 2)
    view = builder.scale(view, coarse / fine / dropped, 0)
    return builder.apply(*grid_for(call, view, coarse, zero, low, high))


def _quant_range(call: Call, bits: int) -> tuple[int, int]:
    narrow = bool(call.attribute("narrow", 0))
    if call.attribute("signed", 1):
        return -(2 ** (bits - 1)) + narrow, 2 ** (bits - 1) - 1
    return 0, 2**bits - 1 - narrow
