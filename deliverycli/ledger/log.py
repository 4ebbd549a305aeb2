"""A ledger as a checked chain of entries that only grows, on any storage."""

import secrets
import time
from collections.abc import Callable
from typing import Protocol

from deliverycli.errors import LedgerError
from deliverycli.ledger.entries import (
    ENTRY_NAME,
    Body,
    Entry,
    damaged,
    decode,
    decode_next,
    encode,
    entry_name,
)
from deliverycli.ledger.folder import Folder
from deliverycli.ledger.records import Start, now

_PAUSES = (0.1, 0.4)  # seconds before offering again, when a refusal may be a rival's passing lock


class Storage(Protocol):
    """What a place must offer to hold a ledger. Neither its label nor its address holds credentials."""

    label: str  # for people
    address: str  # the same from any folder on this machine

    def names(self) -> list[str]:
        """The files there now; none if there is no ledger."""

    def load(self, names: list[str]) -> list[bytes]:
        """Files that `names` has just listed."""

    def offer(self, name: str, content: bytes) -> None:
        """Adds a file unless its name is taken. Even after an error, it may have landed."""


class Log:
    def __init__(self, storage: Storage, copy: Folder | None = None, create_command: str = "") -> None:
        """`copy` keeps every entry that this machine has seen, and so shows a ledger that was rewound."""
        self.storage = storage
        self.entries: list[Entry] = []
        self._copy = copy
        self._create_command = create_command

    def is_kept_in(self, folder: Folder) -> bool:
        return folder.address == (self._copy or self.storage).address

    def read(self) -> list[Entry]:
        """All the entries there now. A shared ledger must exist, and hold all that it ever held."""
        self._catch_up()
        if self._copy:
            seen = self._agreed_with(self._copy)
            if not self.entries or seen > len(self.entries):
                raise self._lost(seen)
            for entry in self.entries[seen:]:
                self._copy.offer(entry_name(entry.number), entry.content)
        return self.entries

    def append(self, propose: Callable[[list[Entry]], Body | None]) -> None:
        """Appends what `propose` asks for until it asks for nothing. After a lost race, it decides afresh."""
        if self._copy:
            self.read()
        else:  # the local ledger, which starts by itself
            self.create()
        while body := propose(self.entries):
            self._offer(encode(body, self.entries[-1] if self.entries else None))
            self.read()

    def create(self) -> int:
        """Starts the ledger, or puts back what this machine saw in it. Returns how many entries it added."""
        self._catch_up()
        before = len(self.entries)
        if self._copy and self._agreed_with(self._copy) > before:
            for entry in Log(self._copy).read()[before:]:
                if len(self.entries) == entry.number:
                    self._offer(entry.content)
        if not self.entries:
            self._offer(encode(Start(date=now(), nonce=secrets.token_hex(16)), None))
        return len(self.read()) - before

    def _offer(self, content: bytes) -> None:
        """Returns once the next number is taken, by this entry or by a rival's."""
        number = len(self.entries)
        # An entry cannot be taken back, so one that could not be read would stop every study for good.
        decode(content, "the entry that was about to be written")
        for pause in (0, *_PAUSES):
            time.sleep(pause)
            failure = LedgerError(
                f"the ledger ({self.storage.label}) took an entry, and does not show it.",
                "Check that it is read from the place that it is written to.",
            )
            try:
                self.storage.offer(entry_name(number), content)
            except LedgerError as error:
                failure = error
            self._catch_up()
            if len(self.entries) > number:
                return
        raise failure

    def _catch_up(self) -> None:
        names = _entry_names(self.storage)
        if len(names) < len(self.entries):
            raise self._lost(len(self.entries))
        fresh = names[len(self.entries) :]
        for name, content in zip(fresh, self.storage.load(fresh) if fresh else (), strict=True):
            last = self.entries[-1] if self.entries else None
            self.entries.append(decode_next(content, last, _place(name, self.storage)))

    def _agreed_with(self, copy: Folder) -> int:
        """How many entries the copy holds. They are chained, so the last in common vouches for the rest."""
        seen = len(_entry_names(copy))
        if common := min(seen, len(self.entries)):
            name = entry_name(common - 1)
            if decode(copy.load([name])[0], _place(name, copy)).digest != self.entries[common - 1].digest:
                raise LedgerError(
                    f"the ledger ({self.storage.label}) was rewritten: {name} is not as it was.",
                    f"Put back the entries kept in {copy.path}, or name a ledger at a new address.",
                )
        return seen

    def _lost(self, seen: int) -> LedgerError:
        if not seen:
            return LedgerError(
                f"there is no ledger in {self.storage.label}.",
                f"Check the protocol's `ledger`. On first use, start it with: {self._create_command}",
            )
        return LedgerError(
            f"the ledger ({self.storage.label}) was rewound or removed: {entry_name(seen - 1)} is gone.",
            f"Find out why. If it is the right place, put the entries back with: {self._create_command}",
        )


def _place(name: str, storage: Storage) -> str:
    return f"entry {name} of the ledger ({storage.label})"


def _entry_names(storage: Storage) -> list[str]:
    # A folder's listing can skip a file that is added meanwhile, so a hole is believed the second time.
    for _ in range(2):
        names = sorted(filter(ENTRY_NAME.fullmatch, storage.names()))
        absent = [entry_name(number) for number, name in enumerate(names) if name != entry_name(number)]
        if not absent:
            return names
    raise damaged(f"{_place(absent[0], storage)} is missing")
