"""ONNX operators that move elements. They are run on element numbers, and add no layer."""

import math
from dataclasses import replace

import numpy as np
import onnx

from ...importers import constants, limits
from ...importers.call import Call, Operand, Weights, imports
from ...importers.problems import Unsupported
from ...importers.realize import PADDING
from ...importers.views import View
from ..steps import Function

# Which inputs are moved; the others say how. Any other operator moves only its first.
_MOVED = {"Concat": slice(None), "ScatterND": slice(0, 3, 2), "Where": slice(1, 3)}
_FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16)


@imports(
    *("Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "Identity", "Reshape", "ScatterND"),
    *("Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
    on_constants=True,
)
def import_movement(call: Call) -> list[Operand]:
    call.read.update(onnx.defs.get_schema(call.op_type, call.opset).attributes)
    moved = range(len(call.inputs))[_MOVED.get(call.op_type, slice(1))]
    arrays = [None if i in moved else call.constant(i, None) for i in range(len(call.inputs))]

    def run(*parts: np.ndarray) -> list[np.ndarray]:
        for index, part in zip(moved, parts, strict=True):
            arrays[index] = part
        # Before opset 9 some of them take no integers, and are otherwise the same.
        return constants.evaluate(call.node, arrays, max(call.opset, 9))

    parts = [call.inputs[index] for index in moved]
    if all(isinstance(part, Weights) for part in parts):
        values = run(*(part.values for part in parts if isinstance(part, Weights)))
        steps = run(*(part.steps for part in parts if isinstance(part, Weights)))
        return [Weights(*pair) for pair in zip(values, steps, strict=True)]
    if not any(isinstance(part, View) for part in parts):
        return [*run(*map(call.constant, moved))]

    if call.attribute("reduction", "none") != "none":
        raise Unsupported("it combines what it scatters. Use Add or Mul")
    views = _alike(call, moved)
    if call.op_type == "Reshape":
        arrays[1] = _for_one_image(call.constant(1), views[0].ids.size, call.builder.batch)
    if call.op_type == "Expand" and (target := call.constant(1)).size == views[0].ids.ndim:
        arrays[1] = np.array([1, *target[1:]]) if target[0] == call.builder.batch else target
    fill = next((view.fill for view in views if not view.ids.all()), 0.0)
    results = run(*(view.ids for view in views))
    if call.op_type in ("Flatten", "Reshape") and results[0].size in results[0].shape:
        # Joins and shifts are cheap in an image, and dear once it is one long vector.
        results = run(call.builder.settled(views[0]).ids)
    return [View(ids, fill, views[0].coding) for ids in results]


def _alike(call: Call, indices: range) -> list[View]:
    """The inputs as views with one coding and one value of padding."""
    builder, views = call.builder, []
    for index in indices:
        if not isinstance(view := call.inputs[index], View):
            values = np.asarray(call.constant(index), np.float64)
            if call.op_type != "ScatterND":
                values = builder.unbatched(values, values.ndim)
            if values.size and (values != values.flat[0]).any():
                raise Unsupported("it joins an activation and a constant that is not plain padding")
            view = View(np.full(values.shape, PADDING), float(values.flat[0]) if values.size else 0)
        views.append(view)
    first = views[0].coding
    shared = first and all(view.coding and view.coding.has_points_of(first) for view in views)
    if not first or first.rank or not shared:
        views = [builder.decode(view) for view in views]
    if len({view.fill for view in views if not view.ids.all()}) > 1:
        views = [builder.settled(view) if view.ids.any() else view for view in views]
    if len({view.fill for view in views if not view.ids.all()}) > 1:
        raise Unsupported("it joins constants of different values. Pad with one value")
    return views


def _for_one_image(target: np.ndarray, size: int, batch: int) -> np.ndarray:
    """A shape written for the model's fixed batch, as it is for a batch of 1."""
    stated = math.prod(dim for dim in target.tolist() if dim > 0)
    is_batched = stated == size * batch or (target.min() <= 0 and target[0] % batch == 0)
    if batch == 1 or not is_batched or target[0] < 1:
        return target
    if target[0] % batch:
        raise Unsupported("it mixes the images of a batch. Keep the batch as the first axis")
    return np.array([target[0] // batch, *target[1:]])


@imports("Pad", on_constants=True)
def import_pad(call: Call) -> Operand:
    view = call.operand(0)
    data = view.ids if isinstance(view, View) else call.constant(0)
    pads = np.zeros((2, data.ndim), np.int64)
    pads[:, call.constant(3, slice(None))] = np.reshape(call.setting("pads", 1), (2, -1))
    limits.check_shape(call.builder.label, (np.maximum(pads, 0).sum(axis=0) + data.shape).tolist())
    value = np.append(call.setting("value", 2, 0), 0)[0]
    kept = tuple(
        slice(max(-a, 0), size - max(-b, 0)) for size, a, b in zip(data.shape, *pads, strict=True)
    )
    widths = np.maximum(pads, 0).T
    mode = call.require("mode", "constant", "reflect", "edge", "wrap")
    if mode != "constant":
        padded = np.pad(data[kept], widths, mode)
        return replace(view, ids=padded) if isinstance(view, View) else padded
    if not isinstance(view, View):
        return np.pad(data[kept], widths, constant_values=value)
    if view.coding and not view.coding.rank:
        value = (int(value) - view.coding.zero_point) * view.coding.scale
    else:
        view = call.activation()
    if view.fill != value and not view.ids.all():
        view = call.builder.settled(view)
    return replace(
        view, ids=np.pad(view.ids[kept], widths, constant_values=PADDING), fill=float(value)
    )


@imports("Shape", "Size", on_constants=True)
def import_shape(call: Call) -> list[np.ndarray]:
    call.read.update(("start", "end"))
    operand = call.operand(0)
    array = operand.ids if isinstance(operand, View) else call.constant(0)
    return constants.evaluate(call.node, [array], call.opset)


@imports("Dropout")
def import_dropout(call: Call) -> View:
    call.read.update(("ratio", "seed"))
    if call.constant(2, False):
        raise Unsupported("it is in training mode. Call model.eval() before exporting")
    return call.activation()


@imports("Cast", "CastLike", on_constants=True)
def import_cast(call: Call) -> Operand:
    call.attribute("saturate", 1)  # of 8-bit floats
    if call.op_type == "Cast":
        target = call.attribute("to")
    elif isinstance(call.operand(1), View):
        target = onnx.TensorProto.FLOAT
    else:
        target = onnx.helper.np_dtype_to_tensor_dtype(call.constant(1).dtype)
    operand = call.operand(0)
    if isinstance(operand, Weights) and target in _FLOATS:
        return operand
    dtype = onnx.helper.tensor_dtype_to_np_dtype(target)
    if not isinstance(operand, View):
        return call.constant(0).astype(dtype)
    # PyTorch casts codes to the type that they already have.
    grid, room = operand.coding, np.iinfo(dtype) if dtype.kind in "iu" else None
    if grid and room and room.min <= grid.low and grid.high <= room.max:
        return operand
    if target == onnx.TensorProto.BOOL:
        return call.builder.apply(call.activation(), Function(lambda x: x != 0))
    if target not in _FLOATS:
        raise Unsupported("it casts an activation to a type that isn't float. Use QuantizeLinear")
    return call.activation()
