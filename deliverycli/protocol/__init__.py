"""The protocol: its schema, its loading and its checks."""
