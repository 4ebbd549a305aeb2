"""Measurements of rows that the audit and the draft share."""
