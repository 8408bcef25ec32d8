"""The onnx package's own node tests, on the emitted Verilog."""

import warnings
from collections import Counter

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

from shiftloom.host.ops.types import CAST_TYPES
from shiftloom.sim.operator_cases import compare

OPERATORS = {
    "Gather": lambda dev, x, i, axis=0: dev.gather(x, i, axis),
    "GatherElements": lambda dev, x, i, axis=0: dev.gather_elements(x, i, axis),
    "ConstantOfShape": lambda dev, dims, value: dev.fill(dims, dev.tensor(as_array(value))),
    "Transpose": lambda dev, x, perm=(): dev.copy(x.transpose(perm)),
    "Shape": lambda dev, x, start=0, end=None: dev.shape_calc(lambda s: [s[start:end]], x)[0],
    "Cast": lambda dev, x, to, **only_for_float8: dev.copy(
        x, onnx.helper.tensor_dtype_to_np_dtype(to)
    ),
}


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def test_node_tests_pass(dev):
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    passed = Counter()
    for case in cases:
        node, *others = case.model.graph.node
        if others or node.op_type not in OPERATORS:
            continue
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        for inputs, (output,) in case.data_sets:
            inputs, expected = [as_array(x) for x in inputs[: len(node.input)]], as_array(output)
            casts = node.op_type == "Cast"
            if casts and not {inputs[0].dtype.name, expected.dtype.name} <= set(CAST_TYPES):
                continue
            result = OPERATORS[node.op_type](dev, *map(dev.tensor, inputs), **attributes)
            compare(case.name, result.numpy(), expected, casts=casts)
            passed[node.op_type] += 1
    assert all(passed[name] >= 3 for name in OPERATORS), passed
    print(f"{passed.total()} node tests: {dict(passed)}")
