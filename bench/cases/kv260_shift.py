"""The shift classifier on the KV260: the fastest design."""

from bench.designs import measure

measure("shift", "kv260", at_most=1075)
