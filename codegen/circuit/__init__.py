"""What layers build their hardware from: chains of stages, and what those cost."""
