import numpy as np
import onnx
import pytest
from onnx_models import Sketch, check_float_model, inputs_for, predict, relative_error

from shiftloom import CheckError, InputError
from shiftloom.codegen.compile import compile_model, read_model
from shiftloom.codegen.quantize.rounding import round_weights


def resnet():
    s = Sketch(3, 8, 8)
    y = s.Relu(s.batch_norm(s.same("x", 8)))
    for _ in range(2):
        y = s.Relu(s.Add(y, s.same(s.Relu(s.same(y, 8)), 8)))
    return s.model(s.dense(s.AveragePool(y, kernel_shape=[3, 3], strides=[3, 3]), 10))


def test_a_resnet_needs_no_multiplier_to_requantize():
    graph = check_float_model(resnet(), tolerance=0.04).graph
    for node in graph.nodes:
        multipliers = np.concatenate(node.layer.requant.multipliers)
        assert not (multipliers & (multipliers - 1)).any(), node.name
        assert np.abs(getattr(node.layer, "weights", 0)).max() <= 127
    edges = [(n.output.bits, n.output.signed, n.output.zero_point) for n in graph.nodes]
    assert edges[:2] == [(8, False, 0)] * 2 and edges[-1] == (16, True, 0)
    assert {bits for bits, _, _ in edges[:-1]} == {8}


def test_same_arguments_give_the_same_graph(tmp_path):
    for name in "ab":
        compiled = compile_model(resnet(), calibration=inputs_for(resnet(), 32), min_agreement=0)
        compiled.graph.save(tmp_path / f"{name}.npz")
    assert (tmp_path / "a.npz").read_bytes() == (tmp_path / "b.npz").read_bytes()


def test_channels_of_very_different_size_lose_nothing():
    s, sizes = Sketch(3, 4, 4), np.logspace(-2, 2, 6).reshape(6, 1, 1)
    y = s.Relu(s.Mul(s.conv("x", 6), sizes))
    y = s.Relu(s.Conv(y, s.normal(6, 1, 2, 2), group=6))
    y = s.Conv(y, s.normal(4, 6, 3, 3) / sizes)
    compiled = check_float_model(s.model(y), tolerance=0.03)
    assert {node.output.bits for node in compiled.graph.nodes[:-1]} == {8}


def test_dead_channels_go_and_quiet_ones_stay():
    s = Sketch(3, 4, 4)
    first, second = s.normal(5, 3, 1, 1), s.normal(2, 5, 3, 3)
    first[0] *= 1e-16  # never on
    first[1] *= 1e-16  # always on, and so seen at the padded border
    second[:, 2] *= 1e-16  # never read
    y = s.Relu(s.Conv("x", first, [-1e-9, 1.0, 0.0, -5.0, 0.0]))
    compiled = check_float_model(s.model(s.Conv(y, second, pads=[1] * 4)))
    assert compiled.graph.nodes[0].output.channels == 3


@pytest.mark.parametrize("after", ["GlobalAveragePool", "Mul", "Add"])
def test_a_channel_that_never_wakes_costs_the_others_nothing(after):
    s = Sketch(3, 6, 6)
    y, z = (s.Relu(s.Conv("x", s.normal(4, 3, 1, 1), [0.0, -30.0, 0.0, 0.0])) for _ in range(2))
    y = s.GlobalAveragePool(y) if after == "GlobalAveragePool" else getattr(s, after)(y, z)
    report = check_float_model(s.model(s.dense(y))).report
    assert min(row.signal_to_noise for row in report.rows) > 30


def test_a_small_signal_on_a_large_constant_gets_more_bits():
    s = Sketch(3, 12, 12)
    y = s.GlobalAveragePool(s.Relu(s.Conv("x", s.normal(8, 3, 1, 1), np.full(8, 20.0))))
    model = s.model(s.dense(y))
    inputs = inputs_for(model, 64)
    found = predict(compile_model(model, calibration=inputs), inputs)
    expected = read_model(model).run(inputs.transpose(0, 2, 3, 1))
    assert relative_error(*(x - expected.mean(axis=0) for x in (found, expected))) < 0.1


def cancelling(depth):
    """Its result is a small difference of large values."""
    s = Sketch(8)
    common = np.tile(s.normal(8, 1), 4) * depth
    large = s.MatMul(
        s.Relu(s.MatMul("x", np.eye(8))), np.hstack([common + s.normal(8, 4), common]), name="large"
    )
    return s.model(s.MatMul(s.Relu(large), np.vstack([np.eye(4), -np.eye(4)]), name="difference"))


def test_only_the_layers_that_need_it_get_wider():
    model = cancelling(8)
    compiled = check_float_model(model)
    assert compiled.graph.edges["large"].bits > 8 and compiled.report.agreement > 0.9


def test_low_agreement_names_the_worst_layers(cli, tmp_path):
    model = cancelling(1e5)
    calibration = inputs_for(model, 64)
    with pytest.raises(CheckError, match=r"under the 95.0% .* worst layers are difference"):
        compile_model(model, calibration=calibration)
    report = compile_model(model, calibration=calibration, min_agreement=0).report
    assert report.agreement < 0.95 and "difference" in report.table()

    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "c.npy", calibration)
    arguments = tmp_path / "m.onnx", "--calibration", tmp_path / "c.npy", "-o", tmp_path / "out"
    assert cli("generate", *arguments).status == 1 and not (tmp_path / "out").exists()


def test_bias_correction_leaves_no_mean_error():
    model = resnet()
    inputs = inputs_for(model, 64)
    compiled = compile_model(model, calibration=inputs, min_agreement=0)
    expected = read_model(model).run(inputs.transpose(0, 2, 3, 1))
    found = predict(compiled, inputs)
    assert np.abs((found - expected).mean(axis=0)).max() <= compiled.output.scale
    centred = [x - x.mean(axis=1, keepdims=True) for x in (found, expected)]
    decibels = -20 * np.log10(relative_error(*(x - centred[1].mean(axis=0) for x in centred)))
    assert compiled.report.margin_to_noise == pytest.approx(decibels, abs=0.1)


def test_rounding_uses_correlated_inputs_and_keeps_zeros():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(1, 4000, 6)) @ rng.normal(size=(6, 100))
    weights = rng.normal(size=(1, 8, 100)) * 20
    weights[..., ::7] = 0
    codes = round_weights(weights, inputs, 127)
    ours, nearest = (np.std(inputs @ (w - weights).mT) for w in (codes, np.rint(weights)))
    assert ours < nearest / 2 and not codes[..., ::7].any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--calibration"),
        ({"calibration": np.zeros((4, 8, 8, 3), np.uint8)}, "--mean.*--raw-pixels"),
        ({"calibration": np.full((4, 8, 8, 3), np.nan)}, "NaN"),
        ({"calibration": np.zeros((4, 9, 9, 3))}, "9, 9, 3"),
        ({"mean": [0, 0], "std": 1}, "2 values"),
        ({"mean": 0, "std": 0}, "positive"),
        ({"mean": 0, "std": 1, "raw_pixels": True}, "alone"),
        ({"min_agreement": 95}, "from 0 to 1"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        compile_model(resnet(), **options)
