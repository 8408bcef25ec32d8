"""200 random ONNX graphs: onnxruntime against the reference, and that against the hardware.

Each graph runs twice under stalls: its bare pipeline in Amaranth's simulator, and its whole
kernel's Verilog on Icarus. `python -m bench.cases.onnx_random 200 400` takes other seeds.
"""

import sys
import traceback

from onnx_models import check_hardware, check_verilog
from random_graphs import check_random_graph

from bench.measure import figure, scratch

seeds = range(*map(int, sys.argv[1:] or [200]))
failed = []
for seed in seeds:
    try:
        model, compiled = check_random_graph(seed)
        pixel_cycles = (0.4, 0.8, 1, 2, 6)[seed % 5]
        check_hardware(model, compiled, pixel_cycles, seed)
        with scratch() as folder:
            check_verilog(compiled, folder / "bundle", pixel_cycles, seed)
    except Exception:
        print(f"Seed {seed}: {traceback.format_exc(limit=-2)}", flush=True)
        failed.append(seed)
figure("Random graphs", len(seeds), "", "simulated")
figure("With a mismatch, a hang or a refusal", len(failed), "", "simulated", at_most=0)
sys.exit(bool(failed))
