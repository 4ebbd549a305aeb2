"""The two rounds of a study with a reserve.

1. A reserve is declared before the first test, and holds no scored row.
2. Round 2 needs the first test's result, since it opens those rows to development.
3. Its test rows are the reserve: no edit may bring in rows that round 1 scored.
"""

import math
from collections.abc import Sequence

from deliverycli.errors import SealError
from deliverycli.ledger.entries import Scoring
from deliverycli.ledger.records import Fingerprints
from deliverycli.ledger.rule import Reuse
from deliverycli.seal.live import known_scorings
from deliverycli.seal.overlap import share_rows
from deliverycli.seal.reuse import Matcher
from deliverycli.seal.sealed_rows import SealedKeys, Splits
from deliverycli.store.study import Study


def check_round(study: Study, keys: SealedKeys, splits: Splits) -> None:
    """Holds a new split to the module's rules. Under a custodian's seal, `seal` has done so."""
    if not study.protocol.data.reserve or study.has_custodian:
        return
    known, matchers = known_scorings(study), [Matcher(study, each, lambda: splits) for each in keys.sets]
    if study.protocol.data.round:
        _refuse_moved_reserve(matchers[0], first_round(study, keys.rows, known))
    elif not any(_reserve_digest(scoring) == matchers[1].keys.rows.test.digest for scoring in known):
        _refuse_late_reserve(matchers[0], matchers[1], known)


def first_round(study: Study, rows: Fingerprints, known: Sequence[Scoring]) -> Scoring:
    """The finished test whose reserve these test rows are. Raises `SealError` if there is none."""
    finished = [scoring for scoring in known if scoring.result and _reserve_digest(scoring) is not None]
    # Once rows were added, the reserve is no longer the very same.
    same = [one for one in finished if _reserve_digest(one) == rows.test.digest]
    found = same or [one for one in finished if one.claim.keys and share_rows(one.claim.keys, rows)]
    if not found:
        raise SealError(
            "round 2 follows a test that was made with a reserve, and the ledger has no result of one. "
            "Nothing was changed.",
            f"Remove data.round, and run the first test: {study.command('run', '--final')}\n"
            "If that was run on another machine, bring its runs folder, or name the ledger that it used.",
        )
    standing = [scoring for scoring in found if scoring.claim.ruling.standing != "exploratory"]
    return standing[-1] if standing else found[0]


def _reserve_digest(scoring: Scoring) -> str | None:
    return keys.reserve.digest if (keys := scoring.claim.keys) and keys.reserve else None


def _refuse_late_reserve(test: Matcher, reserve: Matcher, known: Sequence[Scoring]) -> None:
    for scoring in known:
        had_reserve = _reserve_digest(scoring) is not None
        sought = [reserve] if had_reserve else [reserve, test]
        if any(one.scored(scoring.claim).reuse is Reuse.SPENT for one in sought):
            raise SealError(
                f"a reserve cannot be {'changed' if had_reserve else 'added'} after a test.\n"
                f"  These rows were scored by {scoring.as_earlier(same_rows=True)}.",
                "Put back the file and the data section of that test, and then set data.round: 2."
                if had_reserve
                else "Remove data.reserve. For a new claim, bring new test rows that played no part.",
            )


def _refuse_moved_reserve(test: Matcher, first: Scoring) -> None:
    if (use := test.scored(first.claim)).reuse is not Reuse.SPENT:
        return
    # Added rows move the edge of a small reserve. A smaller share lies within the old edge.
    unused = (test.study.protocol.data.reserve or 0) * (1 - use.overlap.rows / test.keys.rows.test.rows)
    smaller = math.floor(1000 * unused) / 1000
    raise SealError(
        f"these are not the rows that round 1 kept in reserve: {use.overlap}. Nothing was changed.",
        "Put back the file and the data section of that test, and change only data.round."
        + (f"\nIf you have only added rows, lower data.reserve to {smaller:g}." if smaller else ""),
    )
