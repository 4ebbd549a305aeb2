"""Every way a command can fail, with its exit code."""

from typing import ClassVar


class Failure(Exception):
    """A failure that users can act on: `message` gives the cause and the place, `hint` the remedy."""

    kind: ClassVar[str]
    exit_code: ClassVar[int]

    def __init__(self, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}"


class CheckFailed(Failure):
    """The study failed an audit check or a `require` line."""

    kind, exit_code = "check", 1
    report: object = None  # for callers of `deliverycli.run`


class UsageError(Failure):
    """The command line, or the environment it runs in, cannot be used."""

    kind, exit_code = "usage", 2


class ProtocolError(Failure):
    """The protocol cannot be used."""

    kind, exit_code = "protocol", 2


class DataError(Failure):
    """A data file cannot be used."""

    kind, exit_code = "data", 2


class CandidateError(Failure):
    """A candidate cannot be fitted, stored or asked for predictions."""

    kind, exit_code = "candidate", 2


class ChainError(Failure):
    """An earlier step is missing, stale or altered."""

    kind, exit_code = "chain", 3


class SealError(Failure):
    """The test rows are spent, or in doubt."""

    kind, exit_code = "seal", 4


class LedgerError(Failure):
    """The ledger cannot be reached, read or trusted; running again is safe."""

    kind, exit_code = "ledger", 5


class DiskError(Failure):
    """The disk refused a read or a write; running again is safe."""

    kind, exit_code = "disk", 5


class ClusterError(Failure):
    """The cluster failed; running again is safe."""

    kind, exit_code = "cluster", 5


class Bug(Failure):
    """Anything that was not foreseen."""

    kind, exit_code = "bug", 70
