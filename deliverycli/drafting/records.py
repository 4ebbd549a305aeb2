"""What `init` wrote."""

from deliverycli.audit.records import Question
from deliverycli.records import Record


class Proposal(Record):
    subject: str  # a column, or a key of the protocol
    setting: str  # as the draft spells it, such as "role: after"
    reason: str


class Drafted(Record):
    path: str
    name: str
    target: str
    features: int
    proposals: tuple[Proposal, ...]
    questions: tuple[Question, ...]  # all that a terminal would be asked
    doubts: tuple[str, ...]  # about how the file was read; each is marked ASK in the draft


class Copied(Record):
    path: str  # the protocol
    data_files: tuple[str, ...]  # copied along with it
    missing_files: tuple[str, ...]  # named and not shipped; the protocol's first comment says where they are
