"""Seeded sweeps under faults, with real processes and sockets. See docs/internals/faults.md."""
