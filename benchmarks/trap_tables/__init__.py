"""The tables of `benchmarks.traps`."""
