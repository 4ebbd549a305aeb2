"""Gradient boosting. Each round grows a few trees side by side, on the same residuals but different draws."""

from math import ceil, log, sqrt

import numpy as np

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.models.trees.coding import CodeArray, Coded
from deliverycli.models.trees.ensemble import Trees
from deliverycli.models.trees.grower import STRATIFIED, Grower, GrowthRules, depth_limit, tree_keys
from deliverycli.models.trees.nodes import NodeTable
from deliverycli.models.trees.threads import ThreadPool, spans
from deliverycli.protocol.candidates import Boosting

RECIPES = ((1.0, 0.7), (0.5, 0.35), (1.0, 0.7), (1.0, 0.35))
"""Shares of the rows and of the columns that successive trees draw. No one pair suits every table."""
AMPLE_ROWS = 50_000
"""Past this many rows, samples grow only as the root of the table."""
SHRINKAGE, MIN_GAIN = 10.0, 4.0

FIRST_RATE, FULL_RATE, WARMING_TREES = 0.03, 0.1, 140
ROUND_RATE = 0.4
"""Most that the rates of one round's trees may sum to: none sees what the others remove."""

STOPPING_PARTS = 10
"""One part in this many of the rows is watched for early stopping."""
MOST_TREES, UNSTOPPED_TREES = 3000, 200
PATIENCE, PROGRESS = 60, 0.001
"""Early stopping ends after this many trees in which the error has not fallen by this share."""
HARM = 0.005
"""The last rounds are taken back while the error is more than this share above its lowest."""
CATCHING_UP = 0.3
"""Trees then added on all rows, as a share of those before."""

MEDIAN_ROWS = 100_000
BLOCK_ROWS = 32_768
WORTH_THREADS = 20_000
"""Rows times columns."""


def fit_boosting(
    coded: Coded, target: Floats, settings: Boosting, stopping: Bools | None, jobs: int, latest: bool = False
) -> Trees:
    """Unless `settings.trees` fixes their number, add trees while the `stopping` rows gain from them.

    If those rows are the `latest`, they say most about what comes next, so the fit starts again on all rows.
    """
    if settings.trees or stopping is None or stopping.all() or not stopping.any():
        stopping = None
    else:
        coded = coded.reordered(target, ~stopping)  # Else the order of levels would flatter those rows.
    with ThreadPool(jobs if coded.rows.by_row.size >= WORTH_THREADS else 1) as pool:
        booster = _Booster(coded, target, settings, pool)
        remaining = settings.trees or UNSTOPPED_TREES
        if stopping is not None:
            helpful = _boost_until_stalled(booster, stopping)
            remaining = ceil(CATCHING_UP * helpful)
            if latest:
                booster, remaining = _Booster(coded, target, settings, pool), helpful + remaining
        everything = np.ones(len(target), bool)
        for trees in spans(remaining, booster.round_size):
            booster.add_round(len(trees), everything)
    return Trees(coded.coding, NodeTable.join(booster.rounds), booster.offset)


def default_rate(trees: int) -> float:
    """Low at first: large early steps leave edges in a smooth curve that later trees hardly remove."""
    return FIRST_RATE + (FULL_RATE - FIRST_RATE) * min(1.0, trees / WARMING_TREES) ** 2


def _boost_until_stalled(booster: "_Booster", stopping: Bools) -> int:
    """Add rounds fitted to the other rows, then take back those that did harm. Returns the trees left."""
    watched, usable = np.flatnonzero(stopping), ~stopping
    errors: list[float] = []
    record, stalled = np.inf, 0
    while stalled < PATIENCE and booster.drawn < MOST_TREES:
        booster.add_round(booster.round_size, usable)
        # The mean absolute error is the steadier, but only the squared one sees rare large targets.
        misses = np.abs(booster.shortfall[watched])
        errors.append(sqrt(misses.mean()) * sqrt(sqrt(np.square(misses).mean())))
        improved = errors[-1] < record * (1 - PROGRESS)
        record, stalled = (errors[-1], 0) if improved else (record, stalled + booster.round_size)
    while errors.pop() > record * (1 + HARM):
        booster.undo_round()
    return len(booster.rounds) * booster.round_size


class _Booster:
    """The rounds so far, and the `shortfall` of their predictions from each target."""

    def __init__(self, coded: Coded, target: Floats, settings: Boosting, pool: ThreadPool) -> None:
        self.settings, self.pool = settings, pool
        self.codes = coded.comparable()
        self.growers = [Grower(coded, _rules(coded, settings, *recipe)) for recipe in RECIPES]
        self.round_size = min(len(RECIPES), max(1, int(ROUND_RATE / (settings.rate or FULL_RATE))))
        self.offset = float(np.median(target) if settings.loss == "absolute" else np.mean(target))
        self.shortfall = np.asarray(target, np.float64) - self.offset
        self.keys = tree_keys(settings.seed, range(settings.trees or 2 * MOST_TREES))
        self.rounds: list[NodeTable] = []
        self.drawn = 0

    def add_round(self, trees: int, usable: Bools) -> None:
        absolute = self.settings.loss == "absolute"
        target = np.sign(self.shortfall) if absolute else self.shortfall
        ranked = self._ranked(usable) if absolute else None

        def grow(number: int) -> NodeTable:
            keys = self.keys[number : number + 1]
            tree, _ = self.growers[number % len(RECIPES)].grow(target, usable, keys)
            if ranked is not None:
                tree.values[:] = _leaf_medians(tree, *ranked)
            return tree

        grown = NodeTable.join(self.pool.map(grow, range(self.drawn, self.drawn + trees)))
        grown.values[:] *= self.settings.rate or default_rate(self.drawn)
        self._shift(grown._replace(values=-grown.values))
        self.rounds.append(grown)
        self.drawn += trees

    def undo_round(self) -> None:
        self._shift(self.rounds.pop())

    def _shift(self, trees: NodeTable) -> None:
        blocks = spans(len(self.shortfall), BLOCK_ROWS)
        self.pool.map(lambda block: trees.add_leaves(self.codes, block, self.shortfall), blocks)

    def _ranked(self, usable: Bools) -> tuple[CodeArray, Floats]:
        """The codes and shortfalls of enough usable rows to take medians from, by increasing shortfall."""
        rows: Ints = np.flatnonzero(usable)
        if len(rows) > MEDIAN_ROWS:
            rows = np.random.default_rng(self.keys[self.drawn]).choice(rows, MEDIAN_ROWS)
        rows = rows[np.argsort(self.shortfall[rows])]
        return self.codes.take(rows, axis=1), self.shortfall[rows]


def _rules(coded: Coded, settings: Boosting, row_share: float, column_share: float) -> GrowthRules:
    rows, columns = coded.rows.by_row.shape
    if rows * row_share < 10 * settings.min_leaf:
        row_share = 1.0
    return GrowthRules(
        sampling=STRATIFIED,
        sample=ceil(row_share * min(rows, sqrt(rows * AMPLE_ROWS))),
        features=min(columns, settings.features_per_split or ceil(column_share * columns)),
        min_leaf=settings.min_leaf,
        max_depth=depth_limit(settings.max_depth),
        shrinkage=SHRINKAGE,
        min_gain=MIN_GAIN * log(2 * columns),  # Chance alone gains more among more columns.
    )


def _leaf_medians(tree: NodeTable, codes: CodeArray, ranked: Floats) -> Floats:
    """For each node, the median of the `ranked` values of the rows that end there, or 0 if none does."""
    size, reached = len(tree.nodes), np.zeros(len(ranked))
    tree._replace(values=np.arange(size, dtype=np.float64)).add_leaves(codes, range(len(ranked)), reached)
    leaves = reached.astype(np.min_scalar_type(size))
    by_leaf = ranked[np.argsort(leaves, kind="stable")]
    counts = np.bincount(leaves, minlength=size)
    middles = np.cumsum(counts) - counts + [(counts - 1) // 2, counts // 2]
    return np.where(counts > 0, by_leaf.take(middles, mode="clip").mean(axis=0), 0.0)
