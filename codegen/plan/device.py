"""FPGA devices, each described by a TOML file."""

import os
import tomllib
from dataclasses import MISSING, dataclass, fields
from pathlib import Path

from ...host.errors import InputError
from ...host.schema import decode
from ..circuit.parts import FAMILIES, Resources

_BUILT_IN = Path(__file__).parent / "devices"
# A design that takes more of the LUTs than this seldom routes.
LUT_SHARE = 0.9
_RESOURCE_NAMES = ("LUTs", "flip-flops", "multipliers", "block RAMs")


@dataclass(frozen=True)
class Device:
    name: str
    family: str
    lut: int
    ff: int
    dsp: int
    bram: int
    # The share of the LUTs that the search for the fastest design may plan for.
    fill: float = LUT_SHARE
    # For place and route, which only the ECP5 has.
    size: str = "85k"
    package: str = "CABGA381"
    speed: int = 6

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise InputError(f"the family {self.family!r} is unknown")
        for name in ("lut", "ff", "dsp", "bram", "fill"):
            if not getattr(self, name) >= 0:
                raise InputError(f"{name} can't be {getattr(self, name)!r}")

    @property
    def limits(self) -> Resources:
        """The most that a design may take."""
        return Resources(self.lut * LUT_SHARE, self.ff, self.dsp, self.bram)

    def shortages(self, used: Resources) -> list[str]:
        """A phrase for each resource of which `used` takes too much."""
        return [
            f"{amount:,.0f} {name} of {limit:,.0f}"
            for name, amount, limit in zip(_RESOURCE_NAMES, used, self.limits, strict=True)
            if amount > limit
        ]


def load_device(device: str | os.PathLike[str] | Device) -> Device:
    """A built-in device by its name, or one from a TOML file."""
    if isinstance(device, Device):
        return device
    built_in = {path.stem: path for path in sorted(_BUILT_IN.glob("*.toml"))}
    path = built_in.get(str(device), Path(device))
    if not path.is_file():
        raise InputError(
            f"There is no device {str(device)!r}. Name {', '.join(built_in)} or a TOML file."
        )
    optional = {each.name: each.default for each in fields(Device) if each.default is not MISSING}
    try:
        stated = tomllib.loads(path.read_text("utf-8-sig"))
        return decode(Device, {"name": path.stem} | optional | stated, "device")
    except ValueError as error:
        raise InputError(
            f"{path}: {error}. A device needs family ({', '.join(FAMILIES)}) and the counts lut, "
            "ff, dsp and bram."
        ) from error
