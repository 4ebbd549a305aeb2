"""What `monitor` measures on new rows."""
