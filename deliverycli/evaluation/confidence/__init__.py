"""How sure a score is: confidence intervals, and the power of the test."""
