"""Draw docs/throughput.svg from the table of designs in docs/benchmarks.md."""

from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[2] / "docs"
MEGA_MACS = {"ResNet-8": 12.5, "ResNet-20": 40.8, "Shift": 5.95}
COLOURS = {"ResNet-8": "tab:blue", "ResNet-20": "tab:orange", "Shift": "tab:green"}


def designs() -> list[list[str]]:
    """The cells of each row that starts with a model's name and has a device."""
    section = (DOCS / "benchmarks.md").read_text("utf-8").partition("\n## Devices")[2]
    lines = section.partition("\n#")[0].splitlines()
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    return [row for row in rows if row[0] in MEGA_MACS and row[1] == "KV260"]


def main() -> None:
    rcParams.update({"svg.hashsalt": "shiftloom", "svg.fonttype": "none"})
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for model, _, design, cycles_cell, lut_cell, _, dsp_cell, *_ in designs():
        cycles, luts, dsps = (float(c.replace(",", "")) for c in (cycles_cell, lut_cell, dsp_cell))
        rate, is_peer = MEGA_MACS[model] * 1e6 / cycles, design == "NN2FPGA"
        label = f"{model}, {'NN2FPGA (quoted)' if is_peer else 'Shiftloom'}"
        for panel, amount in zip(panels, (luts / 1000, dsps), strict=True):
            style = "x" if is_peer else "o"
            panel.plot(amount, rate, style, color=COLOURS[model], label=label, markersize=8)
    for panel, name, limit in zip(panels, ("thousand LUTs", "DSPs"), (105.4, 1248), strict=True):
        panel.axvline(limit, color="grey", linestyle=":", label="the most that fits")
        panel.set(xlabel=name, xlim=(0, 1.08 * limit))
        panel.grid(alpha=0.3)
    panels[0].set(ylabel="the model's MACs a cycle", ylim=0)
    handles, labels = panels[0].get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    panels[0].legend(list(legend.values()), list(legend), fontsize="small")
    figure.savefig(DOCS / "throughput.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
