"""The planner: folds each layer to a rate or a device, and sizes every buffer."""

from .device import Device, load_device
from .plan import Plan, plan

__all__ = ["Device", "Plan", "load_device", "plan"]
