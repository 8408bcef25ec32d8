"""From a model to a bundle: import, quantize, plan, assemble and synthesize."""
