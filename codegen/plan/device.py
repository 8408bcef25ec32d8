"""FPGA devices, each described by a TOML file."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path

from ...host.errors import InputError
from ..circuit.parts import FAMILIES, Resources

_BUILT_IN = Path(__file__).parent / "devices"
# A design that takes more of the LUTs than this seldom routes.
LUT_SHARE = 0.9


@dataclass(frozen=True)
class Device:
    name: str
    family: str
    lut: int
    ff: int
    dsp: int
    bram: int
    # The share of the LUTs that the search for the fastest design may plan for.
    fill: float = 0.9
    # For place and route, which only the ECP5 has.
    size: str = "85k"
    package: str = "CABGA381"
    speed: int = 6

    @property
    def limits(self) -> Resources:
        """The most that a design may take."""
        return Resources(self.lut * LUT_SHARE, self.ff, self.dsp, self.bram)

    def shortages(self, used: Resources) -> list[str]:
        """A phrase for each resource of which `used` takes too much."""
        return [
            f"{amount:,.0f} {name} of {limit:,.0f}"
            for name, amount, limit in zip(RESOURCE_NAMES, used, self.limits, strict=True)
            if amount > limit
        ]


RESOURCE_NAMES = ("LUTs", "flip-flops", "multipliers", "block RAMs")


def load_device(device: "str | os.PathLike[str] | Device") -> Device:
    """A built-in device by its name, or one from a TOML file."""
    if isinstance(device, Device):
        return device
    built_in = {path.stem: path for path in sorted(_BUILT_IN.glob("*.toml"))}
    path = built_in.get(str(device), Path(device))
    if not path.is_file():
        raise InputError(
            f"There is no device {str(device)!r}. Name {', '.join(built_in)} or a TOML file."
        )
    remedy = f"A device needs family ({', '.join(FAMILIES)}) and the counts lut, ff, dsp and bram."
    try:
        fields = tomllib.loads(path.read_text("utf-8-sig"))
        loaded = Device(fields.pop("name", path.stem), **fields)
    except (ValueError, TypeError) as error:
        raise InputError(f"{path}: {error}. {remedy}") from error
    for field, kind in Device.__annotations__.items():
        value = getattr(loaded, field)
        if type(value) is not kind or (kind is not str and not value >= 0):
            raise InputError(f"{path}: {field} can't be {value!r}. {remedy}")
    if loaded.family not in FAMILIES:
        raise InputError(f"{path}: the family {loaded.family!r} is unknown. {remedy}")
    return loaded
