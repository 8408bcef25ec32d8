"""The ways in which an ONNX model's input can be read as an image."""

from collections.abc import Collection

import onnx

from ...host.errors import InputError
from ...host.scaling import ModelInput, Shape
from . import limits

_TYPES: dict[int, str] = {
    onnx.TensorProto.FLOAT: "float32",
    onnx.TensorProto.FLOAT16: "float32",
    onnx.TensorProto.DOUBLE: "float32",
    onnx.TensorProto.INT8: "int8",
    onnx.TensorProto.UINT8: "uint8",
    onnx.TensorProto.INT16: "int16",
}


def readings(
    graph: onnx.GraphProto, stored: Collection[str], layout: str | None
) -> tuple[str, int | None, list[ModelInput]]:
    """The input's name, its batch size, and its readings, the likeliest first.

    A symbolic batch counts as 1. A lone vector has None.
    """
    inputs = [value for value in graph.input if value.name not in stored]
    if len(inputs) != 1:
        raise InputError(
            f"The model has the inputs {[value.name for value in inputs]}, and must have one. "
            "Export it with its weights (in PyTorch, export_params=True). Keras 3 leaves out those "
            "of a Normalization layer, so use Rescaling there."
        )
    name, tensor = str(inputs[0].name), inputs[0].type.tensor_type
    if tensor.elem_type not in _TYPES:
        raise InputError(f"The input {name!r} must be of a float type, int8, uint8 or int16.")
    dims = [dim.dim_value for dim in tensor.shape.dim]
    batch = max(dims.pop(0), 1) if len(dims) > 1 else None
    if not dims or min(dims) < 1:
        raise InputError(
            f"The input {name!r} has no fixed size. Export it so that only the batch is symbolic."
        )
    limits.check_shape(name, [1, *dims])

    forms: list[tuple[Shape, bool]]
    match dims[1:] if len(dims) == 4 and dims[0] == 1 else dims:  # CNTK adds a sequence axis
        case [channels]:
            forms = [((1, 1, channels), False)]
        case [a, b]:
            forms = [((a, b, 1), False), ((1, b, a), True), ((1, a, b), False)]
        case [a, b, c]:
            forms = [((b, c, a), True), ((a, b, c), False)]
            if c < a or (a == b == c and layout == "nhwc"):
                forms.reverse()
        case _:
            raise InputError(
                f"The input {name!r} has {len(dims)} axes beside the batch. "
                "Only vectors, sequences and 2-D images are supported."
            )
    dtype = _TYPES[tensor.elem_type]
    return name, batch, [ModelInput(s, tuple(dims), first, dtype) for s, first in forms]
