"""Amaranth components: streams, buses, layers and tensor datapaths."""
