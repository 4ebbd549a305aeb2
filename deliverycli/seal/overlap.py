"""What share of some rows is among other rows, judged from their keys and allowing for chance."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from deliverycli.arrays import Bools
from deliverycli.data.hashing import Hashes
from deliverycli.ledger.records import Fingerprints, Sketch
from deliverycli.ledger.rule import SMALL_SHARE
from deliverycli.seal.keys import COVERED, PARTS, WITH_RANK, WITH_TARGET

_EVIDENCE = math.log(1e4)  # the odds against chance that a match needs, since many keys are tried
_ALL = 0.98  # of the targets agree, when the rows are the same and a few were corrected
_SAME_RANKS = 0.85  # two series that move together share fewer ranks than this
_SAME_NAMES = 0.5  # and two that rise with their row numbers agree in fewer targets than this
_RANK_SHIFT = 8  # half the ranks, as a quantile is unsure by about half of one over the root of the rows
_DEPENDENCE = 10  # columns move together, so rows tie more often than their columns suggest
_CLUMP = 6  # neighbouring runs overlap, so about this many match or miss together
_SEASONS = 3  # times the usual odds, at which a regular season repeats the rises and falls of a daily cycle
_MOST_SOUGHT = 50_000


class Shares(NamedTuple):
    same_target: float = 0.0
    any_target: float = 0.0  # also counts the rows that had another or a rescaled target


class _Comparison(NamedTuple):
    """One way of finding rows again. Another shop or sensor can share a calendar, row numbers or a design,
    so `shared` says what such a stranger may have in common with these rows: what the key covers, or all of
    a row but its target. Rows then count only if their targets agree more often than a stranger's would.
    """

    kind: str
    bits: np.uint64
    shared: Literal["nothing", "covered", "name", "all"]


_COMPARISONS = (
    _Comparison("row", WITH_TARGET, "all"),
    _Comparison("row", COVERED, "all"),
    _Comparison("id", WITH_TARGET, "name"),
    _Comparison("time", WITH_TARGET, "name"),
    _Comparison("run", WITH_TARGET, "nothing"),
    _Comparison("pattern", WITH_TARGET, "nothing"),
    _Comparison("pattern", COVERED, "nothing"),
    *(_Comparison(kind, bits, "covered") for kind in ("inputs", *PARTS) for bits in (WITH_TARGET, WITH_RANK)),
)


def with_scored(own: Fingerprints, earlier: Fingerprints, is_random_split: bool) -> Shares:
    """How many of a study's test rows were in any split of a study that was scored."""
    if _agree(own.test_sums, earlier.test_sums) or _agree(own.sums, earlier.sums):
        return Shares(1.0, 1.0)
    # A random split's other rows are like its test rows, and a small test alone may show too little.
    sought = [own.test, own.development] if is_random_split else [own.test]
    shares = overlap(sought, [earlier.test, earlier.development])
    return shares._replace(any_target=1.0) if _agree(own.sums_by_rank, earlier.sums_by_rank) else shares


def share_rows(first: Fingerprints, second: Fingerprints) -> bool:
    """Whether over `SMALL_SHARE` of either study's test or development rows are in the other study."""
    return any(
        overlap([sought], [other.test, other.development]).any_target > SMALL_SHARE
        for one, other in ((first, second), (second, first))
        for sought in (one.test, one.development)
    )


def overlap(sought: Sequence[Sketch], known: Sequence[Sketch]) -> Shares:
    """An edit can only spoil a key, so the largest share under any kind is the truest."""
    found = {comparison: _share(comparison, sought, known) for comparison in _COMPARISONS}
    same_target = {c.kind: share for c, share in found.items() if c.bits == WITH_TARGET}
    # Only an exact key counts every row, so it is believed unless another finds far more.
    exact = max(same_target["row"], same_target["inputs"])
    shares = max(same_target.values()), max(found.values())
    return Shares(*(exact if 2 * exact >= share else share for share in shares))


def exact_matches(sought: Hashes, known: Hashes, usual: float, seen: int, ties: float = 1.0) -> Bools:
    """Which rows have a known hash; none if chance explains as many.

    `usual` is how often other rows had one, of `seen` in all. Where none did, `ties` (how often two rows
    would agree) may show chance to be so small that a single match counts.
    """
    known = np.sort(known)
    hits, chance = among(sought, known), max(_repeat_share(known), usual)
    if chance or coincidence(ties, len(known)) > 1 / seen:
        return hits & bool(beyond_chance(int(hits.sum()), len(sought), max(chance, 1 / seen), seen))
    return hits & bool(beyond_chance(int(hits.sum()), len(sought), coincidence(ties, len(known))))


def coincidence(ties: float, rows: int) -> float:
    """At most how often a new row has the inputs of one of so many."""
    return min(1.0, _DEPENDENCE * ties * rows)


def beyond_chance(hits: float, tried: float, chance: float, known: float = math.inf) -> float:
    """The share of the rows tried that are the same rows; 0 if chance explains their hits.

    `chance` is how often an unrelated row hits, as measured on `known` rows.
    """
    if hits <= chance * tried:
        return 0.0
    found = hits / tried
    if not chance:
        return found
    # Chernoff's bound, on as many rows as would be as uncertain as the two measurements together.
    pairs = ((found, chance), (1 - found, 1 - chance))
    divergence = sum(seen * math.log(seen / expected) for seen, expected in pairs if seen)
    return (found - chance) / (1 - chance) if divergence > _EVIDENCE * (1 / tried + 2 / known) else 0.0


def keys_of(sketch: Sketch, kind: str) -> Hashes:
    sample = sketch.samples.get(kind)
    return np.frombuffer(sample.keys if sample else b"", "<u8")


def among(sought: Hashes, ordered: Hashes) -> Bools:
    if not len(ordered):
        return np.zeros(len(sought), bool)
    return np.asarray(ordered.take(ordered.searchsorted(sought), mode="clip") == sought)


def _share(comparison: _Comparison, sought: Sequence[Sketch], known: Sequence[Sketch]) -> float:
    kind, bits, shared = comparison
    keys = np.concatenate([keys_of(sketch, kind) for sketch in sought])
    keys = keys[:: len(keys) // _MOST_SOUGHT + 1]
    known = [sketch for sketch in known if kind in sketch.samples]
    alike = int(np.any([among(keys & COVERED, keys_of(s, kind) & COVERED) for s in known], axis=0).sum())
    if not alike:
        return 0.0

    theirs = [np.sort(keys_of(sketch, kind) & bits) for sketch in known]
    hits = np.array([among(keys & bits, ordered) for ordered in theirs])
    matched, pooled = int(hits.any(axis=0).sum()), np.sort(np.concatenate(theirs))
    repeats = _repeat_share(pooled)
    if shared == "covered":
        repeats = max(repeats, _repeats_among_alike(keys, pooled))
    # Rows that are common to any such file say nothing of whether this one is a stranger's.
    common = repeats * len(keys)
    comparable = (len(keys) if shared == "all" else alike) - common
    if shared != "nothing" and (shared == "name" or matched - common < _ALL * comparable):
        stranger = _strangers_agreement(comparison, sought, known)
        if comparable <= 0 or not beyond_chance(matched - common, comparable, stranger):
            return 0.0
    # A part may cover one coarse cell, which a few rows of any other file match for all of these.
    if shared == "nothing" or kind in PARTS:
        repeats = max(repeats, _repeat_share(np.sort(keys & bits)))
    if (kind, bits) == ("pattern", COVERED):
        repeats = _SEASONS * repeats / (1 + (_SEASONS - 1) * repeats)
    clump = _CLUMP if shared == "nothing" else 1
    chance = max(repeats, 1 / len(pooled))
    share = beyond_chance(matched / clump, len(keys) / clump, chance, len(pooled) / clump)
    if share and shared == "all":
        # A coincidence is no more telling for being repeated in many rows.
        distinct = np.unique(keys & bits)
        share *= bool(beyond_chance(int(among(distinct, pooled).sum()), len(distinct), chance, len(pooled)))
    is_fine = not repeats and coincidence(known[0].input_ties, len(pooled)) * len(keys) < SMALL_SHARE
    if not share and is_fine and (kind, bits) == ("inputs", WITH_TARGET):
        return min(matched / len(keys), SMALL_SHARE)  # too few to refuse, and still worth stating
    # A hit in a sample stands for the rows that were not sampled.
    scales = np.array([sketch.rows / sketch.samples[kind].rows for sketch in known])
    return min(1.0, share * float(hits.sum(axis=1) @ scales) / int(hits.sum())) if share else 0.0


def _strangers_agreement(comparison: _Comparison, sought: Sequence[Sketch], known: Sequence[Sketch]) -> float:
    """How many of its targets another series with the same calendar might have in common with this one."""
    # Series that move together tie more often than two random rows do; the root allows for that.
    ties = math.sqrt(max(sketch.ties for sketch in known))
    if comparison.bits != WITH_RANK:
        return max(ties, _SAME_NAMES) if comparison.shared == "name" else ties
    # Rows that come or go shift the others' ranks, the more so the fewer there are.
    sizes = {sum(sketch.rows for sketch in side) for side in (sought, known)}
    shifted = 1 - _RANK_SHIFT / math.sqrt(min(sizes)) if len(sought) == len(sizes) == 2 else 1.0
    return max(ties, min(shifted, _SAME_RANKS))


def _repeat_share(ordered: Hashes) -> float:
    """The share of rows that repeat another, which is also the chance that a new row repeats one of them."""
    return float(np.mean(_repeats(ordered))) if len(ordered) else 0.0


def _repeats_among_alike(sought: Hashes, ordered: Hashes) -> float:
    """The same chance, judged for each sought row from the known ones that agree in what its key covers.

    A key may cover one coarse cell in some rows and much more in others, and the mix changes with the dates.
    """
    covered, kinds, sizes = np.unique(ordered & COVERED, return_inverse=True, return_counts=True)
    shares = np.bincount(kinds, _repeats(ordered)) / sizes
    own = sought & COVERED
    return float(shares[covered.searchsorted(own[among(own, covered)])].sum() / len(sought))


def _repeats(ordered: Hashes) -> Bools:
    same = ordered[1:] == ordered[:-1]
    return np.asarray(np.append(same, False) | np.append(False, same))


def _agree(sums: Sequence[str], others: Sequence[str]) -> bool:
    """One coarse column can agree by luck, so most of the narrower file's must."""
    return 2 * (Counter(sums) & Counter(others)).total() > min(len(sums), len(others))
