"""Noting a study's looks (rows whose scores it saw without a test), for the claim.

Notes go to this machine's state, where they outlive `runs/`. Those that only the study itself needs go to
its folder too, and travel with it. A shared ledger gets every look, so that other machines know of it.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from deliverycli.data.units import copy_columns, unit_columns
from deliverycli.ledger.entries import Entry
from deliverycli.ledger.local_state import LocalState, is_shared, read_notes, write_note
from deliverycli.ledger.records import Claim, Fingerprints, Look, LookStep, Sketch, SplitSettings, now
from deliverycli.models.estimator.user_code import declared_sources
from deliverycli.protocol.sources import Files
from deliverycli.seal.binding import essence_digest, section_digests
from deliverycli.seal.sealed_rows import SealedKeys, sealed_keys
from deliverycli.store.changes import describe_changes
from deliverycli.store.manifest import value_sha256
from deliverycli.store.study import Study

LOOKS = "looks"

_SPLIT_KEYS = (
    "sizes",
    "seed",
    "seeds",
    "key",
    "where",
    "reserve",
    "test_from",
    "test_last",
    "path",
    "query",
    "test_path",
)
# A file's name changes no score. Which of the monitored rows it holds is checked by their keys.
_FILE_NAMES = ("path", "database", "validation_path", "test_path", "seal")


def note_selection(study: Study) -> None:
    note_look(study, "select", sealed_keys(study).rows.development)


def note_look(study: Study, step: LookStep, sketch: Sketch, disclosure: str | None = None) -> None:
    keys = sealed_keys(study)
    look = Look(
        study=study.protocol.name,
        date=now(),
        step=step,
        settings=split_settings(study, keys),
        beside=(sketch if step == "predict" else keys.rows.test).digest,  # which may be the reserve
        reserved=keys.rows.reserve.digest if keys.rows.reserve else None,
        disclosure=disclosure,
        sketch=sketch,
    )
    _note(study, look)


def note_monitoring(study: Study, tested: Study, sketch: Sketch) -> None:
    """Notes that `monitor` scored these rows, with the choices that the study had made by then."""
    made, then = choices(study), choices(tested)
    look = Look(
        study=study.protocol.name,
        date=now(),
        step="monitor",
        beside="",
        choices=made,
        as_declared=all(made[name] == then[name] for name in ("`columns`", "`data.where`")),
        sketch=sketch,
    )
    _note(study, look)


def _note(study: Study, look: Look) -> None:
    state = LocalState()
    write_note(state.path / LOOKS, look.key, look)
    if look.step not in ("select", "stress"):
        write_note(study.folder / LOOKS, look.key, look)
    if is_shared(study):
        # The study's folder may bring looks from a machine that could not write to the ledger.
        state.share(study, [*read_notes(study.folder / LOOKS, Look), look])


def choices(study: Study) -> dict[str, str]:
    """A digest of each part of the protocol that decides the model, the test rows or what passes."""
    data = {"where": None} | study.sections["data"]
    files = [
        name for name in declared_sources(study, study.protocol.candidates) if (study.base / name).is_file()
    ]
    return {
        **{f"`{name}`": digest for name, digest in section_digests(study.sections).items()},
        **{f"`data.{key}`": value_sha256(value) for key, value in data.items() if key not in _FILE_NAMES},
        "an estimator's code or files": essence_digest(study.base, files),
    }


def changed_since(look: Look, study: Study) -> list[str]:
    """The names of the choices that differ from those at a look by `monitor`."""
    then, now = look.choices or {}, choices(study)
    # Format 2 noted neither `test` nor most of `data`.
    names = [*then, "`objective`"] if look.format == 2 else [*then, *now]
    return [name for name in dict.fromkeys(names) if then.get(name) != now.get(name)]


def note_keys(claim: Claim, rows: Fingerprints) -> None:
    """Keeps a custodian's keys in the open on their own machine, for studies that bring no private key."""
    write_note(_keys_folder(claim), "rows", rows)


def noted_keys(claim: Claim) -> Fingerprints | None:
    return next(iter(read_notes(_keys_folder(claim), Fingerprints)), None)


def _keys_folder(claim: Claim) -> Path:
    return LocalState().path / "keys" / value_sha256(claim.nonce)[:24]


def read_looks(study: Study, entries: Iterable[Entry]) -> list[Look]:
    """The looks on this machine, in the study's folder and in these entries; each once, oldest first."""
    found = [look for place in (LocalState().path, study.folder) for look in read_notes(place / LOOKS, Look)]
    found += [entry.body for entry in entries if isinstance(entry.body, Look)]
    first: dict[str, Look] = {}
    for look in sorted(found, key=lambda look: look.date):
        first.setdefault(look.key, look)
    return list(first.values())


def split_settings(study: Study, keys: SealedKeys) -> SplitSettings:
    """The settings and roles that decide the study's split."""
    protocol, data = study.protocol, study.sections["data"]
    key: Sequence[str] = ()
    if isinstance(protocol.data, Files) and not protocol.data.key and not protocol.with_role("group", "time"):
        key = copy_columns(protocol) if unit_columns(protocol) else keys.header.columns
    return SplitSettings(
        data={name: data[name] for name in _SPLIT_KEYS if data.get(name) not in (None, [])},
        roles={name: protocol.columns[name].role for name in protocol.with_role("id", "group", "time")},
        implied_key=tuple(key),
    )


def split_changes(study: Study, was: SplitSettings, now: SplitSettings) -> Iterator[str]:
    """The lines that say what to put back in order to get an earlier split again."""
    if was.data != now.data:
        yield from describe_changes("data", was.data, now.data, study.document)
    for name, role in (now.roles | was.roles).items():
        if was.roles.get(name) != now.roles.get(name):
            yield f"{name} {'had' if name in was.roles else 'did not have'} role: {role}"
    if was.roles == now.roles and was.implied_key and now.implied_key not in ((), was.implied_key):
        key = json.dumps(was.implied_key, ensure_ascii=False)
        yield f"other columns now tell the rows apart; to keep the earlier ones, add under data, key: {key}"
    elif (was.data, was.roles) == (now.data, now.roles):
        yield "its settings are the same, so look for a change in the rows, or in how they are read"
