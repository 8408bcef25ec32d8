"""Other people's exports in the reference data, their test sets, and their own outputs."""

from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx_models import run_onnxruntime

UNIT = {"mean": 0, "std": 1}
RAW = {"raw_pixels": True}


@dataclass(frozen=True)
class PublicModel:
    file: str
    data_set: str | None
    options: dict = field(default_factory=dict)
    is_quantized: bool = False

    def test_set(self, data):
        if self.data_set is None:
            return np.random.default_rng(1).random((8, 96, 96, 3), np.float32), None
        with np.load(data(f"{self.data_set}/test.npz")) as arrays:
            inputs = arrays["features" if self.data_set == "kws" else "images"]
            # The last 500 digits calibrate.
            scored = slice(-500 if self.data_set == "mnist" and not self.is_quantized else None)
            return inputs[scored], arrays["labels"][scored]

    def arguments(self, data):
        """For `generate` or `compile_model`."""
        calibration = None
        if self.data_set is None:
            calibration = np.random.default_rng(0).random((64, 96, 96, 3), np.float32)
        elif self.data_set == "mnist" and not self.is_quantized:
            calibration = np.load(data("mnist/test.npz"))["images"][-500:]
        elif not self.is_quantized:
            calibration = data("cifar10/calibration.npz")
        return {"model": data(self.file), "calibration": calibration, **self.options}

    def own_inputs(self, model, images):
        """Normalized, and in the layout that `model` takes."""
        if "mean" in self.options:
            images = (np.float32(images) / 255 - self.options["mean"]) / self.options["std"]
        if model.graph.input[0].type.tensor_type.shape.dim[1].dim_value in (1, 3):
            images = images.transpose(0, 3, 1, 2)
        return images if images.dtype == np.int8 else np.float32(images)

    def own_outputs(self, data, inputs):
        """From onnxruntime."""
        model = without_qonnx(onnx.load(data(self.file)))
        return run_onnxruntime(model, self.own_inputs(model, inputs))


MODELS = {
    "shiftresnet20": PublicModel(
        "shiftnet/shiftresnet20.onnx",
        "cifar10",
        {"mean": (0.4914, 0.4822, 0.4465), "std": (0.2023, 0.1994, 0.2010)},
    ),
    "mnist8": PublicModel("models/mnist8_cntk.onnx", "mnist", RAW),
    "tfc_2w2a": PublicModel("models/tfc_2w2a_qonnx.onnx", "mnist", UNIT, is_quantized=True),
    "kws_dscnn": PublicModel("models/kws_dscnn_mlperf_qdq_int8.onnx", "kws", is_quantized=True),
    "resnet8": PublicModel("models/resnet8_mlperf_tf2onnx.onnx", "cifar10", RAW),
    "resnet8_w8a8": PublicModel(
        "models/resnet8_w8a8_qonnx.onnx", "cifar10", UNIT, is_quantized=True
    ),
    "resnet20": PublicModel(
        "models/resnet20_pytorch.onnx",
        "cifar10",
        {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    ),
    "vww_mobilenet": PublicModel(
        "models/vww_mobilenet_mlperf_tf2onnx.onnx", None, {"min_agreement": 0}
    ),
}


def without_qonnx(model):
    """Each `Quant` written out in standard operators, as QONNX defines it."""
    graph, nodes = model.graph, []
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type != "Quant":
            nodes.append(node)
            continue
        (x, scale, zero, bits), (result,) = node.input, node.output
        signed, narrow = (helper.get_node_attr_value(node, name) for name in ("signed", "narrow"))
        levels = 2 ** int(constants[bits].item())
        low, high = (narrow - levels // 2, levels // 2 - 1) if signed else (0, levels - 1 - narrow)
        rounder = 1.5 * 2**23  # float32 has no fraction at this size, and old opsets have no Round
        steps = [("Div", scale), ("Add", zero), ("Max", low), ("Min", high)]
        steps += [("Add", rounder), ("Sub", rounder), ("Sub", zero), ("Mul", scale)]
        for n, (op_type, operand) in enumerate(steps):
            if not isinstance(operand, str):
                graph.initializer.append(
                    numpy_helper.from_array(np.float32([operand]), f"{result}.c{n}")
                )
                operand = graph.initializer[-1].name
            output = result if n == len(steps) - 1 else f"{result}.{n}"
            nodes.append(helper.make_node(op_type, [x, operand], [output]))
            x = output
    inputs = [value for value in graph.input if value.name not in constants]
    plain = helper.make_graph(nodes, graph.name, inputs, graph.output, graph.initializer)
    return helper.make_model(plain, opset_imports=model.opset_import, ir_version=8)
