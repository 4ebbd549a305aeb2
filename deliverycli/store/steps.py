"""The steps of a study, and what each rests on."""

from enum import StrEnum
from typing import NamedTuple

SEALED = "test.sealed.parquet"  # the data step's file of test rows


class Step(StrEnum):
    """In running order; a step's value is its folder's name."""

    DATA = "data"
    AUDIT = "audit"
    SELECT = "select"
    FREEZE = "freeze"
    TEST = "test"
    STRESS = "stress"
    REPORT = "report"
    REFIT = "refit"  # only when asked for, and no result rests on it

    @property
    def needs(self) -> list["Step"]:
        """The steps that must be done and unchanged before this one runs."""
        order = list(Step)
        if self == Step.REFIT:
            return [*Step.TEST.needs, Step.TEST]
        return [] if self == Step.REPORT else order[: min(order.index(self), order.index(Step.TEST))]

    @property
    def reads(self) -> tuple["Step", ...]:
        return _INPUTS[self].steps

    @property
    def sections(self) -> tuple[str, ...]:
        return _INPUTS[self].sections


class _Inputs(NamedTuple):
    steps: tuple[Step, ...]
    sections: tuple[str, ...]


# A model is used without its ancestors, so it records every section that shaped it.
_OF_A_MODEL = ("columns", "data", "objective", "candidates", "selection", "test")

_INPUTS = {
    Step.DATA: _Inputs((), ("columns", "data")),
    Step.AUDIT: _Inputs((Step.DATA,), ("task", "answers", "audit", "side_inputs")),
    # The audit only gates the selection, so rewording the task refits nothing.
    Step.SELECT: _Inputs((Step.DATA,), ("objective", "candidates", "selection")),
    Step.FREEZE: _Inputs((Step.AUDIT, Step.SELECT), _OF_A_MODEL),
    # A result must be carried over to a ledger that is named later.
    Step.TEST: _Inputs((Step.FREEZE,), ("ledger",)),
    Step.STRESS: _Inputs((Step.FREEZE,), ("stress",)),
    # The report reads whichever steps are done.
    Step.REPORT: _Inputs((), ("name", "task", "columns", "test", "explore", "stress")),
    # The freeze fixes the test rows too, and unlike the test it holds no date.
    Step.REFIT: _Inputs((Step.FREEZE,), _OF_A_MODEL),
}

OPTIONAL_SECTIONS = ("objective", "answers")
"""A manifest lists one of these only if the protocol has it."""

STUDY_STEPS = [step for step in Step if step not in (Step.REPORT, Step.REFIT)]
