"""What a buffer of some capacity is built from."""

from ...hdl.engine import fits_registers
from ..circuit.parts import Family, Parts, counter
from ..circuit.stage import Buffer, Elastic


def buffer_choices(stage: Elastic, capacity: int, family: Family) -> list[Buffer]:
    width = stage.output.width
    credit = counter(capacity) if stage.cadence else Parts()
    if stage.cadence and fits_registers(stage.cadence, capacity):
        return [Buffer(capacity, "logic", Parts(ff=width, control=2) * capacity + credit)]
    # Pointers that wrap by themselves are cheapest, and spare places absorb the bus's jitter.
    grain = min(max(4, 1 << (capacity - 1).bit_length()), 512)
    depth = -(-capacity // grain) * grain
    choices = [Buffer(depth, "distributed", family.fifo(width, depth, "distributed") + credit)]
    if depth > family.lut_rams[0][0]:
        choices.append(Buffer(depth, "block", family.fifo(width, depth, "block") + credit))
    if not stage.cadence and capacity <= 2:
        choices.append(Buffer(2, "logic", Parts(ff=2 * width, control=width + 3)))
    return choices


def likely_capacity(stage: Elastic, cycles: int) -> int:
    """What an engine's outlet needs if its reader keeps up: the results that are under way."""
    burst = stage.cadence.ring if stage.cadence and stage.cadence.rounds > 1 else 1
    return burst * -(-(stage.latency + 1) * stage.output.beats // (cycles * burst))
