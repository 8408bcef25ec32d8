"""The generated drivers of a bundle."""

from pathlib import Path

from ..host.manifest import Manifest
from .render import render

_TEMPLATES = Path(__file__).with_name("templates")


def driver_files(manifest: Manifest) -> dict[str, str]:
    """Paths within the bundle, and their texts."""
    return {"driver/__init__.py": render(_TEMPLATES / "driver.py.j2", manifest=manifest)}
