"""Each public model's integer reference against onnxruntime, on its whole test set.

`python -m bench.cases.onnx_accuracy resnet20` takes only the models named.
"""

import sys

import numpy as np
from public_models import MODELS

from bench.measure import data, figure, stopwatch
from shiftloom.codegen.compile import compile_model

for name in sys.argv[1:] or [name for name, model in MODELS.items() if model.data_set]:
    model = MODELS[name]
    inputs, labels = model.test_set(data)
    compiled = compile_model(**model.arguments(data))
    with stopwatch() as seconds:
        codes = compiled.input.encode(compiled.input.model.arrange(inputs))
        found = compiled.output.decode(compiled.graph.run(codes))
    expected = model.own_outputs(data, inputs)
    ours, theirs = (100 * np.mean(x.argmax(axis=1) == labels) for x in (found, expected))
    agreement = 100 * np.mean(found.argmax(axis=1) == expected.argmax(axis=1))

    floor = None if model.is_quantized else 86.65 if name == "shiftresnet20" else theirs - 0.3
    figure(f"{name}, onnxruntime", theirs, f"% of {len(labels):,}", "measured")
    figure(f"{name}, integer reference", ours, "%", "measured", at_least=floor)
    figure(f"{name}, same prediction", agreement, "%", "measured", at_least=None if floor else 99)
    if name == "resnet8_w8a8":
        figure(f"{name}, logits that differ", np.sum(found != expected), "", "measured", at_most=0)
    if name == "shiftresnet20":
        figure(
            f"{name}, reference",
            len(labels) / seconds.cpu,
            "images/CPU-s",
            "measured",
            at_least=1000,
        )
