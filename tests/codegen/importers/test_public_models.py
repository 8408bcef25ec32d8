"""Other people's exports. The benchmark takes all to Verilog, and scores whole data sets."""

import numpy as np
import pytest
from public_models import MODELS

from shiftloom import generate, simulate
from shiftloom.codegen.compile import compile_model, read_model


@pytest.mark.parametrize("name", ["resnet8", "resnet20", "vww_mobilenet"])
def test_float_graph_equals_onnxruntime(data, name):
    model = MODELS[name]
    inputs = model.test_set(data)[0][:4]
    values = np.float32(inputs)
    if "mean" in model.options:
        values = np.float32((values / 255 - model.options["mean"]) / model.options["std"])
    found = read_model(data(model.file)).run(values)
    np.testing.assert_allclose(found, model.own_outputs(data, inputs), atol=1e-3)


@pytest.mark.parametrize("name", ["tfc_2w2a", "kws_dscnn", "resnet8_w8a8"])
def test_quantized_model_needs_no_calibration(data, name):
    model = MODELS[name]
    inputs = model.test_set(data)[0][:50]
    compiled = compile_model(**model.arguments(data))
    found = compiled.output.decode(compiled.graph.run(compiled.input.encode(inputs)))
    expected = model.own_outputs(data, inputs)
    np.testing.assert_array_equal(found.argmax(axis=1), expected.argmax(axis=1))
    if name == "resnet8_w8a8":
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("name", ["mnist8", "tfc_2w2a"])
def test_verilog_equals_the_reference_under_stalls(data, name, tmp_path):
    model = MODELS[name]
    generate(output=tmp_path / name, cycles_per_image=10_000, **model.arguments(data))
    result = simulate(tmp_path / name, inputs=model.test_set(data)[0][:8])
    assert result.images == 8
    assert result.cycles_per_image == pytest.approx(result.predicted_cycles_per_image, rel=0.05)
