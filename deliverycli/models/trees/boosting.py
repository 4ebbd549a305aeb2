"""Gradient boosting. Each round grows a few trees side by side, on the same residuals but different draws."""

from collections.abc import Mapping
from math import ceil, log, sqrt
from typing import NamedTuple

import numpy as np

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.data.folds import Fold
from deliverycli.evaluation.loss import PLAIN, Loss, deviance
from deliverycli.kernels.compiling import kernel, part
from deliverycli.models.encoding import Encoding
from deliverycli.models.link import WIDEST_SCORE, bounded_exp, exp_minus, relative
from deliverycli.models.trees.coding import CodeArray, Coded
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.grower import (
    FREE,
    FREE_DEPTH,
    GROUP_ROWS,
    STRATIFIED,
    Grower,
    GrowthRules,
    depth_limit,
    tree_keys,
)
from deliverycli.models.trees.nodes import NodeTable
from deliverycli.protocol.candidates import Boosting
from deliverycli.threads import ThreadPool, spans

RECIPES = ((1.0, 0.7), (0.5, 0.35), (1.0, 0.7), (1.0, 0.35))
"""Shares of the rows and of the columns that successive trees draw. No one pair suits every table."""
AMPLE_ROWS = 50_000
"""Past this many rows, samples grow only as the root of the table."""
SHRINKAGE = 10.0
"""The L2 penalty on a leaf's value, in rows."""
MIN_GAIN = 4.0
"""Scales `GrowthRules.min_gain`, so that a deep split must gain more than chance would."""
ROW_MASS = 16
"""What a row of average weight counts as in the grower, which takes whole numbers, if weights differ."""
LONGEST_STEP = 2.0
"""Of a leaf under a log link, before the rate. A step overshoots where a prediction is far too low."""
NOISE_SHRINKAGE = 30.0
"""More shrinkage under a log link, in rows per unit of dispersion: one over a leaf's prior variance."""
NOISE_LEAF = 10.0
"""Likewise the fewest rows in a leaf. Fewer could not tell its ratio to within a third."""

FIRST_FREE = 5
FREEING_TREES = 40

FIRST_RATE = 0.03
"""Low, as large early steps leave edges in a smooth curve that later trees hardly remove."""
FULL_RATE = 0.1
WARMING_TREES = 140
"""Trees over which the default learning rate rises from the first to the full."""
ROUND_RATE = 0.4
"""Most that the rates of one round's trees may sum to: none sees what the others remove."""

STOPPING_PARTS = 10
"""One part in this many of the rows is watched for early stopping."""
MOST_TREES = 3000
UNSTOPPED_TREES = 200
"""Trees in a fit that has no rows to watch."""
PATIENCE = 60
"""Early stopping ends after this many trees without progress."""
RANDOM_PATIENCE = 200
"""The same for trees with random cuts, each of which gains less."""
PROGRESS = 0.001
"""The share by which the error must fall to count as progress."""
HARM = 0.005
"""The last rounds are taken back while the error is more than this share above its lowest."""
CATCHING_UP = 0.3
"""Trees then added on all rows, as a share of those before."""

MEDIAN_ROWS = 100_000
"""Most rows from which the leaves' medians are taken."""
BLOCK_ROWS = 32_768
"""Rows that a thread predicts at a time."""
WORTH_THREADS = 20_000
"""Rows times columns from which threads save more than they cost."""


class BoostingTask(NamedTuple):
    """What a booster is to learn."""

    target: Floats
    settings: Boosting
    loss: Loss
    directions: Ints


def fit_boosting(
    coded: Coded,
    target: Floats,
    settings: Boosting,
    stopping: Fold | None,
    jobs: int,
    latest: bool = False,
    loss: Loss = PLAIN,
    directions: Ints = FREE,
) -> Trees:
    """Fit gradient-boosted trees, with early stopping unless `settings.trees` fixes their number.

    If the held-out `stopping` rows are the `latest`, they say most about what comes next, so the fit starts
    again on all rows. `directions` are 1, -1 or 0 for each column.
    """
    task = BoostingTask(target, settings, loss, directions)
    if settings.trees or stopping is None or not all(map(np.any, stopping)):
        stopping = None
    else:
        coded = coded.reordered(target, stopping[0])  # Else the order of levels would flatter those rows.
    with ThreadPool(jobs if coded.rows.by_row.size >= WORTH_THREADS else 1) as pool:
        booster = _Booster(coded, task, pool)
        remaining = settings.trees or UNSTOPPED_TREES
        if stopping is not None:
            helpful = _stop_early(booster, stopping)
            remaining = ceil(CATCHING_UP * helpful)
            if latest:
                booster, remaining = _Booster(coded, task, pool), helpful + remaining
        booster.add_trees(remaining, np.ones(len(target), bool))
    return Trees(coded.coding, NodeTable.join(booster.rounds), booster.intercept())


def directions_of(monotone: Mapping[str, str] | None, encoding: Encoding) -> Ints:
    """For each model column, 1 if increasing, -1 if decreasing, else 0, as for a missing indicator."""
    if not monotone:
        return FREE
    directions = np.zeros(len(encoding.levels), np.int64)
    for position, entry in enumerate(encoding.inputs):
        if way := monotone.get(entry.column):
            directions[position] = 1 if way == "increasing" else -1
    return directions


def default_rate(trees: int) -> float:
    """The learning rate after so many trees: a quadratic warm-up, and then constant."""
    return FIRST_RATE + (FULL_RATE - FIRST_RATE) * min(1.0, trees / WARMING_TREES) ** 2


def _stop_early(booster: "_Booster", stopping: Fold) -> int:
    """Add rounds until the held-out error stalls, and undo those that did harm. Returns the trees left."""
    usable, held_out = stopping
    watched = np.flatnonzero(held_out)
    errors: list[float] = []
    record, stalled, first, settings = np.inf, 0, booster.error(watched), booster.settings
    patience = RANDOM_PATIENCE if settings.cuts == "random" else PATIENCE
    patience *= max(1, round(FULL_RATE / (settings.rate or FULL_RATE)))

    def yardstick(error: float) -> float:
        """The error, or where nearly all of it is noise, twice what the trees have gained."""
        return min(error, 2 * max(first - error, 0))

    while stalled < patience and booster.drawn < MOST_TREES:
        booster.add_round(booster.round_size, usable)
        errors.append(booster.error(watched))
        improved = errors[-1] + PROGRESS * yardstick(errors[-1]) < record
        record, stalled = (errors[-1], 0) if improved else (record, stalled + booster.round_size)
    while errors.pop() > record + HARM * yardstick(record):
        booster.undo_round()
    return len(booster.rounds) * booster.round_size


class _Booster:
    """A fit in progress: its rounds, and the `shortfall`, which is each target minus its prediction.

    Under a log link, the shortfall is the score of the mean less that of the row.
    """

    def __init__(self, coded: Coded, task: BoostingTask, pool: ThreadPool) -> None:
        target, settings, loss, directions = task
        self.settings, self.loss, self.directions, self.pool = settings, loss, directions, pool
        self.is_absolute = settings.loss == "absolute"
        self.power, self.codes = settings.deviance_power, coded.comparable()
        self.rules = [_rules(coded, task, *recipe) for recipe in RECIPES]
        self.growers = [Grower(coded, rules, directions=directions) for rules in self.rules]
        self.round_size = min(len(RECIPES), max(1, int(ROUND_RATE / (settings.rate or FULL_RATE))))
        if self.power:
            self.ratios, self.offset = relative(target, loss)
            self.shortfall = np.zeros(len(target))
        else:
            self.offset = float(loss.quantile_of(target, 0.5) if self.is_absolute else loss.mean(target))
            self.shortfall = np.asarray(target, np.float64) - self.offset
        self.keys = tree_keys(settings.seed, range(settings.trees or 2 * MOST_TREES))
        self.rounds: list[NodeTable] = []
        self.drawn = 0

    def intercept(self) -> float:
        """What the leaves are added to. Under a log link, it makes the fitted rows' totals agree."""
        if not self.power:
            return self.offset
        return self.offset - float(np.log(self.loss.mean(bounded_exp(-self.shortfall))))

    def error(self, rows: Ints) -> float:
        """These rows' deviance, or RMSE if the mean is sought, or else its geometric mean with the MAE."""
        shortfall, loss = self.shortfall[rows], self.loss.take(rows)
        if self.power:
            return loss.mean(deviance(self.ratios[rows], bounded_exp(-shortfall), self.power))
        if loss.aims_at_mean and not self.is_absolute:
            return sqrt(loss.mean(np.square(shortfall)))
        # The mean absolute error is the steadier, but only the squared one sees rare large targets.
        misses = np.abs(shortfall)
        return sqrt(loss.mean(misses)) * sqrt(sqrt(loss.mean(np.square(misses))))

    def add_trees(self, count: int, usable: Bools) -> None:
        for trees in spans(count, self.round_size):
            self.add_round(len(trees), usable)

    def add_round(self, trees: int, usable: Bools) -> None:
        """Fit `trees` trees side by side to the loss's negative gradient on the `usable` rows."""
        target = self._steps()
        ranked = self._ranked(usable) if self.is_absolute else None

        def grow(number: int) -> NodeTable:
            keys, grower = self.keys[number : number + 1], self.growers[number % len(RECIPES)]
            tree, _ = grower.grow(target, usable, keys)
            if ranked is not None:
                _set_leaf_medians(tree, ranked, every_node=len(self.directions) > 0)
            if self.power:
                np.minimum(tree.values, LONGEST_STEP, out=tree.values)
            tree.make_monotone(self.directions)
            return tree

        grown = NodeTable.join(self.pool.map(grow, range(self.drawn, self.drawn + trees)))
        grown.values[:] *= self.settings.rate or default_rate(self.drawn)
        self._add_to_shortfall(grown._replace(values=-grown.values))
        self.rounds.append(grown)
        self.drawn += trees

    def _steps(self) -> Floats:
        """Each row's Newton step. Where the loss's curvature differs by row, the growers are told of it."""
        weights, dispersion, tails = self.loss.weights, 0.0, 1.0
        if self.power:
            steps, curvatures = np.empty((2, len(self.ratios)))
            _fisher_scoring(self.shortfall, self.ratios, float(self.power), steps, curvatures)
            weights = self.loss.weighted(curvatures)
            size, dispersion = (
                float(np.average(each, weights=weights)) for each in (np.abs(steps), steps**2)
            )
            tails = dispersion / (size * size or 1.0)  # The grower measures gains by the mean size alone.
        else:
            steps = np.sign(self.shortfall) if self.is_absolute else self.shortfall
        mass, noisy = 1, min(ceil(NOISE_LEAF * dispersion), len(steps) // 10)
        if weights is not None:
            mass, exact = ROW_MASS, weights * (ROW_MASS / weights.mean())
            masses = np.maximum(exact + 0.5, 1).astype(np.uint32)
            steps = steps * exact / masses  # which makes up for the rounding
            for grower in self.growers:
                grower.scratch = grower.scratch._replace(masses=masses)
        for grower, rules in zip(self.growers, self.rules, strict=True):
            grower.rules = rules._replace(
                mass=0 if weights is None else (mass + 1) * len(steps),
                min_leaf=mass * max(rules.min_leaf, noisy),
                group_rows=mass * max(GROUP_ROWS, noisy),
                shrinkage=mass * (SHRINKAGE + NOISE_SHRINKAGE * dispersion),
                min_gain=mass * rules.min_gain * tails,
                free_depth=min(FREE_DEPTH, (1 if self.power else FIRST_FREE) + self.drawn // FREEING_TREES),
            )
        return steps

    def undo_round(self) -> None:
        self._add_to_shortfall(self.rounds.pop())

    def _add_to_shortfall(self, trees: NodeTable) -> None:
        blocks = spans(len(self.shortfall), BLOCK_ROWS)
        self.pool.map(lambda block: trees.add_leaves(self.codes, block, self.shortfall), blocks)

    def _ranked(self, usable: Bools) -> "_Ranked":
        rows: Ints = np.flatnonzero(usable)
        if is_sampled := len(rows) > MEDIAN_ROWS:
            rows = np.random.default_rng(self.keys[self.drawn]).choice(rows, MEDIAN_ROWS)
        rows = rows[np.argsort(self.shortfall[rows])]
        codes, places = (self.codes.take(rows, axis=1), slice(None)) if is_sampled else (self.codes, rows)
        return _Ranked(codes, places, self.shortfall[rows], self.loss.take(rows))


_exp_minus = part(exp_minus)


@kernel
def _fisher_scoring(
    shortfall: Floats, ratios: Floats, power: float, steps: Floats, curvatures: Floats
) -> None:
    """Fill in each row's step toward a lower deviance, and the curvature that is expected there."""
    for row in range(len(ratios)):
        score = min(max(-shortfall[row], -WIDEST_SCORE), WIDEST_SCORE)
        steps[row] = ratios[row] * _exp_minus(score) - 1
        curvatures[row] = _exp_minus((power - 2) * score)


class _Ranked(NamedTuple):
    """Enough usable rows to take medians from, by increasing shortfall."""

    codes: CodeArray
    places: Ints | slice  # of those rows in `codes`
    shortfall: Floats
    loss: Loss


def _rules(coded: Coded, task: BoostingTask, row_share: float, column_share: float) -> GrowthRules:
    """The growth rules for trees that draw these shares of the rows and columns."""
    (rows, columns), settings = coded.rows.by_row.shape, task.settings
    if rows * row_share < 10 * settings.min_leaf:
        row_share = 1.0
    return GrowthRules(
        sampling=STRATIFIED,
        sample=ceil(row_share * min(rows, sqrt(rows * AMPLE_ROWS))),
        features=min(columns, settings.features_per_split or ceil(column_share * columns)),
        min_leaf=settings.min_leaf,
        max_depth=depth_limit(settings.max_depth),
        random_cuts=settings.cuts == "random",
        min_gain=MIN_GAIN * log(2 * columns),  # Chance alone gains more among more columns.
    )


def _set_leaf_medians(tree: NodeTable, ranked: _Ranked, every_node: bool) -> None:
    """Set each leaf to its rows' median, or 0 if it has none: Friedman's line search.

    With `every_node`, each split gets the mean of its leaves, which monotone constraints need.
    """
    size, reached = len(tree.nodes), np.zeros(ranked.codes.shape[1])
    numbered = tree._replace(values=np.arange(size, dtype=np.float64))
    numbered.add_leaves(ranked.codes, range(len(reached)), reached)
    leaves = reached[ranked.places].astype(np.min_scalar_type(size))
    tree.values[:] = ranked.loss.ranked_quantiles_by(leaves, size, ranked.shortfall, 0.5)
    if every_node:
        tree.average_upwards(np.bincount(leaves, minlength=size))
