"""The uses that a split does not test, and how much a model's error grows in each."""

import math

from deliverycli.models.records import Leaderboard
from deliverycli.protocol.schema import QuestionKind
from deliverycli.records import Record


class Limit(Record):
    """A use that the split does not test, with a small forest's mean absolute errors on training rows."""

    kind: QuestionKind
    columns: tuple[str, ...]
    tested: float  # in the use that the split does test
    other: float

    def own_error(self, board: Leaderboard | None) -> float:
        """The winner's mean absolute error in the use that is tested; before any selection, the forest's."""
        return (board and (board.winner.score if board.metric == "mae" else board.deviation)) or self.tested

    def growth(self, board: Leaderboard | None) -> float:
        """The factor by which the winner's error grows in the other use.

        What that use adds to the forest's error, in quadrature, is added to the winner's in the same way.
        """
        own = min(self.own_error(board), self.tested)
        added = self.other * math.sqrt(1 - (self.tested / self.other) ** 2)
        return math.hypot(1, added / own) if own else 1.0


class Limits(Record):
    """The part of the audit's result that prediction intervals draw on."""

    limits: tuple[Limit, ...] = ()
