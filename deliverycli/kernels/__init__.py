"""Compiling kernels with numba, and what the first run after an install does about it."""
