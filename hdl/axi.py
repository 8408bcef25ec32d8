"""AXI4 and AXI4-Lite signatures, seen from the manager, with the specification's signal names."""

from amaranth.hdl import Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

ADDRESS_WIDTH = 64
BUS_WIDTHS = (32, 64, 128, 256, 512, 1024)
OKAY = 0b00
SLVERR = 0b10
INCR = 0b01


def axi4_lite(address_width: int) -> wiring.Signature:
    """AXI4-Lite with 32 data bits. A subordinate declares it as `In(axi4_lite(...))`."""
    return wiring.Signature(
        _channel("aw", Out, addr=address_width)
        | _channel("w", Out, data=32, strb=4)
        | _channel("b", In, resp=2)
        | _channel("ar", Out, addr=address_width)
        | _channel("r", In, data=32, resp=2)
    )


def axi4(bus_width: int) -> wiring.Signature:
    """AXI4 with 64-bit addresses and 1-bit IDs. A manager declares it as `Out(axi4(...))`."""
    if bus_width not in BUS_WIDTHS:
        raise ValueError(f"The bus width must be one of {BUS_WIDTHS}, not {bus_width}.")
    burst = {"id": 1, "addr": ADDRESS_WIDTH, "len": 8, "size": 3, "burst": 2, "cache": 4, "prot": 3}
    return wiring.Signature(
        _channel("aw", Out, **burst)
        | _channel("w", Out, data=bus_width, strb=bus_width // 8, last=1)
        | _channel("b", In, id=1, resp=2)
        | _channel("ar", Out, **burst)
        | _channel("r", In, id=1, data=bus_width, resp=2, last=1)
    )


def burst_layout(bus_width: int) -> data.StructLayout:
    """A burst: the number of its first bus word, and its words less one."""
    return data.StructLayout({"word": ADDRESS_WIDTH - exact_log2(bus_width // 8), "len": 8})


def beat_layout(width: int) -> data.StructLayout:
    """A piece of a transfer: the low `count` bytes of `data` are valid, and `last` ends it."""
    return data.StructLayout({"data": width, "count": range(width // 8 + 1), "last": 1})


def shift_bytes(value: Value, count: Value) -> Value:
    """`value` without its low `count` bytes. Long steps go first, so a short slice costs least."""
    for bit in reversed(range(len(count))):
        value = Mux(count[bit], value[8 << bit :], value)
    return value


def _channel(prefix: str, flow: wiring.Flow, **widths: int) -> dict[str, wiring.Member]:
    members = {prefix + name: flow(width) for name, width in widths.items()}
    return members | {prefix + "valid": flow(1), prefix + "ready": flow.flip()(1)}
