"""Benchmarks of skembed against other methods. Run one with ``python -m benchmarks.NAME``."""
