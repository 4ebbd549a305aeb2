"""Estimating what share of some rows (the sought) is among other rows (the known), from their keys.

Each kind of key gives an estimate, and `overlap` takes the largest. `_share` makes one by these rules:

1. Rows match if their keys are equal.
2. A new row matches by chance as often as the known rows repeat each other.
3. Another shop or sensor can share a calendar, row numbers or a design. Where such a stranger could share
   what the key covers, the targets must agree more often than a stranger's would.
4. A coincidence is no more telling for being repeated. For a key of part of a row, or of a run, repeats among
   the sought rows raise the chance. For a key of the whole row, the distinct keys must pass rule 6 too.
5. Seasons repeat a pattern of rises and falls, which raises the odds of a chance match.
6. The matches must exceed chance by a Chernoff bound, with overlapping runs counted as one.
7. Matches that are too few for that are still stated, up to `SMALL_SHARE`, if chance could not make them.
8. A match in a sample stands for the rows that were not sampled.
"""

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
from deliverycli.stats import bernoulli_divergence

_EVIDENCE = math.log(1e4)  # the log odds against chance that a match needs, since many keys are tried
_NEARLY_ALL = 0.98  # of the targets agree, when the rows are the same and a few were corrected
_SAME_RANKS = 0.85  # two series that move together share fewer ranks than this
_SAME_NAMES = 0.5  # and two that rise with their row numbers agree in fewer targets than this
_RANK_SHIFT = 8  # half the ranks, as a quantile is unsure by about half of one over the root of the rows
_DEPENDENCE = 10  # columns move together, so rows tie more often than their columns suggest
_CLUMP = 6  # neighbouring runs overlap, so about this many match or miss together
_SEASONS = 3  # times the usual odds, at which a regular season repeats the rises and falls of a daily cycle
_MOST_SOUGHT = 50_000  # keys of one kind; more would only take longer


class Shares(NamedTuple):
    """The shares of the sought rows that were found."""

    same_target: float = 0.0
    any_target: float = 0.0  # also counts the rows that had another or a rescaled target


class _Comparison(NamedTuple):
    """One way of finding rows again."""

    kind: str  # of key, as `seal.keys` lists them
    bits: np.uint64  # of the key that are compared
    shared: Literal["nothing", "covered", "name", "all"]  # with a stranger; "all" is all but the target


class _Matches(NamedTuple):
    """What one comparison found. The keys hold only its bits."""

    sought: Hashes
    known: Hashes  # of all the known sketches, sorted
    hits: Bools  # of shape (known sketches, sought keys)
    alike: int  # sought rows that agree with a known one in what the key covers, whatever their target

    @property
    def matched(self) -> int:
        return int(self.hits.any(axis=0).sum())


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
    """The share of a study's test rows that were in any split of a study that was scored."""
    if _agree(own.test_sums, earlier.test_sums) or _agree(own.sums, earlier.sums):
        return Shares(1.0, 1.0)
    # A random split's other rows are like its test rows, and a small test alone may show too little.
    sought = [own.test, own.development] if is_random_split else [own.test]
    shares = overlap(sought, [earlier.test, earlier.development])
    return shares._replace(any_target=1.0) if _agree(own.sums_by_rank, earlier.sums_by_rank) else shares


def share_rows(first: Fingerprints, second: Fingerprints) -> bool:
    """Whether over `SMALL_SHARE` of either study's test or development rows are in the other study."""
    return any(
        is_among(sought, other.test, other.development)
        for one, other in ((first, second), (second, first))
        for sought in (one.test, one.development)
    )


def is_among(sought: Sketch, *known: Sketch) -> bool:
    """Whether over `SMALL_SHARE` of the sought rows are among the known ones, with any target."""
    return overlap([sought], known).any_target > SMALL_SHARE


def rows_among(sought: Sketch, *known: Sketch) -> int:
    """About how many of the sought rows are known with their target; 0 up to `SMALL_SHARE` of them."""
    share = overlap([sought], known).same_target
    return round(share * sought.rows) if share > SMALL_SHARE else 0


def overlap(sought: Sequence[Sketch], known: Sequence[Sketch]) -> Shares:
    """The share of the sought rows that are among the known ones."""
    # An edit can only spoil a key, so the largest share under any kind is the truest.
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
    """An upper bound on how often a new row has the inputs of one of `rows`, if two agree at rate `ties`."""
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
    divergence = bernoulli_divergence(found, chance)
    return (found - chance) / (1 - chance) if divergence > _EVIDENCE * (1 / tried + 2 / known) else 0.0


def keys_of(sketch: Sketch, kind: str) -> Hashes:
    sample = sketch.samples.get(kind)
    return np.frombuffer(sample.keys if sample else b"", "<u8")


def among(sought: Hashes, ordered: Hashes) -> Bools:
    """Whether each sought hash is in a sorted array, by binary search."""
    if not len(ordered):
        return np.zeros(len(sought), bool)
    return np.asarray(ordered.take(ordered.searchsorted(sought), mode="clip") == sought)


def _share(comparison: _Comparison, sought: Sequence[Sketch], known: Sequence[Sketch]) -> float:
    """The share of the sought rows that one comparison finds, by the module's rules in their order."""
    known = [sketch for sketch in known if comparison.kind in sketch.samples]
    if (found := _match(comparison, sought, known)) is None:
        return 0.0
    chance = _chance_of_a_match(comparison, found)
    if _may_be_a_stranger(comparison, found, chance, _strangers_agreement(comparison, sought, known)):
        return 0.0
    chance = _with_seasons(comparison, _with_sought_repeats(comparison, found, chance))
    share = _significant_share(comparison, found, chance)
    if not share or _rests_on_repeats(comparison, found, chance):
        return _too_few_to_refuse(comparison, found, chance, known[0].input_ties)
    return _scaled_to_all_rows(share, comparison, found, known)


def _match(comparison: _Comparison, sought: Sequence[Sketch], known: Sequence[Sketch]) -> _Matches | None:
    """Rule 1: the equal keys, or None if no sought row agrees with a known one even without its target."""
    kind, bits, _ = comparison
    keys = np.concatenate([keys_of(sketch, kind) for sketch in sought])
    keys = keys[:: len(keys) // _MOST_SOUGHT + 1]
    alike = int(np.any([among(keys & COVERED, keys_of(s, kind) & COVERED) for s in known], axis=0).sum())
    if not alike:
        return None
    theirs = [np.sort(keys_of(sketch, kind) & bits) for sketch in known]
    hits = np.array([among(keys & bits, ordered) for ordered in theirs])
    return _Matches(keys & bits, np.sort(np.concatenate(theirs)), hits, alike)


def _chance_of_a_match(comparison: _Comparison, found: _Matches) -> float:
    """Rule 2: how often a new row would match, judging by the repeats among the known rows."""
    chance = _repeat_share(found.known)
    if comparison.shared != "covered":
        return chance
    # A key may cover one coarse cell in some rows and much more in others, and the mix changes with the
    # dates. So each sought row is also judged by the known rows that agree in what its key covers.
    covered, groups, sizes = np.unique(found.known & COVERED, return_inverse=True, return_counts=True)
    shares, own = np.bincount(groups, _repeats(found.known)) / sizes, found.sought & COVERED
    return max(chance, float(shares[covered.searchsorted(own[among(own, covered)])].sum() / len(own)))


def _may_be_a_stranger(comparison: _Comparison, found: _Matches, chance: float, agreement: float) -> bool:
    """Rule 3: whether no more targets agree than a stranger's `agreement` explains."""
    if comparison.shared == "nothing":
        return False
    # Rows that are common to any such file say nothing of whether this one is a stranger's.
    common = chance * len(found.sought)
    agreeing = found.matched - common
    comparable = (len(found.sought) if comparison.shared == "all" else found.alike) - common
    if comparison.shared != "name" and agreeing >= _NEARLY_ALL * comparable:
        return False
    return comparable <= 0 or not beyond_chance(agreeing, comparable, agreement)


def _with_sought_repeats(comparison: _Comparison, found: _Matches, chance: float) -> float:
    """Rule 4, for parts and runs: the chance, raised to the share of sought keys that repeat."""
    # A part may cover one coarse cell, which a few rows of any other file match for all of these.
    if comparison.shared == "nothing" or comparison.kind in PARTS:
        return max(chance, _repeat_share(np.sort(found.sought)))
    return chance


def _rests_on_repeats(comparison: _Comparison, found: _Matches, chance: float) -> bool:
    """Rule 4, for whole rows: whether chance explains the matches once each distinct key counts once."""
    if comparison.shared != "all":
        return False
    distinct, known = np.unique(found.sought), len(found.known)
    return not beyond_chance(
        int(among(distinct, found.known).sum()), len(distinct), max(chance, 1 / known), known
    )


def _with_seasons(comparison: _Comparison, chance: float) -> float:
    """Rule 5: the chance, at `_SEASONS` times the odds for a pattern that is compared without its target."""
    is_bare_pattern = (comparison.kind, comparison.bits) == ("pattern", COVERED)
    return _SEASONS * chance / (1 + (_SEASONS - 1) * chance) if is_bare_pattern else chance


def _significant_share(comparison: _Comparison, found: _Matches, chance: float) -> float:
    """Rule 6: the share of matches beyond chance, which is taken as at least one in all the known rows."""
    clump, known = _CLUMP if comparison.shared == "nothing" else 1, len(found.known)
    return beyond_chance(
        found.matched / clump, len(found.sought) / clump, max(chance, 1 / known), known / clump
    )


def _too_few_to_refuse(comparison: _Comparison, found: _Matches, chance: float, input_ties: float) -> float:
    """Rule 7: the small share to state where rows have the same target and the same, finely graded inputs."""
    by_chance = coincidence(input_ties, len(found.known)) * len(found.sought)
    if (comparison.kind, comparison.bits) != ("inputs", WITH_TARGET) or chance or by_chance >= SMALL_SHARE:
        return 0.0
    return min(found.matched / len(found.sought), SMALL_SHARE)


def _scaled_to_all_rows(
    share: float, comparison: _Comparison, found: _Matches, known: Sequence[Sketch]
) -> float:
    """Rule 8: the share, with each match weighted by the inverse of its sketch's sampling rate."""
    scales = np.array([sketch.rows / sketch.samples[comparison.kind].rows for sketch in known])
    return min(1.0, share * float(found.hits.sum(axis=1) @ scales) / int(found.hits.sum()))


def _strangers_agreement(comparison: _Comparison, sought: Sequence[Sketch], known: Sequence[Sketch]) -> float:
    """The share of its targets that another series with the same calendar might have in common."""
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


def _repeats(ordered: Hashes) -> Bools:
    """Whether each of the sorted hashes equals a neighbour."""
    same = ordered[1:] == ordered[:-1]
    return np.asarray(np.append(same, False) | np.append(False, same))


def _agree(sums: Sequence[str], others: Sequence[str]) -> bool:
    """Whether most of the narrower file's column sums are among the other's."""
    # One coarse column can agree by luck.
    return 2 * (Counter(sums) & Counter(others)).total() > min(len(sums), len(others))
