"""Readers of trained models. Each gives a float `Network`."""
