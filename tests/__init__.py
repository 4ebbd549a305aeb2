"""A regular package, so that no library's stray `tests` can hide it from the benchmarks."""
