"""One image of the shift classifier on both simulators: the same logits and the same cycles."""

from bench import shift
from bench.measure import figure, scratch
from shiftloom import run


def main() -> None:
    files = shift.batch("inputs"), shift.batch("targets")
    with scratch() as folder:
        bundle = shift.bundle(folder, 4096)
        verilator, icarus = (
            run(bundle, *files, limit=1, backend=b) for b in ("verilator", "icarus")
        )
    assert verilator.cycles and icarus.cycles
    unequal = int((verilator.logits != icarus.logits).sum())
    figure("logits that differ", unequal, "", "simulated", at_most=0)
    cycles = verilator.cycles
    figure(
        "Icarus, start to done",
        icarus.cycles,
        "cycles",
        "simulated",
        at_least=cycles,
        at_most=cycles,
    )
    figure("Icarus", icarus.cycles / icarus.wall_seconds, "cycles/s", "measured")


if __name__ == "__main__":
    main()
