"""All that exists only to read what release 0.1.0 stored."""
