"""What a kernel needs around it on a board with no processor: memory, a clock and a host link."""
