"""The planner's estimates on small designs. The `kv260_` and `ecp5_` cases check large ones."""

from bench.designs import measure

measure("mnist8", "ecp5-85f", 50_176)
measure("tfc_2w2a", "pynq-z2", 784)
measure("kws_dscnn", "kv260", 32_000)
measure("resnet8", "pynq-z2", 131_072)
