"""Startup time, and the latency of every public call relative to a reference operation."""
