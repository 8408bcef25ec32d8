import numpy as np
import pytest
from onnx_models import Sketch, check_float_model, check_hardware

from shiftloom.codegen.graph import Graph


@pytest.mark.parametrize("op_type", ["Max", "Min"])
def test_extremum_of_activations_and_constants(op_type, tmp_path):
    s = Sketch(2, 4, 4)
    operands = s.conv("x", 3), s.Mul(s.conv("x", 1), 3.0), s.normal(3, 1, 1), 0.25
    model = s.model(s.dense(getattr(s, op_type)(*operands)))
    compiled = check_float_model(model)
    check_hardware(model, compiled)

    compiled.graph.save(tmp_path / "model.npz")
    codes = np.arange(32).reshape(1, 4, 4, 2)
    assert (Graph.load(tmp_path / "model.npz").run(codes) == compiled.graph.run(codes)).all()
