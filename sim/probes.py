"""Compares the beats that a probe recorded with the reference's codes for its layer."""

from pathlib import Path

import numpy as np

from ..host.manifest import Probe

_UNKNOWN_AS_ZERO = bytes.maketrans(b"xXzZ", b"0000")  # surplus lanes may be X on Icarus


def first_mismatch(probe: Probe, record: Path, expected: np.ndarray) -> str | None:
    """Where the record first departs from `expected`, `[images, height, width, channels]`.

    The last image may end early: a kernel can finish before pixels that nothing needs have moved.
    """
    found = _pixels(probe, record, channels=expected.shape[-1]).ravel()
    if not expected.size - expected[0].size < found.size <= expected.size:
        return f"Layer {probe.layer!r} gave {found.size} values, not {expected.size}."
    wrong = np.flatnonzero(found != expected.ravel()[: found.size])
    if not wrong.size:
        return None
    image, row, column, channel = np.unravel_index(wrong[0], expected.shape)
    return (
        f"The first mismatch is in layer {probe.layer!r}, image {image}, pixel ({row}, {column}), "
        f"channel {channel}: the Verilog gave {found[wrong[0]]}, and the reference "
        f"{expected.flat[wrong[0]]}."
    )


def _pixels(probe: Probe, record: Path, channels: int) -> np.ndarray:
    """The record's whole pixels, as `[pixels, channels]`."""
    width = probe.pixels * probe.lanes * probe.bits
    size = -(-width // 8)
    lines = record.read_bytes().translate(_UNKNOWN_AS_ZERO).split(b"\n")[:-1]
    packed = bytes.fromhex(b"".join(line.zfill(2 * size) for line in lines).decode())
    beats = np.frombuffer(packed, np.uint8).reshape(-1, size)[:, ::-1]
    bits = np.unpackbits(beats, axis=1, count=width, bitorder="little").reshape(-1, probe.bits)
    weights = 1 << np.arange(probe.bits)
    weights[-1] *= -1 if probe.signed else 1
    groups = -(-channels // probe.lanes)
    codes = (bits @ weights).reshape(-1, probe.pixels, probe.lanes)
    codes = codes[: len(codes) // groups * groups].reshape(-1, groups, probe.pixels, probe.lanes)
    return codes.swapaxes(1, 2).reshape(-1, groups * probe.lanes)[:, :channels]
