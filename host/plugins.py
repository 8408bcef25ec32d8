"""Backends, operators and cores by name: those of installed packages, and then our own."""

from collections.abc import Mapping
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from .errors import InputError


def load_plugin(kind: str, name: str, built_in: Mapping[str, str]) -> Any:
    """The entry point `name` of the group `shiftloom.<kind>s`, or else a `module:attribute`."""
    installed = entry_points(group=f"shiftloom.{kind}s")
    if name in installed.names:
        return installed[name].load()
    if name in built_in:
        return resolve_name(built_in[name])
    known = ", ".join(sorted(installed.names | built_in.keys()))
    raise InputError(f"There is no {kind} named {name!r}. Choose one of: {known}.")
