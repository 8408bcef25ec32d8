"""What can't be built is refused by name: unsupported, damaged, oversized and escaping models."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx_models import Sketch, arranged, inputs_for, run_onnxruntime
from random_graphs import quantize, random_model

from shiftloom import InputError, inspect
from shiftloom.codegen.compile import compile_model, read_model


def test_inspect_lists_layers(cli, tmp_path):
    s = Sketch(3, 8, 8)
    onnx.save(
        s.model(s.Softmax(s.dense(s.Relu(s.conv("x", 4, (3, 3), name="a\x1b[2J"))))), tmp_path / "m"
    )
    outcome = cli("inspect", tmp_path / "m")
    rows = [line.split() for line in outcome.out.splitlines()]
    assert outcome.status == 0 and "\x1b" not in outcome.out
    assert rows[3][1:] == ["Conv", "+", "ReLU", "6x6x4", "3,888", "108"]
    assert rows[6] == ["total", "4,464", "684"] and "softmax" in outcome.out


def test_every_problem_is_listed_at_once(cli, tmp_path):
    s = Sketch(3, 8, 8)
    y = s.LRN(s.conv("x", 4), size=3, name="norm")
    y = s.Mystery(s.conv(y, 4, name="odd", colour=1), domain="acme", name="custom")
    y = s.ReduceMean(s.Relu(y), [0], name="across")
    y = s.MatMul(s.Softmax(y, name="rows"), y, name="attention")
    onnx.save(s.model(s.ArgMax(y, name="class")), tmp_path / "m.onnx")
    names = [problem.name for problem in inspect(tmp_path / "m.onnx").problems]
    assert names == ["norm", "odd", "custom", "across", "rows", "attention", "class"]
    outcome = cli("inspect", tmp_path / "m.onnx")
    assert outcome.status == 2 and "unsupported" in outcome.out
    assert "'colour'" in outcome.err and "batch normalization" in outcome.err


def test_a_stranded_softmax_is_listed_and_a_guessed_shape_is_not():
    s = Sketch(2, 4, 4)
    y = s.Gemm(s.Flatten(s.Mystery("x", domain="acme", name="custom")), s.normal(7, 5))
    y = s.Sum(y, s.Unheard([1.0], name="odd"), s.dense(s.Softmax(s.Flatten("x"), name="early")))
    problems = inspect(s.model(y)).problems
    assert [problem.name for problem in problems] == ["custom", "odd", "early"]
    assert "not supported" in problems[1].reason


REFUSED = {
    "NaN or infinite": lambda s: s.Conv("x", np.full((2, 2, 1, 1), np.nan)),
    "don't fit": lambda s: s.Conv("x", s.normal(2, 3, 1, 1)),
    "is empty": lambda s: s.conv("x", 2, (11, 11)),
    "must be positive": lambda s: s.conv("x", 2, strides=[0, 1]),
    "can't be streamed": lambda s: s.conv(s.Slice("x", [9, 9], [-99, -99], [2, 3], [-1, -1]), 2),
    "only at the end": lambda s: s.dense(s.Softmax(s.Flatten("x"))),
    "end of the model": lambda s: s.Mul(y := s.Flatten("x"), s.Softmax(y)),
    "functions of one tensor": lambda s: s.Greater("x", s.conv("x", 2)),
    "nothing but padding": lambda s: s.conv(s.Pad("x", [0, 0, -10, 0, 0, 0, 3, 0]), 2),
    "training mode": lambda s: s.Dropout("x", 0.5, True),
    "not a result": lambda s: s.Identity(s.MaxPool("x", kernel_shape=[2, 2], outputs=2)[1]),
    "isn't float": lambda s: s.Cast("x", to=TensorProto.INT32),
    "divides by zero": lambda s: s.Div("x", 0.0),
    "computed ahead": lambda s: s.Add("x", s.RandomNormal(shape=[1])),
    "over the batch": lambda s: s.ReduceMean("x", [0]),
    "doesn't depend": lambda s: s.Relu([1.0]),
    "size of .* over the limit": lambda s: s.Add("x", s.ConstantOfShape([2**40])),
    "size of .*over the limit": lambda s: s.Pad("x", [0, 0, 2**30, 2**30] * 2),
    "rank of .* over the limit": lambda s: s.Unsqueeze("x", list(range(1, 9))),
    "window of .* over the limit": lambda s: s.MaxPool(
        "x", kernel_shape=[999, 999], pads=[998] * 4
    ),
    "constant of .* over the limit": lambda s: s.Add(
        "x", s.MaxPool(s.ConstantOfShape([1, 1, 999, 999]), kernel_shape=[99, 99])
    ),
    "nodes is 20,001": lambda s: [s.Relu("x") for _ in range(20_001)][-1],
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused(message):
    s = Sketch(2, 10, 10)
    with pytest.raises(InputError, match=message):
        read_model(s.model(REFUSED[message](s)))


@pytest.mark.parametrize(
    ("sketch", "message"),
    [
        (Sketch(3, "H", "W"), "no fixed size"),
        (Sketch(3, 4, 4, 4), "2-D images"),
        (Sketch(3, 2**20, 2**20), "over the limit"),
        (Sketch(3, opset=6), "opset 6"),
        (Sketch(3, dtype=np.int64), "float type"),
    ],
)
def test_unusable_input(sketch, message):
    with pytest.raises(InputError, match=message):
        read_model(sketch.model(sketch.Relu("x")))


def test_fixed_batch_is_not_mixed():
    s = Sketch(6, batch=2)
    with pytest.raises(InputError, match="mixes the images"):
        read_model(s.model(s.Reshape("x", [3, 4])))


@pytest.mark.parametrize("kind", ["parent", "absolute", "link", "missing", "pipe", "in memory"])
def test_external_weights_stay_in_the_models_folder(kind, tmp_path):
    s, folder, outside = Sketch(3), tmp_path / "model", tmp_path / "outside"
    model = s.model(s.MatMul("x", s.normal(3, 2)))
    tensor = model.graph.initializer[0]
    folder.mkdir()
    outside.write_bytes(tensor.raw_data)
    (folder / "link").symlink_to(outside)
    os.mkfifo(folder / "pipe")
    location = {"parent": "../outside", "absolute": str(outside)}.get(kind, kind)
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    reason = {"missing": "missing", "pipe": "missing", "in memory": "path"}.get(kind, "outside the")
    with pytest.raises(InputError, match=f"is stored in .*{reason}"):
        read_model(model if kind == "in memory" else folder / "m.onnx")


def test_functions_that_multiply_or_recur_are_refused():
    s = Sketch(3)
    model = s.model(s.F0("x", domain="my"))
    for depth in range(60):
        body = [helper.make_node(f"F{depth + 1}", [a], [b], domain="my") for a, b in ("ab", "bc")]
        model.functions.append(helper.make_function("my", f"F{depth}", "a", "c", body, []))
    with pytest.raises(InputError, match="over the limit"):
        read_model(model)
    model.functions[-1].node[0].op_type = "F0"
    with pytest.raises(InputError, match="functions"):
        read_model(model)


def mutate(model, rng):
    """The bytes of `model`, cut short, with bytes changed, or with a field changed."""
    if rng.random() < 0.5:
        data = np.frombuffer(model.SerializeToString(), np.uint8).copy()
        data[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
        return data[: rng.integers(len(data)) if rng.random() < 0.1 else None].tobytes()
    model = onnx.load_from_string(model.SerializeToString())
    node, other = (model.graph.node[n] for n in rng.integers(len(model.graph.node), size=2))
    number = int(rng.choice([-1, 0, 1, 2, 3, 7, 2**31, -(2**62)]))
    match rng.integers(4):
        case 0:
            node.op_type = other.op_type
        case 1:
            node.input[rng.integers(len(node.input))] = str(rng.choice([*other.input, ""]))
        case 2 if node.attribute:
            attribute = node.attribute[rng.integers(len(node.attribute))]
            if attribute.ints:
                attribute.ints[rng.integers(len(attribute.ints))] = number
            elif attribute.HasField("i"):
                attribute.i = number
        case _:
            tensor = model.graph.initializer[rng.integers(len(model.graph.initializer))]
            values = onnx.numpy_helper.to_array(tensor).copy()
            values.flat[rng.integers(values.size)] = np.int64(number).astype(values.dtype)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    return model.SerializeToString()


def fuzz(seed, path, rounds):
    """A damaged model is refused, or means what it means to onnxruntime. Returns how many did."""
    rng, model, compared = np.random.default_rng(seed), random_model(seed), 0
    model = quantize(model, "QDQ") if seed % 3 == 0 else model
    inputs = inputs_for(model, 4)
    for _ in range(rounds):
        path.write_bytes(mutate(model, rng))
        try:
            network = read_model(path)
            compile_model(
                path, calibration=arranged(network.input, inputs), layout="nhwc", min_agreement=0
            )
        except InputError:
            continue
        try:
            expected = run_onnxruntime(onnx.load(path), inputs)
        except Exception:  # it is stricter about parts that have no effect
            continue
        found = network.run(arranged(network.input, inputs))
        tolerance = (0.1 if seed % 3 == 0 else 1e-3) * np.abs(expected).max()
        np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)
        compared += 1
    return compared


@pytest.mark.parametrize("seed", [0, 1, 2, 4])
def test_fuzzed_model(seed, tmp_path):
    assert fuzz(seed, tmp_path / "model.onnx", rounds=40) > 3
