"""Where and how fits run: compiling, threads and clusters."""
