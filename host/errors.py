"""The errors that users see. Each message names the cause and the remedy."""


class ShiftloomError(Exception):
    """Base of every error that is not a bug in Shiftloom."""


class InputError(ShiftloomError, ValueError):
    """A file, model or argument can't be used as given. The command line exits with 2."""


class CheckError(ShiftloomError):
    """A result missed what was asked of it. The command line exits with 1."""


class DeviceError(ShiftloomError, RuntimeError):
    """The kernel, its bus or its backend failed. The command line exits with 1."""
