"""Synthesis with Yosys, and place and route with nextpnr."""

from .flow import Synthesis, synth

__all__ = ["Synthesis", "synth"]
