"""The tables of `benchmarks.traps`. Whoever works on the checks should leave `held_out.py` unread."""
