"""The float ResNets as onnxruntime quantizes them, against those files' own predictions."""

import numpy as np
import onnx
from onnx.version_converter import convert_version
from onnx_models import predict, run_onnxruntime
from public_models import MODELS
from random_graphs import quantize

from bench.measure import data, figure
from shiftloom.codegen.compile import compile_model

FORMS = {
    "QDQ": {"per_channel": True},
    "QOperator": {"activations": "QUInt8", "weights": "QUInt8"},
}

for name in "resnet8", "resnet20":
    public = MODELS[name]
    model = onnx.load(data(public.file))
    model = convert_version(model, max(13, model.opset_import[0].version))  # for per-channel scales
    calibration = public.own_inputs(model, np.load(data("cifar10/calibration.npz"))["images"][:64])
    inputs = public.own_inputs(model, public.test_set(data)[0])
    for form, options in FORMS.items():
        quantized = quantize(model, form, calibration=calibration, **options)
        found = predict(compile_model(quantized), inputs)
        expected = run_onnxruntime(quantized, inputs)
        agreement = 100 * np.mean(found.argmax(axis=1) == expected.argmax(axis=1))
        unit = f"% of {len(inputs):,}"
        figure(f"{name} as {form}, same prediction", agreement, unit, "measured", at_least=99)
