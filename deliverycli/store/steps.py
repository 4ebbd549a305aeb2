"""The steps of a study, and what each rests on."""

from enum import StrEnum
from typing import NamedTuple


class Step(StrEnum):
    """In running order; a step's value is its folder's name."""

    DATA = "data"
    AUDIT = "audit"
    SELECT = "select"
    FREEZE = "freeze"
    TEST = "test"
    STRESS = "stress"
    REPORT = "report"

    @property
    def needs(self) -> list["Step"]:
        """The steps that must be done and unchanged before this one runs."""
        order = list(Step)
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


_INPUTS = {
    Step.DATA: _Inputs((), ("columns", "data")),
    Step.AUDIT: _Inputs((Step.DATA,), ("task", "audit", "side_inputs")),
    # The audit only gates the selection, so rewording the task refits nothing.
    Step.SELECT: _Inputs((Step.DATA,), ("objective", "candidates", "selection")),
    # The frozen model is used without its ancestors, so it records every section that shaped it.
    Step.FREEZE: _Inputs(
        (Step.AUDIT, Step.SELECT), ("columns", "data", "objective", "candidates", "selection", "test")
    ),
    # A result must be carried over to a ledger that is named later.
    Step.TEST: _Inputs((Step.FREEZE,), ("ledger",)),
    Step.STRESS: _Inputs((Step.FREEZE,), ("stress",)),
    # The report reads whichever steps are done.
    Step.REPORT: _Inputs((), ("name", "task", "columns", "test", "explore", "stress")),
}

OPTIONAL_SECTIONS = ("objective",)
"""A manifest lists one of these only if the protocol has it."""

STUDY_STEPS = [step for step in Step if step != Step.REPORT]
