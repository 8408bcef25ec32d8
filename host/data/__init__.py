"""Readers for everyday data files. They never unpickle, resize or guess an order."""

from .dataset import Dataset, Source, load_dataset, load_scores
from .numbers import read_numbers

__all__ = ["Dataset", "Source", "load_dataset", "load_scores", "read_numbers"]
