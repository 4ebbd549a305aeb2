"""Prediction intervals, by normalised split conformal prediction.

1. `scale.py` learns each row's typical error from held-out residuals, as a product: a curve in the
   prediction, a multiplier for each of a few inputs, and a power of the row's distance from the centre.
2. `conformal.calibrate` divides each residual by a scale that was learned without its unit (cross-fitting).
3. It centres the interval between the two tails of these scores, so that it leans toward skewed errors.
4. The half width is the conformal quantile of the scores' distances from that centre. Rows that err together
   count as fewer.
5. A level or band whose coverage still falls short, beyond chance, is widened.
6. `conformal.bounds` multiplies the half width by a new row's scale. The low end is the floor wherever
   observations often lie on it, and a new level gets the growth of the error that the audit measured.

Under a time split the scale also grows with the time since the fit. `models/held_out.py` takes that growth
out of the residuals before step 1, and weighs later windows more. After a refit without a time, it shrinks
them by part of what the added rows should gain.
"""
