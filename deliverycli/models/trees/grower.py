"""Grows regression trees by least squares (CART), from histograms of binned columns.

`GrowthRules`, `Scratch` and `Grower` prepare the call to the kernel `grow_trees`, and its parts follow it in
the order of their use. They share this file because numba's cache watches only one.

A *tally* is one fixed-point integer: a sum of targets, in *quanta*, above a count of sampled rows in its
lowest `bits`. One addition updates both, and sums are exact, so neither order nor subtraction changes them.
A *slot* holds the tally of one bin, rank or level of a column that a node tries; a cut falls after a slot.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64 as unsigned  # An unsigned index spares numba's check for a negative one.
from numpy.typing import NDArray

from deliverycli.arrays import Bools, Floats, Ints
from deliverycli.kernels.compiling import kernel, part
from deliverycli.models.trees.coding import MAX_BINS, Bytes, CodeArray, Coded, CodedRows
from deliverycli.models.trees.nodes import (
    BINNED,
    BY_CUT,
    BY_SUBSET,
    LEAF,
    MAX_SUBSETS,
    NO_LIMIT,
    SUBSET_BYTES,
    SUBSET_DEPTH,
    NodeTable,
)
from deliverycli.models.trees.vectors import LANES, count_below, prefetch

Indices = NDArray[np.uint32]
TreeKeys = NDArray[np.uint64]
Struct = Any  # one record of a structured array

PADDING = 16
"""Slots are scored in whole groups of this many."""
SPARSE_DRAWS = 10
"""With more columns than this for each one tried, histograms of them all cost more than they save."""
TIE = 1e-9
"""Gains closer than this share are equal to within rounding."""
HISTOGRAM_ROWS = 192
"""Rows from which a node is better served by subtracting histograms than by reading its columns."""
GROUP_ROWS = 10
"""Sampled rows that a level needs in a node to be placed by its own mean there."""
FREE_DEPTH = 5
"""Splits above this depth need no `min_gain`: an interaction starts with one that gains nothing by itself."""
AHEAD = 24
"""How many rows early their codes are asked of memory."""
CACHED_BINS = 4096
"""A histogram is filled in blocks of so many bins, which fit the nearest cache."""
CACHED_ROWS = 4096
"""Rows in such a block, which fit the next cache."""
BINS, RANKS, LEVELS = range(3)
"""What a column's slots stand for."""
GIVEN, BOOTSTRAP, STRATIFIED = range(3)
"""A tree's rows: those in `Scratch.weights`, drawn with replacement, or one from each stratum of rows."""

UNSCRIPTED = np.empty((0, 0), np.uint32)
"""The script of a tree that draws its own columns."""
FREE = np.empty(0, np.int64)
"""The directions of a model with no monotone column."""

_ZERO: Any = np.int64(0)  # Given a plain 0, numba would compile a part twice: for it, and for other integers.
_GOLDEN = unsigned(0x9E3779B97F4A7C15)  # SplitMix64's increment
_VISIT = np.dtype(
    [(name, "i8") for name in ("position", "start", "stop", "depth", "tally", "has_histogram")]
    + [("key", "u8")]
)
_DRAWN = np.dtype([("column", "u4"), ("first", "i4"), ("form", "i4")])
_SLICE = np.dtype([("start", "i8"), ("stop", "i8")])


class GrowthRules(NamedTuple):
    sampling: int
    sample: int
    """Most rows in a tree's sample, repeats included."""
    features: int
    """Columns tried at each node."""
    min_leaf: int
    max_depth: int
    centre: float = 0.0
    """A typical target. Tallies hold differences from it."""
    shrinkage: float = 0.0
    """Rows' worth of the centre that is mixed into each node's value."""
    min_gain: float = 0.0
    """Least fall in squared error for a deep split, in squares of the mean distance from the centre."""
    random_cuts: bool = False
    """Whether each column offers one cut, drawn at random, in place of its best."""
    mass: int = 0
    """The most that a sample's counts sum to, if rows count as their `Scratch.masses`. All else that is said
    here of rows then holds of counts."""
    group_rows: int = GROUP_ROWS
    free_depth: int = FREE_DEPTH

    def most_leaves(self, rows: int) -> int:
        return max(1, min(rows, (self.mass or self.sample) // self.min_leaf, 1 << min(self.max_depth, 32)))

    @property
    def count_bits(self) -> int:
        """The number of low bits that hold a tally's count. The sum gets no more than a float has."""
        return max((self.mass or self.sample).bit_length(), 12)


def depth_limit(max_depth: int | None) -> int:
    return max_depth or NO_LIMIT


class Columns(NamedTuple):
    """`CodedRows` in the same types whatever the codes' width, so that the kernel is compiled once."""

    by_row: Bytes
    by_column: Bytes
    wide: Indices
    """The codes by row, if a byte cannot hold them. Then the two above are empty; else this is."""
    starts: Indices
    places: Floats
    is_category: Bools

    @classmethod
    def of(cls, coded: CodedRows) -> "Columns":
        if coded.by_row.dtype == np.uint8:
            return cls(coded.by_row, coded.by_column, np.empty((0, 0), np.uint32), *coded[2:])
        absent = np.empty((0, 0), np.uint8)
        return cls(absent, absent, coded.by_row, *coded[2:])


class Scratch(NamedTuple):
    """The arrays that `grow_trees` works in, since a kernel allocates nothing."""

    weights: Indices
    """How often each row is in the sample; zero between trees."""
    masses: Indices
    """What each row counts as, each time that it is drawn. Empty if that is 1."""
    tallies: Ints
    rows: Indices
    """(2, rows): a node is a slice of one of the two, and is partitioned into the other."""
    pending: NDArray[np.void]
    """The stack of nodes to visit."""
    histograms: Ints
    """One for each place on that stack, or none at all."""
    order: Indices
    constant: NDArray[np.void]
    """For each column, the last slice of rows in which it had one value."""
    drawn: NDArray[np.void]
    """The columns tried at a node, each with its first slot and what its slots stand for."""
    slots: Ints
    """The tallies of each tried column, in the order in which they would go left; zero between nodes."""
    slot_codes: Indices
    lefts: Ints
    """The tally that goes left with a cut after each slot."""
    gains: Ints
    node_codes: Bytes
    wide_node_codes: Indices
    node_tallies: Ints
    sort_keys: Indices
    directions: Ints
    """For each column, 1 or -1 if its splits must raise or lower the value, else 0. Empty if all are free."""


def _allocate(coded: CodedRows, rules: GrowthRules, scripted: bool, directions: Ints) -> Scratch:
    """Scratch space that is large enough for any tree under these rules."""
    rows, columns = coded.by_row.shape
    bins = np.sort(np.diff(coded.starts))
    slots = int(bins[-rules.features :].sum()) + PADDING
    stack = (min(rules.max_depth, rows) if scripted else rows.bit_length()) + 2
    keeps_histograms = not scripted and bins[-1] <= MAX_BINS and columns <= SPARSE_DRAWS * rules.features
    node_codes = np.empty(rows * coded.by_row.itemsize // 4 + LANES, np.uint32)
    return Scratch(
        weights=np.zeros(rows, np.uint32),
        masses=np.empty(0, np.uint32),
        tallies=np.empty(rows, np.int64),
        rows=np.empty((2, rows), np.uint32),
        pending=np.empty(stack, _VISIT),
        histograms=np.empty((stack if keeps_histograms else 0, coded.starts[-1]), np.int64),
        order=np.empty(columns, np.uint32),
        constant=np.zeros(columns, _SLICE),
        drawn=np.empty(rules.features + 1, _DRAWN),
        slots=np.zeros(slots, np.int64),
        slot_codes=np.empty(slots, np.uint32),
        lefts=np.empty(slots, np.int64),
        gains=np.empty(slots, np.int64),
        node_codes=node_codes.view(np.uint8),
        wide_node_codes=node_codes,
        node_tallies=np.empty(rows, np.int64),
        sort_keys=np.empty(MAX_BINS + LANES, np.uint32),
        directions=directions,
    )


def tree_keys(seed: int, numbers: range) -> TreeKeys:
    """A random key for each tree, which depends on its number alone."""
    return np.random.PCG64(seed).advance(numbers.start).random_raw(len(numbers))


def draw_by_weight(running: Floats, places: Floats) -> Ints:
    """How often each row is drawn, by inverse transform sampling.

    `running` is the cumulative sum of the weights, and `places` are uniform draws from [0, 1).
    """
    return np.bincount(np.searchsorted(running[:-1], places * running[-1], "right"), minlength=len(running))


class Grower:
    """Grows trees on one thread, and keeps its scratch space between calls."""

    def __init__(
        self, coded: Coded, rules: GrowthRules, *, scripted: bool = False, directions: Ints = FREE
    ) -> None:
        self.coded, self.columns, self.rules = coded, Columns.of(coded.rows), rules
        self.scratch = _allocate(coded.rows, rules, scripted, directions)

    def grow(
        self, target: Floats, usable: Bools, keys: TreeKeys, script: Indices = UNSCRIPTED
    ) -> tuple[NodeTable, int]:
        """Grow a tree for each key from `usable` rows.

        Also returns the rows of `script` that the last took.
        """
        rules, trees = self.rules, len(keys)
        leaves = rules.most_leaves(len(target))
        subsets = min(leaves, MAX_SUBSETS)
        grown = NodeTable.empty(trees, trees * 2 * leaves, trees * subsets, BINNED)
        cuts = np.empty(len(grown.nodes) if self.coded.coding.edges is None else 0)
        drew = grow_trees(
            self.columns, target, usable, rules, rules.count_bits, keys, script, self.scratch, grown, cuts
        )
        if len(cuts):
            grown = grown.first(trees).with_exact_cuts(cuts)
        del cuts  # Else it would add to the peak memory of the copy.
        return grown.breadth_first(), drew


@kernel
def grow_trees(
    coded: Columns,
    target: Floats,
    usable: Bools,
    rules: GrowthRules,
    bits: int,
    keys: TreeKeys,
    script: Indices,
    scratch: Scratch,
    grown: NodeTable,
    exact_cuts: Floats,
) -> int:
    """Grow one tree for each key, and return how many nodes of the last one drew columns.

    With a `script`, nodes are visited left first and take their columns from its successive rows. Without
    one, a node's draws follow from its tree's key and its path, so they are the same at any depth limit.
    Cuts go into `exact_cuts`, one for each node, unless that is empty.
    """
    drew = _ZERO
    for tree in range(len(keys)):
        count = _sample_rows(_splitmix64(~keys[tree]), usable, rules, scratch.weights, scratch.rows[0])
        total, centre, quantum, typical = _tally(scratch.rows[0][:count], target, rules.centre, bits, scratch)
        for column in range(len(scratch.constant)):
            scratch.constant[column].stop = 0
        _push(scratch.pending[0], _ZERO, _ZERO, count, _ZERO, total, keys[tree])
        root, subsets = grown.starts[tree, 0], grown.starts[tree, 1]
        top, size, drew = _ZERO, _ZERO + 1, _ZERO
        while top >= 0:
            visit = scratch.pending[top]
            node, weight = grown.nodes[root + visit.position], _count(visit.tally, bits)
            shift = (visit.tally >> bits) / max(weight + rules.shrinkage, 1.0)
            node.kind, grown.values[root + visit.position] = LEAF, centre + quantum * shift
            best = tried = _ZERO - 1
            # A scripted node spends its draw even on copies of one row.
            varied = visit.stop - visit.start > 1 or len(script) > 0
            if visit.depth < rules.max_depth and weight >= 2 * rules.min_leaf and varied:
                tried = _try_columns(coded, top, script[drew:], rules, bits, scratch)
                needed = rules.min_gain * typical * typical if visit.depth >= rules.free_depth else 0.0
                best = _best_slot(tried, visit, rules, needed, bits, scratch)
                drew += 1
            if best < 0:
                top -= 1
                continue
            below, cut = _write_split(coded, best, tried, node, grown.subsets[subsets:], scratch)
            subset = grown.subsets[subsets : subsets + (node.kind == BY_SUBSET)]
            if len(subset):
                cut = subsets - grown.starts[tree, 1]
                subsets += 1
            if len(exact_cuts):
                exact_cuts[root + visit.position] = cut
            else:
                node.cut = cut
            node.left = size
            _push_children(
                coded, top, node, below, subset, scratch.lefts[best], rules.max_depth, len(script), scratch
            )
            top, size = top + 1, size + 2
        grown.starts[tree + 1, 0], grown.starts[tree + 1, 1] = root + size, subsets
    return drew


@part
def _count(tally: int, bits: int) -> int:
    """The number of sampled rows in a tally."""
    return tally & ((1 << bits) - 1)


@part
def _splitmix64(state: Any) -> Any:
    """The output function of SplitMix64."""
    state = (state ^ (state >> unsigned(30))) * unsigned(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> unsigned(27))) * unsigned(0x94D049BB133111EB)
    return state ^ (state >> unsigned(31))


@part
def _random_below(key: Any, turn: int, limit: int) -> Any:
    """Draw number `turn` of the SplitMix64 stream with this key, as an integer in [0, `limit`)."""
    return np.int64(
        (_splitmix64(key + unsigned(turn) * _GOLDEN) >> unsigned(32)) * unsigned(limit) >> unsigned(32)
    )


@part
def _sample_rows(key: Any, usable: Bools, rules: GrowthRules, weights: Indices, rows: Indices) -> int:
    """List a tree's rows in increasing order, and set their weights. Returns how many there are."""
    count = _ZERO
    if rules.sampling == STRATIFIED:
        # The strata's ends are in units of 2**-32 rows, and start at random so that no row is favoured.
        step, stop = (len(usable) << 32) // rules.sample, 0
        end = _random_below(key, rules.sample, 1 << 32)
        for turn in range(rules.sample):
            end += step
            start, stop = stop, end >> 32
            row = unsigned(start + _random_below(key, turn, stop - start))
            rows[unsigned(count)], weights[row] = row, usable[row]
            count += usable[row]
        return count
    drawn = rows[: rules.sample if rules.sampling == BOOTSTRAP else 0]
    for turn in range(len(drawn)):  # By itself, this loop takes vector instructions.
        drawn[turn] = _random_below(key, turn, len(weights))
    for turn in range(len(drawn)):
        weights[drawn[turn]] += 1
    for position in range(len(weights)):
        rows[unsigned(count)] = position
        count += weights[position] > 0
    return count


@part
def _tally(
    rows: Indices, target: Floats, centre: float, bits: int, scratch: Scratch
) -> tuple[int, float, float, float]:
    """Turn the targets of `rows` into tallies, and clear their weights.

    Returns their total, the centre, the quantum, and the mean distance from the centre in quanta.
    """
    weights, spread, total = scratch.weights, 0.0, 0
    for turn in range(len(rows) if len(scratch.masses) else 0):
        weights[rows[turn]] *= scratch.masses[rows[turn]]
    for turn in range(len(rows)):
        spread += weights[rows[turn]] * abs(target[rows[turn]] - centre)
    # The finest power of two at which no sum can overflow. Whole numbers stay exact.
    quantum = math.ldexp(1.0, max(math.frexp(spread)[1] + bits - 62, -1000))
    centre -= np.fmod(centre, quantum)
    for turn in range(len(rows)):
        row = rows[turn]
        quanta = np.int64(np.rint((target[row] - centre) * (1 / quantum)))
        tally = ((quanta << bits) + 1) * weights[row]
        scratch.tallies[row], weights[row] = tally, 0
        total += tally
    return total, centre, quantum, spread / quantum / max(_count(total, bits), 1)


@part
def _push(visit: Struct, position: int, start: int, stop: int, depth: int, tally: int, key: Any) -> None:
    visit.position, visit.start, visit.stop, visit.depth = position, start, stop, depth
    visit.tally, visit.key, visit.has_histogram = tally, key, False


@part
def _try_columns(
    coded: Columns, top: int, script: Indices, rules: GrowthRules, bits: int, scratch: Scratch
) -> int:
    """Draw columns for the node at `top` and fill their slots. Returns how many were not constant."""
    visit, order, features = scratch.pending[top], scratch.order, rules.features
    rows, key = scratch.rows[visit.depth & 1][visit.start : visit.stop], visit.key
    if visit.depth == 0 and len(scratch.histograms) and len(rows) >= HISTOGRAM_ROWS:
        _fill_histogram(coded, rows, scratch.tallies, scratch.histograms[0])
        visit.has_histogram = True
    for turn in range(0 if visit.has_histogram else len(rows)):
        scratch.node_tallies[turn] = scratch.tallies[rows[turn]]
    for column in range(len(order)):
        order[column] = column
    wanted = features if len(rows) > 2 else 1  # Every column that parts two rows does so equally well.
    may_group = visit.depth < SUBSET_DEPTH and _count(visit.tally, bits) >= 4 * rules.group_rows
    tried = used = _ZERO
    for turn in range(features if len(script) else len(order)):
        if len(script):
            column = script[0, turn]
        else:
            pick = unsigned(turn + _random_below(key, turn, len(order) - turn))
            column, order[pick] = order[pick], order[turn]
        constant = scratch.constant[column]
        if (constant.start <= visit.start) & (visit.stop <= constant.stop):
            continue
        first, slots = coded.starts[column], scratch.slots[unsigned(used) :]
        bins: Any = np.int64(coded.starts[column + 1] - first)
        by_level = may_group and coded.is_category[column] and bins > 3
        if visit.has_histogram:
            filled = _copy_slots(
                scratch.histograms[top][first:], bins, visit.tally, coded.by_row[rows[0], column], slots
            )
        elif len(coded.wide):
            filled = _read_slots(
                coded.wide, rows, column, bins, by_level, used, scratch.wide_node_codes, scratch
            )
        else:
            filled = _read_slots(
                coded.by_row, rows, column, bins, by_level, used, scratch.node_codes, scratch
            )
        if filled == 0:
            constant.start, constant.stop = visit.start, visit.stop
            continue
        drawn = scratch.drawn[tried]
        drawn.column, drawn.first, drawn.form = column, used, BINS if filled == bins else RANKS
        groups = _sort_levels(slots[:bins], used, visit, rules.group_rows, bits, scratch) if by_level else 0
        if groups:
            drawn.form, filled = LEVELS, groups
        tried, used = tried + 1, used + filled
        if tried == wanted:
            break
    scratch.drawn[tried].first = used
    return tried


@part
def _fill_histogram(coded: Columns, rows: Indices, tallies: Ints, histogram: Ints) -> None:
    """Sum the tallies of `rows` by bin, for every column."""
    for slot in range(len(histogram)):
        histogram[slot] = 0
    columns = coded.by_row.shape[1]
    blocks = (len(histogram) + CACHED_BINS - 1) // CACHED_BINS
    for start in range(0, len(rows), CACHED_ROWS):
        for block in range(blocks):
            first, last = unsigned(columns * block // blocks), unsigned(columns * (block + 1) // blocks)
            for turn in range(start, min(start + CACHED_ROWS, len(rows)), 4):
                for ahead in range(AHEAD, AHEAD + 4):
                    later = rows[unsigned(min(turn + ahead, len(rows) - 1))]
                    prefetch(coded.by_row, later * columns + first)
                    prefetch(coded.by_row, later * columns + last - 1)
                    prefetch(tallies, later)
                # Four rows share the loop's overhead.
                four = (
                    _row_at(turn, rows, tallies),
                    _row_at(turn + 1, rows, tallies),
                    _row_at(turn + 2, rows, tallies),
                    _row_at(turn + 3, rows, tallies),
                )
                for column in range(first, last):
                    bins = unsigned(coded.starts[column])
                    for row, tally in four:
                        histogram[bins + coded.by_row[row, column]] += tally


@part
def _row_at(turn: int, rows: Indices, tallies: Ints) -> tuple[Any, int]:
    """A row and its tally. Past the end, the last row at no weight."""
    row = rows[unsigned(min(turn, len(rows) - 1))]
    return row, tallies[row] * (turn < len(rows))


@part
def _copy_slots(histogram: Ints, bins: int, total: int, some_code: int, slots: Ints) -> int:
    """Fill a slot for each bin from the node's histogram. Returns how many; 0 for a constant column."""
    if histogram[some_code] == total:
        return 0
    for code in range(bins):
        slots[code] = histogram[code]
    return bins


@part
def _read_slots(
    by_row: CodeArray,
    rows: Indices,
    column: int,
    bins: int,
    by_bin: bool,
    used: int,
    codes: CodeArray,
    scratch: Scratch,
) -> int:
    """Fill a slot for each bin from the rows, or for each rank if they are few. Returns as `_copy_slots`."""
    tallies, slots = scratch.node_tallies, scratch.slots[unsigned(used) :]
    count, some_code, varies = len(rows), by_row[rows[0], column], 0
    for turn in range(count):
        code = codes[turn] = by_row[rows[turn], column]
        varies |= code ^ some_code
    if not varies:
        return 0
    if by_bin or count * (3 + count // LANES) >= 3 * bins:
        for turn in range(count):
            slots[codes[turn]] += tallies[turn]
        return bins
    _pad(codes, count)
    for turn in range(count):
        rank = _rank(codes, count, codes[turn])
        slots[rank] += tallies[turn]
        scratch.slot_codes[unsigned(used) + rank] = codes[turn]
    return count


@part
def _pad(codes: CodeArray, count: int) -> None:
    """Put the highest code after the first `count`, so that `_rank` may read whole vectors."""
    for lane in range(LANES):
        codes[unsigned(count + lane)] = -1


@part
def _rank(padded: CodeArray, count: int, code: Any) -> Any:
    """How many of `padded[:count]` are below `code`. Counting has no branch to mispredict, unlike sorting."""
    rank, lane = count_below(padded, 0, code), LANES
    while lane < count:
        rank += count_below(padded, lane, code)
        lane += LANES
    return unsigned(rank)


@part
def _sort_levels(slots: Ints, used: int, visit: Struct, fewest: int, bits: int, scratch: Scratch) -> int:
    """Order a category's slots by their mean in the node, so that a cut picks a subset of levels.

    Levels with few rows share the last slot, and the order is reversed at random so that they may join
    either end. Returns the number of slots, or 0 if too few levels stand alone and nothing was moved.
    """
    keys, tallies = scratch.sort_keys, scratch.gains
    mean, sign = (visit.tally >> bits) / _count(visit.tally, bits), 1 if visit.key & unsigned(1) else -1
    count, others = _ZERO, visit.tally
    for code in range(len(slots)):
        tally = tallies[code] = slots[code]
        rows = _count(tally, bits)
        if rows >= fewest:
            shift = sign * ((tally >> bits) - mean * rows) / (rows + fewest)
            # The bits of a float, rearranged to sort as an integer, with the code in the lowest byte.
            pattern = np.int64(np.float32(shift).view(np.int32))
            keys[count] = (pattern ^ (pattern >> 31 | 1 << 31)) & ~255 | code
            count, others = count + 1, others - tally
    if count < 2:
        return 0
    for code in range(len(slots)):
        slots[code] = others * (code == count)
    _pad(keys, count)
    for turn in range(count):
        rank, code = _rank(keys, count, keys[turn]), keys[turn] & 255
        slots[rank], scratch.slot_codes[unsigned(used) + rank] = tallies[code], code
    return count + (others != 0)


@part
def _as_float(small: Any) -> Any:
    """An integer below 2**52 as a float, by a bit trick that vector instructions can do."""
    return unsigned(small | unsigned(0x4330000000000000)).view(np.float64) - 2.0**52


@part
def _best_slot(
    tried: int, visit: Struct, rules: GrowthRules, needed: float, bits: int, scratch: Scratch
) -> int:
    """The first slot after which a cut lowers the squared error most, or -1 if none qualifies.

    A cut must leave `min_leaf` rows on each side and gain more than `needed`. Clears the slots.
    """
    slots, lefts, gains = scratch.slots, scratch.lefts, scratch.gains
    total, min_leaf = visit.tally, rules.min_leaf
    for turn in range(1, tried):
        slots[unsigned(scratch.drawn[turn].first)] -= total  # So one running sum serves all the columns.
    padded, left = (scratch.drawn[tried].first + PADDING - 1) & -PADDING, 0
    for slot in range(padded):
        left += slots[slot]
        lefts[slot] = left

    count, bias, most = float(_count(total, bits)), float(1 << (63 - bits)), 0
    mean = (total >> bits) / count
    for slot in range(padded):
        left_count = _as_float(unsigned(_count(lefts[slot], bits)))
        left_sum = _as_float((unsigned(lefts[slot]) ^ unsigned(1 << 63)) >> unsigned(bits)) - bias
        excess, right_count = left_sum - mean * left_count, count - left_count
        gain = excess * excess / (left_count * right_count)
        allowed = (left_count >= min_leaf) & (right_count >= min_leaf)
        # Positive floats order as their bits do, and the largest of some integers is found in parallel.
        pattern: Any = np.float64(gain if allowed else 0.0).view(np.int64)
        gains[slot], slots[slot], most = pattern, 0, max(most, pattern)

    if len(scratch.directions):
        most = _enforce_monotone(tried, mean, bits, scratch)
    if rules.random_cuts:
        most = _keep_random_cuts(tried, visit.key, scratch)
    best_gain = np.int64(most).view(np.float64)
    # Rounding to quanta can part equal means by one, which gains up to a quarter.
    if best_gain <= 0.25 or best_gain * count <= needed:
        return -1
    enough, best = np.float64(best_gain * (1 - TIE)).view(np.int64), 0
    while gains[unsigned(best)] < enough:
        best += 1
    return best


@part
def _enforce_monotone(tried: int, mean: float, bits: int, scratch: Scratch) -> int:
    """Zero the gain of each cut that goes against its column's direction. Returns the largest left."""
    most = 0
    for turn in range(tried):
        direction = scratch.directions[scratch.drawn[turn].column]
        for slot in range(scratch.drawn[turn].first, scratch.drawn[turn + 1].first):
            left = scratch.lefts[slot]
            if direction * ((left >> bits) - mean * _count(left, bits)) > 0:
                scratch.gains[slot] = 0
            most = max(most, scratch.gains[slot])
    return most


@part
def _keep_random_cuts(tried: int, key: Any, scratch: Scratch) -> int:
    """Keep one random cut of each column, as extremely randomised trees do. Returns the best gain."""
    gains, lefts, most = scratch.gains, scratch.lefts, 0
    for turn in range(tried):
        first, end, offered = scratch.drawn[turn].first, scratch.drawn[turn + 1].first, 0
        for slot in range(first, end):
            if slot > first and lefts[slot] == lefts[slot - 1]:
                gains[slot] = 0  # An empty slot stands for no value.
            offered += gains[slot] > 0
        passed = _random_below(~key, turn, offered)
        for slot in range(first, end):
            gain = gains[slot]
            gains[slot] = gain if passed == 0 else 0
            most, passed = max(most, gains[slot]), passed - (gain > 0)
    return most


@part
def _write_split(
    coded: Columns, best: int, tried: int, node: Struct, subsets: Bytes, scratch: Scratch
) -> Any:
    """Split `node` after slot `best`. Fills `subsets[0]`, or returns the last code to go left and the cut."""
    turn = 0
    for later in range(1, tried):
        turn += scratch.drawn[later].first <= best
    drawn, codes = scratch.drawn[turn], scratch.slot_codes
    node.column, node.kind = drawn.column, BY_SUBSET if drawn.form == LEVELS else BY_CUT
    if drawn.form == LEVELS:
        for byte in range(SUBSET_BYTES):
            subsets[0, byte] = 255
        for slot in range(drawn.first, best + 1):
            subsets[0, codes[slot] >> 3] ^= 1 << (codes[slot] & 7)
        return 0, 0.0
    after = best + 1
    while scratch.lefts[unsigned(after)] == scratch.lefts[unsigned(best)]:
        after += 1
    below, above = best - drawn.first, after - drawn.first
    if drawn.form == RANKS:
        below, above = np.int64(codes[best]), np.int64(codes[after])
    places = coded.places[coded.starts[drawn.column] :]
    middle = places[below] / 2 + places[above] / 2
    return below, middle if middle < places[above] else places[below]


@part
def _push_children(
    coded: Columns,
    top: int,
    node: Struct,
    below: int,
    subset: Bytes,
    left: int,
    max_depth: int,
    scripted: int,
    scratch: Scratch,
) -> None:
    """Partition the rows of the visit at `top`, and replace it by one to each child of `node`.

    A large child gets its histogram by subtracting its sibling's from its parent's.
    """
    visit = scratch.pending[top]
    start, stop, depth, right, key = visit.start, visit.stop, visit.depth + 1, visit.tally - left, visit.key
    rows, parted = scratch.rows[~depth & 1], scratch.rows[depth & 1]
    middle, inherits = start, visit.has_histogram and depth < max_depth
    if depth < max_depth and len(coded.wide):
        middle += _partition(rows[start:stop], coded.wide[:, node.column], below, subset, parted[start:stop])
    elif depth < max_depth:
        # A node without a histogram has just brought its rows into the cache.
        codes = coded.by_column[node.column] if visit.has_histogram else coded.by_row[:, node.column]
        middle += _partition(rows[start:stop], codes, below, subset, parted[start:stop])
    # The smaller child goes first, which keeps the stack, and so the histograms, few.
    left_first = scripted > 0 or middle - start <= stop - middle
    _push(
        scratch.pending[top + left_first],
        node.left + 0,
        start,
        middle,
        depth,
        left,
        _splitmix64(key - _GOLDEN),
    )
    _push(
        scratch.pending[top + 1 - left_first],
        node.left + 1,
        middle,
        stop,
        depth,
        right,
        _splitmix64(~key + _GOLDEN),
    )
    larger, smaller = scratch.pending[top], scratch.pending[top + 1]
    if inherits and larger.stop - larger.start >= HISTOGRAM_ROWS:
        rest, counted = scratch.histograms[top], scratch.histograms[top + 1]
        _fill_histogram(coded, parted[smaller.start : smaller.stop], scratch.tallies, counted)
        for slot in range(len(rest)):
            rest[slot] -= counted[slot]
        larger.has_histogram = True
        smaller.has_histogram = 2 * (smaller.stop - smaller.start) >= HISTOGRAM_ROWS


@part
def _partition(rows: Indices, codes: CodeArray, below: int, subset: Bytes, parted: Indices) -> int:
    """Put the rows that go left first, and count them. Writing each to both ends spares a branch."""
    low, last = 0, len(rows) - 1
    for turn in range(len(rows)):
        row = rows[turn]
        code = codes[row]
        parted[unsigned(low)] = parted[unsigned(last - turn + low)] = row
        low += ~subset[0, unsigned(code >> 3)] >> (code & 7) & 1 if len(subset) else code <= below
    return low
