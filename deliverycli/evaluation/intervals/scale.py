"""The scale of a prediction interval: each row's typical error.

Its logarithm is a generalised additive model of the prediction, the inputs and their distance from the
centre, fitted by backfitting as if errors were exponential. Each term has a value for each of a few cells,
and a prior that keeps them near each other, so that a hundred rows give a gentle shape and ten thousand a
detailed one. A cell that stands out from that shape is then released from it. Growth with time is fitted
apart, and comes first in this file.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.rows import AnyFrame, Values, band_of, levels_of, numbers_of
from deliverycli.evaluation.records import Distance, Factor, Growth, Intervals

_GROWTH_GRID = np.array(
    [0, 0.1, 0.25, 0.5, 1, 2, 4]
)  # of the squared error, over the longest lead that was seen

FARTHEST = 100.0  # in any one column's spreads, so that an outlier still gets a finite width

_MOST_COLUMNS = 8  # with a factor, and in the distance; each adds to the time of every prediction
_PREDICTION_EDGES = np.array([0.04, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.96])
_INPUT_EDGES = np.arange(1, 20) / 20
_SIZE_BANDS = 32  # of equal ratio, so that the first few steps of a forecast have one each
_DISTANCE_EDGES = np.arange(1, 32) / 32  # fine, since only one slope is fitted to them
_MOST_LEVELS = 600  # as many as can have 50 held-out rows each; the rarer ones share a cell
_FEWEST_IN_TAIL = 50  # rows, in the last band of the predictions or the distances
_FEWEST_IN_LEVEL = 10  # rows, for a cell of its own

# Prior standard deviations, in the logarithm of the error.
_TREND = 0.3  # for one standard deviation of the prediction, or of the distance
_BENDS = 0.6  # from the lowest prediction to the highest, beyond that trend
_INPUTS = 0.35  # of all the factors together
_POWER = 0.5  # of the power to which the error grows with a size
_STANDING_OUT = 0.7  # of a cell that is unlike the others

# The prior odds that a cell stands out. Too narrow an interval misleads, and too wide a one only wastes.
_ODDS_IF_NOISY = 0.1
_ODDS_IF_QUIET = 0.01
_MARGIN = 1.0  # standard errors added to a noisy cell, so that 50 rows seldom leave it under 85%

_USUAL_DISTANCE = 3.0  # the mean squared distance; rows within 1 of the centre are about equally usual
_PRIOR_ROWS = 30  # by which a cell is padded when columns are ranked, so that a few rows decide nothing
_LEAST_ERROR = 1e-6  # of the mean one; series may differ in size by nearly as much
_LARGEST_RATIO = 8  # to the typical error; beyond it, one outlier would decide a cell
_MOST_SWEEPS = 20  # of backfitting
_SETTLED = 0.02  # the step, in the logarithm, below which a sweep is the last


def growth_at(growth: Growth, frame: AnyFrame) -> Floats:
    """Each row's multiplier for the time since the fit. Its square grows linearly, as in a random walk."""
    name = growth.column
    times = numbers_of(frame[name]) if name and name in frame else np.full(len(frame), np.nan)
    lead = np.where(np.isnan(times), growth.usual_lead, np.maximum(times - growth.origin, 0))
    return np.sqrt(1 + growth.rate * lead)


def leads(times: Floats, windows: Ints) -> Floats:
    """The time since the start of each row's window, where its fit ended."""
    starts = np.full(windows.max() + 1, np.inf)
    np.fmin.at(starts, windows, times)
    return np.nan_to_num(times - starts[windows])


def learn_rate(errors: Floats, lead: Floats, windows: Ints) -> float:
    """The maximum-likelihood `Growth.rate` on a grid, for exponential errors with a scale for each window."""
    if not lead.any():
        return 0.0

    def misfit(rate: float) -> float:
        scale = np.sqrt(1 + rate * lead)
        totals = np.bincount(windows, errors / scale)[windows]
        return np.sum(np.log(totals * scale, out=np.zeros(len(scale)), where=totals > 0))

    return float(min(_GROWTH_GRID / lead.max(), key=misfit))


def input_multipliers(factors: tuple[Factor, ...], frame: AnyFrame) -> Floats:
    """The product, for each row, of the multipliers of its inputs' cells."""
    result = np.ones(len(frame))
    for factor in factors:
        result *= np.array(factor.values)[cells_of(factor, frame[factor.column])]
    return result


def new_level_factor(
    intervals: Intervals, name: str, fitted: "pd.Series[Any]", growth: float
) -> Factor | None:
    """The factor that gives a value which no `fitted` row had `growth` times the usual width.

    Returns None if it has that width already, or if most values are new and so were calibrated on.
    """
    counts = fitted.value_counts()
    if fitted.dtype.kind == "M" or 2 * np.count_nonzero(counts == 1) > counts.sum():
        return None
    as_rare = [one.values[-2] for one in intervals.factors if one.column == name and one.levels is not None]
    if (rest := growth / min(as_rare, default=1)) <= 1:
        return None
    levels = sorted(_spelled_levels(pd.Categorical(counts.index[counts > 0].tolist())))
    return Factor(column=name, levels=tuple(levels), values=(*[1.0] * len(levels), rest, 1.0))


def cells_of(factor: Factor, values: "pd.Series[Any] | Values") -> Ints:
    """Each value's place in `factor.values`."""
    if factor.levels is None:
        numbers = numbers_of(values)
        return np.where(np.isnan(numbers), len(factor.edges) + 1, band_of(factor.edges, numbers))
    text, places = levels_of(values), factor.places
    found = [places.get(level, len(places)) for level in _spelled_levels(text)]
    return np.array([*found, len(places) + 1])[text.codes]


def _spelled_levels(values: pd.Categorical) -> list[str]:
    """The levels as a factor lists them. They may be numbers that serve as codes, among which -0.0 is 0."""
    return [level if isinstance(level, str) else str(level + 0) for level in values.categories.tolist()]


def distance_base(distance: Distance, frame: AnyFrame) -> Floats:
    """1 plus each row's squared standardised distance from the centre, where a missing value lies."""
    steps = np.array([numbers_of(frame[column]) for column in distance.columns])
    with np.errstate(over="ignore"):
        steps -= np.array(distance.centres)[:, None]
        steps /= np.array(distance.spreads)[:, None]
        steps *= steps
    steps[np.isnan(steps)] = 0
    # Column by column, since numpy would sum a single row in another order than many.
    return 1 + reduce(np.add, np.minimum(steps, FARTHEST**2, out=steps))


class _Term(NamedTuple):
    cells: Ints  # of each row
    basis: Floats  # (cells, coefficients), each of which has a standard normal prior


class Scale(NamedTuple):
    """A fitted model of the typical error."""

    at: Floats  # some predictions
    typical: Floats  # the error at each, before the inputs' multipliers and the distance
    factors: tuple[Factor, ...]
    distance: Distance | None
    of_rows: Floats  # the whole scale of each row, whether or not it was learned from


@dataclass(frozen=True)
class BinnedRows:
    """The calibration rows, binned without sight of their errors so that every fold can share the bins."""

    predicted: Floats
    at: Floats  # the middle prediction of each of its cells
    of_prediction: _Term
    of_sizes: list[tuple[Factor, _Term]]
    of_inputs: list[tuple[Factor, _Term]]
    distance: Distance | None
    distance_base: Floats

    @classmethod
    def of(cls, predicted: Floats, inputs: pd.DataFrame, sizes: Collection[str]) -> Self:
        """Bins the prediction and each input but dates, since new rows lie beyond every band of those.

        The error is expected to grow as some power of each of the inputs that are `sizes`.
        """
        cells, at = _bands(predicted, _PREDICTION_EDGES)
        trend = _standardised(np.log(at) if at[0] > 0 else np.arange(len(at), dtype=np.float64), cells)
        of_prediction = _Term(cells, np.column_stack([_TREND * trend, _BENDS * _random_walk_basis(len(at))]))
        of_sizes = [_size_term(name, numbers_of(inputs[name])) for name in sizes]
        others = (name for name in inputs.columns if name not in sizes and inputs[name].dtype.kind != "M")
        of_inputs = [_input_term(name, inputs[name]) for name in others]
        distance = _learn_distance(predicted, inputs, of_inputs)
        far = distance_base(distance, inputs) if distance else np.ones(len(predicted))
        return cls(predicted, at, of_prediction, of_sizes, of_inputs, distance, far)

    def learn(self, errors: Floats, units: Ints, used: Bools) -> Scale:
        """Fits the scale to the `used` rows' absolute errors, of which some must be above 0."""
        own = np.maximum(errors, _LEAST_ERROR * errors.mean())[used]
        known = [self.of_prediction, *(term for _, term in self.of_sizes)]
        excess = _relative_excess(_backfit(known, own, used, 1.0)[1])
        # Rows that err together say less, so the priors count for more.
        design_effect = design_effects(excess, units[used], np.zeros(len(excess), np.int64), 1)[0]
        chosen = sorted(self.of_inputs, key=lambda cut: -_chi_square_excess(cut[1].cells[used], excess))
        chosen = chosen[:_MOST_COLUMNS]
        share = _INPUTS / ((len(chosen) * len(self.of_inputs)) ** 0.25 or 1)
        cells, middles = _bands(np.log(self.distance_base), _DISTANCE_EDGES)
        of_distance = _Term(cells, _TREND * _standardised(middles, cells)[:, None])
        terms = [*known, *(_Term(term.cells, share * term.basis) for _, term in chosen)]
        (by_distance, typical, *values), ratios, leverages = _backfit(
            [of_distance, *terms], own, used, design_effect
        )
        # Of many columns, those that were chosen are the likeliest to stand out by chance.
        searched = max(1.0, len(self.of_inputs) / _MOST_COLUMNS)
        for term, value, leverage in zip(terms, [typical, *values], leverages[1:], strict=True):
            step = _release(term.cells[used], units[used], ratios, leverage, searched)
            value += step
            ratios /= np.exp(step)[term.cells[used]]

        # An unusual row never gets a narrower interval for it.
        power = max(0.0, (by_distance[-1] - by_distance[0]) / (np.ptp(middles) or 1))
        of_rows = width_at(self.at, np.exp(typical), self.predicted) * self.distance_base**power
        factors = []
        for (blank, term), logarithms in zip([*self.of_sizes, *chosen], values, strict=True):
            of_rows *= np.exp(logarithms)[term.cells]
            factors.append(blank.model_copy(update={"values": tuple(np.exp(logarithms).tolist())}))
        distance = self.distance.model_copy(update={"power": power}) if self.distance and power else None
        size = np.mean(own / of_rows[used])
        return Scale(self.at, size * np.exp(typical), tuple(factors), distance, size * of_rows)


def _backfit(
    terms: list[_Term], errors: Floats, used: Bools, design_effect: float
) -> tuple[list[Floats], Floats, list[Floats]]:
    """Each term's values, by backfitting; the errors divided by those; and the leverage of each cell."""
    cells = [term.cells[used] for term in terms]
    rows = [np.bincount(own, minlength=len(term.basis)) for own, term in zip(cells, terms, strict=True)]
    smoothers = [
        _ridge_smoother(term.basis, counts, design_effect) for term, counts in zip(terms, rows, strict=True)
    ]
    values, ratios = [np.zeros(len(counts)) for counts in rows], errors.copy()
    for _ in range(_MOST_SWEEPS):
        longest = 0.0
        for own, counts, smoother, value in zip(cells, rows, smoothers, values, strict=True):
            step = (
                smoother @ (np.bincount(own, _relative_excess(ratios), len(counts)) + counts * value) - value
            )
            longest = max(longest, length := np.abs(step).max())
            step /= max(1.0, length)  # A longer one could overshoot.
            value += step
            ratios /= np.exp(step)[own]
        if longest < _SETTLED:
            break
    return values, ratios, [np.diag(one) * counts for one, counts in zip(smoothers, rows, strict=True)]


def _release(cells: Ints, units: Ints, ratios: Floats, leverage: Floats, searched: float) -> Floats:
    """How far each cell moves towards its own mean error: the posterior mean under a spike-and-slab prior."""
    excess, rows = _relative_excess(ratios), np.bincount(cells, minlength=len(leverage))
    left = np.log1p(np.bincount(cells, excess, len(rows)) / np.maximum(rows, 1))
    # The fit has taken up the share `leverage` of any effect of the cell's own, and of its noise too.
    free = np.clip(1 - leverage, 0, 1)
    variances = design_effects(excess, units, cells, len(rows)) * (np.mean(excess**2) or 1)
    precision = np.where(rows >= _FEWEST_IN_LEVEL, rows, 0) / variances
    slab = 1 + _STANDING_OUT**2 * precision * free
    step = left * _STANDING_OUT**2 * precision / slab
    odds = np.where(left > 0, _ODDS_IF_NOISY, _ODDS_IF_QUIET) / (searched * np.sqrt(slab))
    chance = odds / (odds + np.exp(-left * precision * step / 2))
    margin = np.where(left > 0, _MARGIN * _STANDING_OUT * np.sqrt(free / slab), 0)
    return chance * (free * step + margin)


def design_effects(deviations: Floats, units: Ints, cells: Ints, count: int) -> Floats:
    """For each of `count` cells, by what factor its units make the sum of its deviations vary more."""
    parts, distinct = pd.factorize(units * count + cells)
    together = np.bincount(distinct % count, np.bincount(parts, deviations) ** 2, count)
    apart = np.bincount(cells, deviations**2, count)
    return np.maximum(together / np.where(apart > 0, apart, 1), 1)


def _ridge_smoother(basis: Floats, rows: Ints, design_effect: float) -> Floats:
    """The matrix that takes the cells' sums to their ridge estimates, with a mean of 0 over the rows."""
    centred = basis - np.average(basis, axis=0, weights=rows)
    precision = (centred.T * rows) @ centred + design_effect * np.eye(basis.shape[1])
    return centred @ np.linalg.solve(precision, centred.T)


def _relative_excess(ratios: Floats) -> Floats:
    """Each ratio over their mean, minus 1, after the largest are capped."""
    capped = np.minimum(ratios, _LARGEST_RATIO * ratios.mean())
    return capped / capped.mean() - 1


def _chi_square_excess(cells: Ints, centred: Floats) -> float:
    """How much of the values' variance the cells explain beyond chance, in units of chi-square."""
    rows = np.bincount(cells)
    squares = np.bincount(cells, centred) ** 2 / (np.mean(centred**2) or 1)
    return float(np.sum((squares - rows) / (rows + _PRIOR_ROWS)))


def _learn_distance(
    predicted: Floats, inputs: pd.DataFrame, cuts: list[tuple[Factor, _Term]]
) -> Distance | None:
    """A distance in the numeric inputs, each weighted by how much of the prediction it explains.

    Its power is left at 0. Returns None if no input explains any.
    """
    if not np.ptp(predicted):  # centring a constant leaves rounding error, which differs between machines
        return None
    centred = _standardised(predicted, np.arange(len(predicted)))
    explained = pd.Series(
        {blank.column: _chi_square_excess(t.cells, centred) for blank, t in cuts if blank.edges}
    )
    with np.errstate(all="ignore"):
        deviations = inputs[explained.index].std()
    weights = explained[(explained > 0) & deviations.between(0, np.inf, "neither")]
    if not len(weights):
        return None
    weights = weights.nlargest(_MOST_COLUMNS)
    spreads = deviations[weights.index] / np.sqrt(_USUAL_DISTANCE * weights / weights.sum())
    centres = inputs[weights.index].mean()
    return Distance(columns=tuple(weights.index), centres=tuple(centres), spreads=tuple(spreads), power=0)


def _input_term(name: str, values: "pd.Series[Any]") -> tuple[Factor, _Term]:
    """The column's cells, as a factor without values, and as a term."""
    known = values.dropna()
    if values.dtype.kind == "f":
        # Midway to the next value, so that a formula's last digit moves no row into another band.
        edges, distinct = _edges(known.to_numpy(), _INPUT_EDGES), np.unique(known)
        edges = edges / 2 + distinct[np.searchsorted(distinct, edges, side="right")] / 2
        blank = Factor(column=name, edges=tuple(edges), values=())
        # Its ends lie about as far apart as the extremes of several levels.
        basis = _with_missing(2 * _random_walk_basis(len(edges) + 1))
    else:
        counts = known.astype(object).value_counts().sort_index().nlargest(_MOST_LEVELS)
        levels = tuple(counts.index[counts >= _FEWEST_IN_LEVEL])
        blank, basis = Factor(column=name, levels=levels, values=()), np.eye(len(levels) + 2)
    return blank, _Term(cells_of(blank, values), basis)


def _size_term(name: str, sizes: Floats) -> tuple[Factor, _Term]:
    """Bands of equal ratio, as a factor without values, and as a term that is near a power of the size."""
    positive = sizes[sizes > 0] if (sizes > 0).any() else np.ones(1)
    ends = np.unique(np.geomspace(positive.min(), positive.max(), _SIZE_BANDS + 1))
    blank = Factor(column=name, edges=tuple(ends[1:-1]), values=())
    steps = np.log(ends[: len(blank.edges) + 1] / ends[0])
    basis = np.column_stack([_POWER * steps, _BENDS * _random_walk_basis(len(steps))])
    return blank, _Term(cells_of(blank, sizes), _with_missing(basis))


def _with_missing(basis: Floats) -> Floats:
    """A number's basis with a last cell for a missing value, which is free to differ from the others."""
    padded = np.pad(basis, ((0, 1), (0, 1)))
    padded[-1] = np.append(basis.mean(axis=0), 1)
    return padded


def _edges(values: Floats, shares: Floats) -> Floats:
    """Quantiles with a value above each, so that no band is empty."""
    lower = values[values < values.max(initial=-np.inf)]
    if not len(lower):
        return lower
    return np.unique(np.minimum(np.quantile(values, shares, method="lower"), lower.max()))


def _bands(values: Floats, shares: Floats) -> tuple[Ints, Floats]:
    """Each value's band, and each band's middle value.

    The last band is halved while it has rows to spare, since a long tail reaches far beyond its middle.
    """
    tail = (1 - shares[-1]) / 2.0 ** np.arange(1, 10)
    shares = np.append(shares, 1 - tail[tail * len(values) >= _FEWEST_IN_TAIL])
    cells = np.searchsorted(_edges(values, shares), values)
    rows = np.bincount(cells)
    return cells, np.sort(values)[np.cumsum(rows) - rows // 2 - 1]


def _random_walk_basis(cells: int) -> Floats:
    """The basis of a random walk that has a standard deviation of 1 from the first cell to the last."""
    return np.tri(cells, cells - 1, -1) / np.sqrt(max(cells - 1, 1))


def _standardised(values: Floats, cells: Ints) -> Floats:
    """The cells' values, scaled to mean 0 and standard deviation 1 over the rows that `cells` places."""
    shrunk = values / (np.abs(values).max() or 1)  # so that no square overflows
    centred = shrunk - shrunk[cells].mean()
    return centred / (centred[cells].std() or 1)


def width_at(at: Floats, widths: Floats, predicted: Floats) -> Floats:
    """The width at each prediction, by linear interpolation. Beyond the knots it never shrinks."""
    result: Floats = np.interp(predicted, at, widths)
    for end, inner in ((0, len(at) // 2), (len(at) - 1, (len(at) - 1) // 2)):
        if widths[end] > widths[inner]:
            beyond = np.maximum((predicted - at[end]) / (at[end] - at[inner]), 0)
            result += beyond * (widths[end] - widths[inner])
    return result
