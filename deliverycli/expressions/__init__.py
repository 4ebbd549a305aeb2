"""The expression language of formulas, conditions and requirements."""
