"""What the default operator bundle takes of an UltraScale+ part."""

from bench.measure import figure, scratch
from shiftloom import generate_operators
from shiftloom.codegen.synth import synth


def main() -> None:
    with scratch() as folder:
        generate_operators("fill,gather,copy", folder / "ops")
        xilinx = synth(folder / "ops", "kv260")
        print(xilinx.summary())
        figure("fill, gather and copy", xilinx.total.lut, "LUTs", "synthesized", at_most=20_000)


if __name__ == "__main__":
    main()
