"""The user's own models and code."""
