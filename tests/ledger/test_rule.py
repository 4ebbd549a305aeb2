"""The once-only rule, case by case."""

import pytest

from deliverycli.ledger.rule import (
    Decision,
    Precedent,
    Reuse,
    decide,
    reuse_by_look,
    reuse_by_monitoring,
    reuse_by_test,
)

ASKED = ("confirmatory", "qualified", "exploratory")
# The worst reuse, and what is decided with no flag, with --disclose and with --exploratory.
TABLE = """
NONE       CONFIRMATORY        QUALIFIED        EXPLORATORY
SMALL      CONFIRMATORY        QUALIFIED        EXPLORATORY
MONITORED  CONFIRMATORY        QUALIFIED        EXPLORATORY
DISCLOSED  QUALIFIED           QUALIFIED        EXPLORATORY
DOUBTFUL   REFUSE_AS_DOUBTFUL  QUALIFIED        EXPLORATORY
SPENT      REFUSE_AS_SPENT     REFUSE_AS_SPENT  EXPLORATORY
"""


@pytest.mark.parametrize("precedent", [Precedent.NOWHERE, Precedent.OUTRANKED])
def test_a_new_procedure_is_judged_by_the_worst_reuse(precedent):
    found = [
        [reuse.name, *(decide(precedent, reuse, asked).name for asked in ASKED)] for reuse in sorted(Reuse)
    ]
    assert found == [line.split() for line in TABLE.strip().splitlines()]


@pytest.mark.parametrize(
    ("precedent", "decision"),
    [(Precedent.THIS_LEDGER, Decision.REPLAY), (Precedent.ANOTHER_LEDGER, Decision.CARRY_OVER)],
)
def test_a_known_procedure_keeps_its_result_whatever_is_asked(precedent, decision):
    assert {decide(precedent, reuse, asked) for reuse in Reuse for asked in ASKED} == {decision}


@pytest.mark.parametrize(
    ("same_target", "any_target", "reuse"),
    [
        (0, 0, Reuse.NONE),
        (0.05, 0.05, Reuse.SMALL),
        (0.051, 0.051, Reuse.SPENT),
        (0.05, 0.051, Reuse.DOUBTFUL),
        (0, 1, Reuse.DOUBTFUL),
    ],
)
def test_a_scored_study_spends_over_a_twentieth_of_the_rows(same_target, any_target, reuse):
    assert reuse_by_test(same_target, any_target) is reuse


def test_monitored_rows_are_in_doubt_only_after_a_choice():
    found = [reuse_by_monitoring(share, chose) for share in (0, 0.05, 0.051) for chose in (False, True)]
    assert found == [Reuse.NONE, Reuse.NONE, Reuse.SMALL, Reuse.SMALL, Reuse.MONITORED, Reuse.DOUBTFUL]


def test_a_look_never_spends_rows():
    assert [reuse_by_look(1, disclosed) for disclosed in (False, True)] == [Reuse.DOUBTFUL, Reuse.DISCLOSED]
