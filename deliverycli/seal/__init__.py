"""The only owner of the test rows' values, and the keys by which they are known."""
