"""Backends for boards. Each module has `open(bundle, **options)` and is named as users name it."""
