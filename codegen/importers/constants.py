"""Constant folding and shape inference, by the onnx package, one node at a time."""

import re
from collections.abc import Sequence

import numpy as np
import onnx
from onnx.external_data_helper import uses_external_data
from onnx.reference import ReferenceEvaluator

from . import limits
from .problems import Unsupported

_SMALL = 64  # shapes, axes and the like, whose values shape inference may need
# The evaluator runs these at NumPy's speed. Others may loop in Python, and get small tensors only.
_QUICK = re.compile(
    "Abs|Add|And|Ceil|Clip|Concat|Constant.*|DepthToSpace|Div|Equal|Exp|Expand|Flatten|Floor|Gather|"
    "Greater.*|Identity|Less.*|Log|MatMul|Max|Min|Mul|Neg|Not|Or|Pow|Range|Reciprocal|Reduce.*|Relu|"
    "Reshape|Round|ScatterND|Shape|Sigmoid|Sign|Size|Slice|SpaceToDepth|Split|Sqrt|Squeeze|Sub|Sum|"
    "Tanh|Tile|Transpose|Unsqueeze|Where"
)
_SLOW_ELEMENTS = 4096
_NESTED = (onnx.AttributeProto.GRAPH, onnx.AttributeProto.GRAPHS, onnx.AttributeProto.TENSORS)


def _renamed(node: onnx.NodeProto, inputs: Sequence[np.ndarray | None]) -> onnx.NodeProto:
    names = ["" if array is None else f"in{i}" for i, array in enumerate(inputs)]
    outputs = [f"out{i}" for i in range(len(node.output))]
    return onnx.NodeProto(
        op_type=node.op_type, input=names, output=outputs, attribute=node.attribute
    )


def infer_shapes(
    node: onnx.NodeProto, inputs: Sequence[np.ndarray | None], opset: int
) -> list[tuple[int, ...] | None]:
    """Each output's shape, where it can be told without running the node."""
    node = _renamed(node, inputs)
    present = {f"in{i}": array for i, array in enumerate(inputs) if array is not None}
    types = {
        name: onnx.helper.make_tensor_type_proto(
            onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
        )
        for name, array in present.items()
    }
    data = {
        name: onnx.numpy_helper.from_array(array)
        for name, array in present.items()
        if array.size <= _SMALL
    }
    schema = onnx.defs.get_schema(node.op_type, opset)
    imports = [onnx.helper.make_opsetid("", opset)]
    found = onnx.shape_inference.infer_node_outputs(schema, node, types, data, None, imports)
    tensors = [found.get(name, onnx.TypeProto()).tensor_type for name in node.output]
    return [
        tuple(dim.dim_value for dim in tensor.shape.dim)
        if tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim)
        else None
        for tensor in tensors
    ]


def evaluate(
    node: onnx.NodeProto, inputs: Sequence[np.ndarray | None], opset: int
) -> list[np.ndarray]:
    """Run a standard operator, once its results are known to be within the limits."""
    is_random = node.op_type.startswith("Random") or node.op_type in ("Bernoulli", "Multinomial")
    if is_random or any(
        attribute.type in _NESTED or uses_external_data(attribute.t) for attribute in node.attribute
    ):
        raise Unsupported("its result can't be computed ahead. Export it as an initializer")
    sizes = [array.size for array in inputs if array is not None]
    for shape in infer_shapes(node, inputs, opset):
        if shape is None and node.op_type not in ("NonZero", "Slice", "Squeeze", "Compress"):
            raise Unsupported("its result's shape can't be inferred. Export it as an initializer")
        sizes.append(limits.check_shape(node.name or node.op_type, shape or ()))
    if not _QUICK.fullmatch(node.op_type):
        limits.check(f"A constant of {node.name or node.op_type!r}", max(sizes), _SLOW_ELEMENTS)
    node = _renamed(node, inputs)
    feeds = {f"in{i}": array for i, array in enumerate(inputs) if array is not None}
    graph = onnx.helper.make_graph(
        [node],
        "fold",
        [onnx.helper.make_empty_tensor_value_info(name) for name in feeds],
        [onnx.helper.make_empty_tensor_value_info(name) for name in node.output],
    )
    with np.errstate(all="ignore"):
        results = ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
    return [np.asarray(result) for result in results]
