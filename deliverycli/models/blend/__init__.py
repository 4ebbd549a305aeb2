"""Weighted sums of other models, `auto` among them."""
