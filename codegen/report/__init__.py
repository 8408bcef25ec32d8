"""One self-contained HTML page about a classifier bundle and, if there was one, a run."""

from .page import write_report

__all__ = ["write_report"]
