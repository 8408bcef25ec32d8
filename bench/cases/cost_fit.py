"""Fit each family's LUT prices to the synthesized layers of the demo model.

The prices that this prints are those in codegen/circuit/parts.py. The device is given few
multipliers, so that the design has every kind of arithmetic.
"""

import sys
from dataclasses import replace
from importlib.resources import files

import numpy as np
from scipy.optimize import nnls

from bench.measure import scratch
from shiftloom import generate, synth
from shiftloom.codegen.circuit.parts import Parts
from shiftloom.codegen.plan import load_device

DEMO = files("shiftloom.sim.demo")
DESIGNS = {"kv260": (3136, 250), "pynq-z2": (12_544, 48), "ecp5-85f": (12_544, 48)}
PRICED = Parts._fields[: Parts._fields.index("ff")]
# What the parts should take by their structure. It settles prices that the data leave open.
PRIOR = Parts(adder=1, graph=1, mux=0.4, rom=1, ram=1, control=1)[: len(PRICED)]
PRIOR_WEIGHT = 15


def fit(name: str) -> None:
    cycles, multipliers = DESIGNS[name]
    device = replace(load_device(name), dsp=multipliers)
    with scratch() as folder:
        made = generate(
            str(DEMO / "model.onnx"),
            folder / "demo",
            calibration=str(DEMO / "calibration.npz"),
            mean=0.286,
            std=0.353,
            cycles_per_image=cycles,
            device=device,
        )
        used = synth(made.path, device, place_and_route=False).parts
    layers = [row.name for row in made.plan.rows]
    parts = np.array([made.plan.design.layer_parts[layer][: len(PRICED)] for layer in layers])
    luts = np.array([used[layer].lut for layer in layers])
    weights, prior = luts**-0.5, np.eye(len(PRICED)) * PRIOR_WEIGHT
    rows = np.vstack([parts * weights[:, None], prior])
    prices, _ = nnls(rows, np.concatenate([luts * weights, prior @ PRIOR]))
    fitted = ", ".join(f"{part}={price:.2f}" for part, price in zip(PRICED, prices, strict=True))
    error = np.abs(parts @ prices / luts - 1).mean()
    print(f"{device.family}: {fitted}; a layer is off by {error:.0%} on average")
    print(f"  shell: {list(used.values())[-1]} (synthesized)")


def main() -> None:
    for name in sys.argv[1:] or DESIGNS:
        fit(name)


if __name__ == "__main__":
    main()
