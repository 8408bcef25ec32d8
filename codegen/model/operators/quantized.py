"""Models that are already quantized: QDQ and QOperator. Each keeps its own grids."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx

from ...importers.call import Call, Operand, Weights, imports
from ...importers.problems import Unsupported
from ...importers.views import Builder, View
from ...quantize.formats import MAX_BITS
from ..network import Node, Scaling
from ..steps import Grid, Scale
from .elementwise import Pointwise

_MICROSOFT = ("com.microsoft",)


@imports("QuantizeLinear", domains=("", *_MICROSOFT), on_constants=True)
def import_quantize(call: Call) -> Operand:
    call.read.update(("saturate", "precision"))  # of 8-bit floats, and of the division
    call.require("block_size", 0)
    stated = call.attribute("output_dtype", 0) or onnx.TensorProto.UINT8
    dtype = onnx.helper.tensor_dtype_to_np_dtype(stated)
    x = call.activation() if isinstance(call.operand(0), View) else call.numbers(0)
    return _quantize(call, x, 1, call.attribute("axis", 1), dtype)


@imports("DequantizeLinear", domains=("", *_MICROSOFT), on_constants=True)
def import_dequantize(call: Call) -> Operand:
    call.attribute("output_dtype", 0)  # which float type
    call.require("block_size", 0)
    return _dequantize(call, 0, call.attribute("axis", 1))


@imports("QLinearConv")
def import_linear_conv(call: Call) -> Operand:
    x, weights = _dequantize(call, 0), _dequantize(call, 3, axis=0)
    bias = (
        call.numbers(8) * call.numbers(1) * call.numbers(4) if call.operand(8) is not None else None
    )
    return _quantize(call, call.delegate("Conv", x, weights, bias), 6)


@imports("QLinearMatMul")
def import_linear_matmul(call: Call) -> Operand:
    a, b = _dequantize(call, 0, axis=-2), _dequantize(call, 3, axis=-1)
    return _quantize(call, call.delegate("MatMul", a, b), 6)


@imports("QGemm", domains=_MICROSOFT)
def import_linear_gemm(call: Call) -> Operand:
    a, b = _dequantize(call, 0), _dequantize(call, 3, axis=0 if call.attribute("transB", 0) else 1)
    bias = call.numbers(6, 0) * call.numbers(1) * call.numbers(4) * call.attribute("alpha", 1.0)
    result = call.delegate("Gemm", a, b, bias)
    return result if call.operand(7) is None else _quantize(call, result, 7)


@imports("QLinearAdd", "QLinearMul", domains=_MICROSOFT)
def import_linear_binary(call: Call) -> Operand:
    result = call.delegate(_plain(call), _dequantize(call, 0), _dequantize(call, 3))
    return _quantize(call, result, 6, dtype=_code_type(call, 2))


@imports("QLinearConcat", domains=_MICROSOFT)
def import_linear_concat(call: Call) -> Operand:
    parts = [_dequantize(call, index) for index in range(2, len(call.inputs), 3)]
    axis = call.attribute("axis")
    node = onnx.helper.make_node("Concat", [], ["joined"], axis=axis)
    return _quantize(call, replace(call, node=node).delegate("Concat", *parts), 0)


@imports(
    *("QLinearAveragePool", "QLinearGlobalAveragePool", "QLinearLeakyRelu", "QLinearReduceMean"),
    *("QLinearSigmoid", "QLinearSoftmax"),
    domains=_MICROSOFT,
)
def import_linear_unary(call: Call) -> Operand:
    x = _dequantize(call, 0)
    assert isinstance(x, View)
    channel_axis = -1 if call.attribute("channels_last", 0) else 1
    inner = replace(call, opset=call.attribute("opset", call.opset))
    result = inner.delegate(_plain(call), replace(x, ids=np.moveaxis(x.ids, channel_axis, 1)))
    result = replace(result, ids=np.moveaxis(result.ids, 1, channel_axis))
    return _quantize(call, result, 3, dtype=_code_type(call, 2))


def _plain(call: Call) -> str:
    return call.op_type.removeprefix("QLinear")


def _code_type(call: Call, zero_index: int) -> np.dtype:
    """The type of the first input's codes, which the result shares."""
    view = call.operand(0)
    signed = isinstance(view, View) and view.coding and view.coding.low < 0
    return call.constant(zero_index, np.int8(0) if signed else np.uint8(0)).dtype


def positive_scales(call: Call, index: int) -> np.ndarray:
    scale = call.numbers(index)
    if not (scale > 0).all():
        raise Unsupported("a scale of it is not positive. Quantize the model again")
    return scale


def _along(values: np.ndarray, rank: int, axis: int) -> np.ndarray:
    if values.size == 1:
        return values.reshape(())
    return values.reshape([-1 if i == range(rank)[axis] else 1 for i in range(rank)])


def _code_range(dtype: np.dtype) -> tuple[int, int]:
    if "int" not in dtype.name:
        raise Unsupported(f"its codes are of type {dtype.name}. Quantize to integers")
    limits = ml_dtypes.iinfo(dtype)
    return int(limits.min), int(limits.max)


def grid_for(
    call: Call, view: View, scale: np.ndarray, zero: np.ndarray, low: int, high: int
) -> tuple[View, Grid]:
    if scale.size > 1:
        view, (scale,) = call.builder.spread(view, scale)
    if np.ptp(zero) or (scale.size > 1 and scale.ndim > 1):
        raise Unsupported("an activation needs one zero point, and one scale or one a channel")
    zero_point = int(zero.flat[0])
    if max(high, zero_point) - min(low, zero_point) >= 2**MAX_BITS:
        raise Unsupported(f"an activation may have {MAX_BITS} bits at most. Use a narrower type")
    return view, Grid(scale if scale.size > 1 else scale.reshape(()), zero_point, low, high)


def quantized_weights(codes: np.ndarray, scale: np.ndarray, zero: np.ndarray) -> Weights:
    values = np.asarray((codes.astype(np.float64) - zero) * scale)
    return Weights(values, np.broadcast_to(scale, values.shape))


def _quantize(
    call: Call, x: View | np.ndarray, index: int, axis: int = 1, dtype: np.dtype | None = None
) -> Operand:
    """`x` as codes, by the scale at input `index` and the zero point after it."""
    zero = call.constant(index + 1, np.zeros((), dtype or np.uint8))
    low, high = _code_range(zero.dtype)
    rank = x.ids.ndim if isinstance(x, View) else x.ndim
    scale, points = (
        _along(v, rank, axis) for v in (positive_scales(call, index), zero.astype(np.int64))
    )
    if not isinstance(x, View):
        codes = np.rint(np.float32(x) / np.float32(scale)) + points
        return np.asarray(np.clip(codes, low, high)).astype(zero.dtype)
    view, grid = grid_for(call, x, scale, points, low, high)
    # Quantizers round again after each Slice or Pad, which must not end the chain of moves.
    return replace(
        view if _is_on(call.builder, view, grid) else call.builder.apply(view, grid), coding=grid
    )


def _is_on(builder: Builder, view: View, grid: Grid) -> bool:
    """Whether rounding to `grid` would change nothing."""

    def fits(node: Node) -> bool:
        if node.operator.scaling is Scaling.KEPT:
            return all(fits(builder.nodes[name]) for name in node.inputs)
        own = node.operator.step if isinstance(node.operator, Pointwise) else None
        if not isinstance(own, Grid) or not own.has_points_of(grid):
            return False
        return grid.low <= own.low <= own.zero_point <= own.high <= grid.high

    fill = np.array(view.fill)
    return (
        not grid.rank
        and bool(np.isclose(grid(fill), fill, atol=0))
        and all(map(fits, builder.sources(view)))
    )


def _dequantize(call: Call, index: int, axis: int = 1) -> Operand:
    """Input `index` as real values, by the scale and the zero point after it."""
    x, builder = call.operand(index), call.builder
    rank = x.ids.ndim if isinstance(x, View) else call.constant(index).ndim
    scale, zero = (
        _along(v, rank, axis)
        for v in (positive_scales(call, index + 1), call.numbers(index + 2, 0))
    )
    if not isinstance(x, View):
        _code_range(call.constant(index).dtype)
        return quantized_weights(call.constant(index), scale, zero)
    dtype = call.constant(index + 2, np.zeros((), builder.input_type)).dtype
    ends = (x.coding.low, x.coding.high) if x.coding else _code_range(dtype)
    view, grid = grid_for(call, x, scale, zero, *ends)
    if x.coding and x.coding.has_points_of(grid):
        return replace(view, coding=None)
    view = builder.decode(replace(view, coding=x.coding))
    return builder.apply(
        builder.apply(view, Scale.of(grid.scale, -grid.zero_point * grid.scale)), grid
    )
