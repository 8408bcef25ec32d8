"""ResNet-8 on the KV260: the fastest design, and one at NN2FPGA's rate."""

from bench.designs import measure

measure("resnet8_w8a8", "kv260", at_most=4145)
measure("resnet8_w8a8", "kv260", 8192, at_most=8291).efficiency(1.97, 27.4)
