"""Small ONNX models written node by node, and the checks that they all go through."""

import re

import numpy as np
import onnx
import onnxruntime
from integer_graphs import run_pipeline
from onnx import helper, numpy_helper

from shiftloom import InputError, simulate
from shiftloom.codegen.compile import compile_model, read_model
from shiftloom.codegen.generate import generate_compiled
from shiftloom.codegen.plan import plan


class Sketch:
    """`s.Relu(s.conv("x", 4))` adds nodes. Arrays and lists become initializers."""

    def __init__(self, *shape, opset=19, batch="N", dtype=np.float32, seed=0):
        self.rng, self.opset = np.random.default_rng(seed), opset
        self.nodes, self.constants = [], []
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.input = helper.make_tensor_value_info("x", element, [batch, *shape])

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, domain="", name=None, **attributes):
            names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
            name = name or f"{op_type.lower()}{len(self.nodes)}"
            results = [f"t{len(self.nodes)}_{n}" for n in range(outputs)]
            self.nodes.append(
                helper.make_node(op_type, names, results, name, domain=domain, **attributes)
            )
            return results[0] if outputs == 1 else results

        return add

    def constant(self, values):
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def model(self, output=None):
        result = helper.make_empty_tensor_value_info(output or self.nodes[-1].output[0])
        graph = helper.make_graph(self.nodes, "sketch", [self.input], [result], self.constants)
        domains = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        opsets = [helper.make_opsetid(*entry) for entry in domains.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def shape(self, name):
        """Without the batch."""
        model = self.model(name)
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
        graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
        found = next(v for v in (*graph.input, *graph.value_info, *graph.output) if v.name == name)
        return tuple(dim.dim_value for dim in found.type.tensor_type.shape.dim[1:])

    def normal(self, *shape):
        return self.rng.normal(size=shape)

    def conv(self, x, outputs, kernel=(1, 1), **attributes):
        fan_in = self.shape(x)[0] // attributes.get("group", 1)
        weights = self.normal(outputs, fan_in, *kernel) / np.sqrt(fan_in * np.prod(kernel))
        return self.Conv(x, weights, self.normal(outputs) / 4, **attributes)

    def same(self, x, outputs):
        return self.conv(x, outputs, (3, 3), pads=[1] * 4)

    def dense(self, x, outputs=4):
        size = int(np.prod(self.shape(x)))
        return self.Gemm(
            self.Flatten(x), self.normal(size, outputs) / size**0.5, self.normal(outputs) / 4
        )

    def batch_norm(self, x):
        count = self.shape(x)[0]
        gamma = self.rng.uniform(0.5, 1.5, count) * np.resize([1, -1], count)
        variance = self.rng.uniform(0.5, 2, count)
        return self.BatchNormalization(
            x, gamma, self.normal(count) / 2, self.normal(count) / 2, variance
        )


def inputs_for(model, count, seed=0):
    tensor = model.graph.input[0].type.tensor_type
    shape = (count, *(dim.dim_value for dim in tensor.shape.dim[1:]))
    dtype, rng = helper.tensor_dtype_to_np_dtype(tensor.elem_type), np.random.default_rng(seed)
    if dtype.kind == "f":
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def run_onnxruntime(model, inputs):
    """The model as written: onnxruntime's fused integer kernels round in their own way."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    (source,) = session.get_inputs()
    batch = source.shape[0] if isinstance(source.shape[0], int) else 1
    parts = [session.run(None, {source.name: x})[0] for x in np.split(inputs, len(inputs) // batch)]
    return np.concatenate([part.reshape(batch, -1) for part in parts]).astype(np.float32)


def arranged(rule, inputs):
    """Inputs in the model's own layout, as NHWC."""
    return rule.arrange(inputs, own_layout(rule))


def own_layout(rule):
    return "nchw" if rule.channels_first else "nhwc"


def predict(compiled, inputs):
    codes = compiled.input.encode(arranged(compiled.input.model, inputs))
    return compiled.output.decode(compiled.graph.run(codes))


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / max(np.linalg.norm(expected), 1e-9)


def check_float_model(model, tolerance=0.08):
    """The float graph equals onnxruntime, and the integer one is close, on unseen inputs."""
    inputs, network = inputs_for(model, 16, seed=1), read_model(model)
    expected = run_onnxruntime(model, inputs)
    found = network.run(network.input.values(arranged(network.input, inputs)))
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())
    calibration, layout = inputs_for(model, 128), own_layout(network.input)
    compiled = compile_model(model, calibration=calibration, layout=layout, min_agreement=0)
    assert relative_error(predict(compiled, inputs), expected) < tolerance
    return compiled


def rate_for(graph, pixel_cycles):
    """So many cycles a pixel of the largest image, or else the nearest rate that can be met."""
    pixels = (edge.pixels for edge in graph.edges.values())
    cycles = int(max(16, np.prod(graph.output.shape), *pixels) * pixel_cycles)
    try:
        plan(graph, cycles_per_image=cycles)
    except InputError as error:
        return int(re.search(r"nearest rate .* (\d+)", str(error))[1])
    return cycles


def check_hardware(model, compiled, pixel_cycles=4, seed=0):
    """The pipeline equals the reference on three frames, under gaps and stalls."""
    graph = compiled.graph
    codes = compiled.input.encode(arranged(compiled.input.model, inputs_for(model, 3, seed=2)))
    planned = plan(graph, cycles_per_image=rate_for(graph, pixel_cycles))
    logits, _ = run_pipeline(planned, codes, gaps=0.3, stalls=0.5, seed=seed)
    np.testing.assert_array_equal(logits, graph.run(codes))


def check_verilog(compiled, folder, pixel_cycles=4, seed=0):
    """The whole kernel's Verilog equals the reference on Icarus, with and without stalls."""
    generate_compiled(compiled, folder, cycles_per_image=rate_for(compiled.graph, pixel_cycles))
    simulate(folder, simulator="icarus", images=4, seed=seed)


def kinds(compiled):
    return [type(node.layer).__name__ for node in compiled.graph.nodes]
