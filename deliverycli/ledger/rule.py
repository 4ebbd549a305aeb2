"""The once-only rule, the same for every kind of ledger. It reads and writes nothing."""

from enum import Enum, IntEnum, auto

from deliverycli.ledger.records import Standing

SMALL_SHARE = 0.05  # cleaning a file moves a few rows across a split's edge; up to here that is only stated


class Reuse(IntEnum):
    """What an earlier test or look means for these test rows, mildest first."""

    NONE = 0
    SMALL = auto()  # it held no more than `SMALL_SHARE` of them
    MONITORED = auto()  # a tested model was scored on them, and no choice has been made since
    DISCLOSED = auto()  # they were looked at, and a reason was given at the time
    DOUBTFUL = auto()  # they were looked at, or scored for another target
    SPENT = auto()  # they were scored for this target


class Precedent(Enum):
    """Where a claim with this very procedure stands already."""

    NOWHERE = auto()
    THIS_LEDGER = auto()
    ANOTHER_LEDGER = auto()
    OUTRANKED = auto()  # in another ledger, while this one has given the rows to another model


class Decision(Enum):
    REPLAY = auto()  # nothing is written, and the result keeps its standing
    CARRY_OVER = auto()  # the same, but the claim is copied into this ledger
    CONFIRMATORY = auto()
    QUALIFIED = auto()
    EXPLORATORY = auto()
    REFUSE_AS_DOUBTFUL = auto()
    REFUSE_AS_SPENT = auto()


def decide(precedent: Precedent, reuse: Reuse, asked: Standing) -> Decision:
    """What a test may do, given the worst `reuse` of its rows and the standing that its flags ask for."""
    if precedent is Precedent.THIS_LEDGER:
        return Decision.REPLAY
    if precedent is Precedent.ANOTHER_LEDGER:
        return Decision.CARRY_OVER
    if asked == "exploratory":
        return Decision.EXPLORATORY
    if reuse is Reuse.SPENT:
        return Decision.REFUSE_AS_SPENT
    if asked == "qualified" or reuse is Reuse.DISCLOSED:
        return Decision.QUALIFIED
    if reuse is Reuse.DOUBTFUL:
        return Decision.REFUSE_AS_DOUBTFUL
    return Decision.CONFIRMATORY


def reuse_by_test(same_target: float, any_target: float) -> Reuse:
    """The reuse, from the shares of the test rows that a scored study held with this target and any."""
    return Reuse.SPENT if same_target > SMALL_SHARE else reuse_by_look(any_target, disclosed=False)


def reuse_by_monitoring(share: float, chose_since: bool) -> Reuse:
    """The reuse by `monitor`, which can flatter a test only through a later choice."""
    reuse = reuse_by_look(share, disclosed=False)
    return Reuse.MONITORED if reuse is Reuse.DOUBTFUL and not chose_since else reuse


def reuse_by_look(share: float, disclosed: bool) -> Reuse:
    if share > SMALL_SHARE:
        return Reuse.DISCLOSED if disclosed else Reuse.DOUBTFUL
    return Reuse.SMALL if share else Reuse.NONE
