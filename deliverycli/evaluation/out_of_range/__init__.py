"""Rows unlike any that a model was fitted on."""
