"""Free text as numbers: TF-IDF n-grams, reduced by a truncated SVD and by cross-fitted ridge regression.

Nothing here calls BLAS, so that any CPU learns the same numbers. The n-grams bring numba, so their module is
imported only when a text is met.
"""

import base64
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from deliverycli.arrays import Floats, Ints
from deliverycli.records import Record

if TYPE_CHECKING:
    from deliverycli.models.ngrams import Bags, Buckets

DIRECTIONS = 24  # singular vectors that are kept
FOLDS = 8  # of the cross-fitting
MAX_GRAMS = 16_384  # keeps a column's record near a megabyte
LEARNED_ROWS = 200_000  # a longer column is learned from a sample
LEARNED_CHARACTERS = 2_000_000  # and so is one whose distinct texts have more

_BLOCK = 2_000  # texts whose n-grams are in memory at once
_SWEEPS = 5  # of orthogonal iteration; the directions need not be exact
_PENALTY = 0.3  # slight, since stopping early does most of the shrinking
_MOST_STEPS = 60  # of conjugate gradients
_PATIENCE = 3  # steps without a gain, after which they stop
_TAIL = 0.005  # of the targets at each end, which may be outliers
_ROUNDING = 1e-9  # the share of a vector's length below which it adds no direction
_GRAM = np.dtype([("bucket", "<i4"), ("rarity", "<f2")])


class Embedded(Record):
    """A text's model columns: two estimates of the target, then its SVD scores. All are 0 if missing."""

    column: str
    width: int
    grams: str  # base64 of `_GRAM` records
    loadings: str  # base64 of little-endian float16, of shape (grams, width)

    @cached_property
    def _arrays(self) -> tuple["_Vocabulary", Floats]:
        grams = np.frombuffer(base64.b64decode(self.grams), _GRAM)
        loadings = np.frombuffer(base64.b64decode(self.loadings), "<f2").reshape(len(grams), self.width)
        return _Vocabulary(grams), loadings.astype(np.float64)

    def values(self, source: "pd.Series[Any]") -> Floats:
        """The columns of new rows, of shape (rows, width). Fitted rows use those that `learn_text` gave."""
        vocabulary, loadings = self._arrays
        return vocabulary.project(source, loadings)


class _Vocabulary:
    """The n-grams that a column keeps, each with its inverse document frequency."""

    def __init__(self, grams: NDArray[Any]) -> None:
        from deliverycli.models.ngrams import BUCKETS

        self.grams = grams
        self._places: Buckets = np.full(BUCKETS, -1, np.int32)
        self._places[grams["bucket"]] = np.arange(len(grams))

    def bags(self, texts: list[str]) -> "Bags":
        from deliverycli.models.ngrams import Bags, find_grams

        return Bags(*find_grams(texts, self._places), self.grams["rarity"].astype(np.float64))

    def project(self, source: "pd.Series[Any]", loadings: Floats) -> Floats:
        """Each row's TF-IDF vector times the loadings; zeros for a missing text."""
        codes, texts = _distinct(source)
        blocks = [self.bags(texts[at : at + _BLOCK]).times(loadings) for at in range(0, len(texts), _BLOCK)]
        return np.concatenate([*blocks, np.zeros((1, loadings.shape[1]))])[codes]


def learn_text(
    source: "pd.Series[Any]", target: Floats, units: Ints, weights: Floats | None = None
) -> tuple[Embedded, Floats]:
    """Learn a text column's embedding, and return it with the fitted rows' own model columns.

    A fitted row's estimate comes from other units' targets alone, or a model would trust it too far. Any
    `weights` have a mean of 1.
    """
    generator = np.random.default_rng(0)
    unit_numbers, distinct_units = pd.factorize(units)
    folds = (generator.permutation(len(distinct_units)) % FOLDS)[unit_numbers]
    sample = _sample(source, generator)
    codes, texts = _distinct(source.iloc[sample])
    vocabulary = _Vocabulary(_commonest_grams(texts, codes))
    bags = vocabulary.bags(texts)
    weights = np.ones(len(sample)) if weights is None else weights[sample]
    ridges = [
        _cross_fitted_ridge(bags, codes, form, weights, folds[sample])
        for form in _ridge_targets(target[sample], weights)
    ]
    directions = _truncated_svd(bags, generator).astype("<f2")
    loadings = np.column_stack([*(slopes.mean(axis=1) for slopes in ridges), directions]).astype("<f2")

    projected = vocabulary.project(source, np.column_stack([*ridges, directions]).astype(np.float64))
    estimates = [projected[np.arange(len(folds)), first * FOLDS + folds] for first in range(len(ridges))]
    own = np.column_stack([*estimates, projected[:, len(ridges) * FOLDS :]])
    stored = {"grams": vocabulary.grams, "loadings": loadings}
    spelled = {name: base64.b64encode(array.tobytes()).decode() for name, array in stored.items()}
    return Embedded(column=str(source.name), width=loadings.shape[1], **spelled), own


def _distinct(source: "pd.Series[Any]") -> tuple[Ints, list[str]]:
    """Each row's place among the distinct texts, or -1 if it has none, and those texts."""
    codes, texts = pd.factorize(source)
    return codes, texts.astype(object).tolist()


def _sample(source: "pd.Series[Any]", generator: np.random.Generator) -> Ints:
    """Rows that have a text, drawn until they or their distinct texts' characters are too many."""
    from deliverycli.models.ngrams import MAX_CHARACTERS

    rows = generator.permutation(np.flatnonzero(source.notna()))[:LEARNED_ROWS]
    codes, texts = _distinct(source.iloc[rows])
    characters = np.cumsum([min(len(text), MAX_CHARACTERS) for text in texts])
    return rows[characters[np.maximum.accumulate(codes)] <= LEARNED_CHARACTERS]


def _commonest_grams(texts: list[str], codes: Ints) -> NDArray[Any]:
    """The n-grams of two rows or more, each with its smoothed inverse document frequency."""
    from deliverycli.models.ngrams import BUCKETS, find_grams

    starts, buckets = find_grams(texts, np.arange(BUCKETS, dtype=np.int32))
    owners, found = np.divmod(
        pd.unique(np.repeat(np.arange(len(texts)), np.diff(starts)) * BUCKETS + buckets), BUCKETS
    )
    rows = np.bincount(found, np.bincount(codes)[owners])
    repeated = np.flatnonzero(rows > 1)
    kept = repeated[np.argsort(-rows[repeated], kind="stable")[:MAX_GRAMS]]
    grams = np.empty(len(kept), _GRAM)
    grams["bucket"], grams["rarity"] = kept, 1 + np.log((1 + len(codes)) / (1 + rows[kept]))
    return grams


def _truncated_svd(bags: "Bags", generator: np.random.Generator) -> Floats:
    """The leading right singular vectors as columns, roughly, by orthogonal iteration.

    There are fewer than `DIRECTIONS` if the texts span fewer.
    """
    directions = generator.random((len(bags.weights), DIRECTIONS)) - 0.5
    for _ in range(_SWEEPS):
        kept = np.empty((0, len(directions)))
        for stretched in bags.transposed_times(bags.times(directions)).T:
            rest = stretched.copy()
            for earlier in kept:
                rest -= earlier * np.sum(earlier * rest)
            if (squares := np.sum(rest**2)) > _ROUNDING**2 * np.sum(stretched**2):
                kept = np.vstack([kept, rest / np.sqrt(squares)])
        directions = kept.T
    return directions


def _ridge_targets(target: Floats, weights: Floats) -> list[Floats]:
    """The target and its rank, standardised. The rank serves a long tail, and `transform: log`."""
    values = pd.Series(target)
    # One outlier would colour all its words, so none may lie further out than the others span.
    low, high = values.quantile([_TAIL, 1 - _TAIL])
    forms = (values.clip(2 * low - high, 2 * high - low), values.rank())
    centred = (form - (form * weights).sum() / (weights.sum() or 1) for form in forms)
    return [np.asarray((form / form.std() if form.std() > 0 else 0 * form), np.float64) for form in centred]


def _cross_fitted_ridge(bags: "Bags", codes: Ints, target: Floats, weights: Floats, folds: Ints) -> Floats:
    """Ridge slopes without each fold, of shape (grams, folds), by conjugate gradients on all at once.

    They stop at the step that predicts the left-out rows best.
    """
    cells, shape = codes * FOLDS + folds, (len(bags.starts) - 1, FOLDS)
    left_rows, left_sums = (
        np.bincount(cells, w, shape[0] * FOLDS).reshape(shape) for w in (weights, weights * target)
    )
    rows, sums = (left.sum(axis=1, keepdims=True) - left for left in (left_rows, left_sums))

    best = slopes = np.zeros((len(bags.weights), FOLDS))
    direction = residual = bags.transposed_times(sums)
    predicted, errors = np.zeros(shape), [0.0]
    while len(errors) <= min(_MOST_STEPS, int(np.argmin(errors)) + _PATIENCE):
        moved = bags.times(direction)
        curved = bags.transposed_times(rows * moved) + _PENALTY * direction
        step = _ratio_of_sums(residual * residual, direction * curved)
        slopes, predicted, left = (
            slopes + step * direction,
            predicted + step * moved,
            residual - step * curved,
        )
        direction, residual = left + _ratio_of_sums(left * left, residual * residual) * direction, left
        errors.append(float(np.sum(predicted * (left_rows * predicted - 2 * left_sums))))
        if errors[-1] < min(errors[:-1]):
            best = slopes
    return best


def _ratio_of_sums(above: Floats, below: Floats) -> Floats:
    """The ratio of two matrices' column sums, or 0 for a fold that has converged."""
    totals = below.sum(axis=0)
    return np.divide(above.sum(axis=0), totals, out=np.zeros(FOLDS), where=totals > 0)
