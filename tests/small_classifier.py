"""A small float CNN of any depth, with labelled images, for trying the product as its user."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

SIDE, CLASSES = 6, 4


def small_model(names=("first", "second"), channels=4):
    """A 3×3 convolution for each name, then a dense layer. It takes [N, 3, SIDE, SIDE]."""
    rng, nodes, weights, flow, width = np.random.default_rng(0), [], {}, "x", 3
    for n, name in enumerate(names):
        weights[f"w{n}"] = rng.normal(0, (2 / 9 / width) ** 0.5, (channels, width, 3, 3))
        nodes.append(helper.make_node("Conv", [flow, f"w{n}"], [f"c{n}"], name, pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"c{n}"], [f"r{n}"]))
        flow, width = f"r{n}", channels
    weights["dense"] = rng.normal(0, 0.2, (channels * SIDE * SIDE, CLASSES))
    nodes.append(helper.make_node("Flatten", [flow], ["flat"]))
    nodes.append(helper.make_node("MatMul", ["flat", "dense"], ["y"], "dense"))
    graph = helper.make_graph(
        nodes,
        "small",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 3, SIDE, SIDE])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["N", CLASSES])],
        [numpy_helper.from_array(value.astype(np.float32), key) for key, value in weights.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def small_data(count=64):
    rng = np.random.default_rng(1)
    images = rng.integers(0, 256, (count, SIDE, SIDE, 3), np.uint8)
    return {"images": images, "labels": rng.integers(CLASSES, size=count)}
