"""AXI4 and AXI4-Lite signatures, seen from the manager, with the specification's signal names."""

from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

ADDRESS_WIDTH = 64
BUS_WIDTHS = (32, 64, 128, 256, 512, 1024)
PAGE_BYTES = 4096  # No burst may cross a multiple of this.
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


def _channel(prefix: str, flow: wiring.Flow, **widths: int) -> dict[str, wiring.Member]:
    members = {prefix + name: flow(width) for name, width in widths.items()}
    return members | {prefix + "valid": flow(1), prefix + "ready": flow.flip()(1)}
