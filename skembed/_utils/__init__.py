"""Shared utilities: JIT compilation, optional imports, seeding, resources and messages."""
