"""The shift classifier on the original's 32 images: scores, rates, latency and multipliers."""

import re
import subprocess
from pathlib import Path

import numpy as np
from scipy.special import log_softmax

from bench import shift
from bench.measure import figure, scratch
from shiftloom import run
from shiftloom.codegen.tools import require_tool
from shiftloom.host.manifest import load_manifest


def multipliers(bundle: Path) -> int:
    """Every `*` of the kernel's netlist before any optimization, requantization included."""
    yosys, kernel = require_tool("yosys"), load_manifest(bundle).kernel()
    script = f"read_verilog {' '.join(kernel.sources)}; hierarchy -top {kernel.name}; stat"
    log = subprocess.check_output([yosys.path, "-p", script], cwd=bundle, text=True)
    return int(re.findall(r"(\d+) +\$mul\b", log)[-1])  # the last table is the whole design's


def main() -> None:
    inputs, targets, outputs = map(shift.batch, ("inputs", "targets", "outputs"))
    with scratch() as folder:
        bundles = {rate: shift.bundle(folder, rate) for rate in (16_384, 4096, 1024)}
        reference = run(bundles[1024], inputs, backend="model")
        for rate, bundle in bundles.items():
            result = run(bundle, inputs, targets, reference=outputs)
            assert result.cycles_per_image and result.comparison and result.accuracy and result.loss
            least, most = 0.95 * rate, int(1.05 * rate)
            counted = result.cycles_per_image
            figure(
                f"{rate}: an image", counted, "cycles", "simulated", at_least=least, at_most=most
            )
            unequal = int((result.logits != reference.logits).sum())
            figure(f"{rate}: logits unlike the reference's", unequal, "", "simulated", at_most=0)
            figure(f"{rate}: accuracy", 100 * result.accuracy, "%", "simulated", at_least=90.625)
            equal = result.comparison.equal_predictions
            figure(f"{rate}: predictions like the original's", equal, "", "simulated", at_least=32)
            exact = -log_softmax(result.outputs.astype(float), axis=1)[range(32), result.targets]
            error = abs(result.loss - exact.mean())
            figure(f"{rate}: loss against float64", error, "nats", "simulated", at_most=0.01)

        alone = run(bundles[1024], inputs, targets, limit=1).cycles
        assert alone
        figure("1024: one image, start to done", alone, "cycles", "simulated", at_most=3000)
        figure("1024: multipliers", multipliers(bundles[1024]), "", "synthesized", at_most=6500)

        exported = run(shift.bundle(folder, 16_384, "shiftnet/shiftresnet20.onnx"), inputs)
        equal = int(np.sum(exported.predictions == reference.predictions))
        figure("ONNX file: predictions like the folder's", equal, "", "simulated", at_least=32)


if __name__ == "__main__":
    main()
