"""ResNet-20 on the KV260: the fastest design, and one at NN2FPGA's rate."""

from bench.designs import measure

measure("resnet20", "kv260", at_most=16_445)
measure("resnet20", "kv260", 32_768, at_most=32_890).efficiency(1.95, 19.1)
