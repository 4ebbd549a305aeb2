"""For a custodian: hand over the development rows, and the test rows encrypted."""

import shutil
from pathlib import Path
from typing import Any

import yaml

from deliverycli.data.dataset import make_dataset
from deliverycli.data.records import DataSummary
from deliverycli.errors import DataError, UsageError
from deliverycli.ledger.local_state import LocalState, is_shared, refuse_throwaway_ledger, shared_folder
from deliverycli.ledger.records import Sealing, now
from deliverycli.models.estimator.user_code import declared_sources
from deliverycli.protocol.sources import Files, Reading
from deliverycli.seal.custody import age
from deliverycli.seal.custody.handover import as_table, history_rows, lock, terms_of
from deliverycli.seal.guards import check_split, refuse_stray_dates
from deliverycli.seal.records import FEWEST_SHOWN, SEAL_RECORD, Handover, SealRecord
from deliverycli.seal.rounds import check_round
from deliverycli.seal.sealed_rows import SealedKeys
from deliverycli.store.disk import replacing_folder, write_synced
from deliverycli.store.manifest import sha256
from deliverycli.store.study import Study
from deliverycli.wording import count, listing, redacted

_FILES = {
    "path": "train.parquet",
    "validation_path": "validation.parquet",
    "test_path": "test.age",
    "seal": SEAL_RECORD,
}
# With the reading, since `predict` reads new rows as the source was read.
_KEPT = (*Reading.model_fields, "where", "key", "series", "horizon", "reserve", "round")


def run(study: Study, to: str, output: Path) -> Handover:
    protocol, key = study.protocol, age.public_key(to)
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise UsageError(
            f"{output} exists already, and seal never overwrites.", "Name a new folder with --output."
        )
    if isinstance(protocol.data, Files) and protocol.data.seal:
        raise UsageError(
            f"the rows of {study.path} are sealed already.", "Seal the protocol that names the source."
        )
    refuse_throwaway_ledger(study)
    if not age.check_pair(to, key) and key.startswith("ssh-"):
        study.progress.notice(
            "The private key was not tried. It must be in OpenSSH's format, with no passphrase."
        )

    with study.progress.task("Sealing the rows"):
        dataset = make_dataset(protocol, study.locate, study.jobs, spells_unlisted=True)
        splits, summary = dataset.selections, dataset.summary
        refuse_stray_dates(protocol, splits)
        if summary.rows["test"] < FEWEST_SHOWN:
            raise DataError(
                f"the test has {count(summary.rows['test'], 'row')}, and needs {FEWEST_SHOWN} or more.",
                "Bring more rows, or change data.sizes.",
            )
        keys = SealedKeys.of(protocol, splits, dataset.reserve)
        check_round(study, keys, splits)
        check_split(study, keys, splits, is_meant=False)
        ledger = _ledger(study)
        record = SealRecord(
            key=key,
            terms=terms_of(study),
            after=tuple(protocol.with_role("after")),
            ledger=study.sections["ledger"] | ledger if is_shared(study) else None,
            summary=_without_digests(summary),
        )
        encrypted = lock(as_table(dataset, "test"), record, keys.rows)

        with replacing_folder(output.absolute()) as folder:
            write_synced(folder / _FILES["path"], as_table(dataset, "train"))
            write_synced(folder / _FILES["validation_path"], as_table(dataset, "validation"))
            write_synced(folder / _FILES["test_path"], encrypted)
            write_synced(folder / SEAL_RECORD, record.to_json())
            write_synced(folder / study.path.name, _handed_protocol(study, ledger).encode())
            _copy_modules(study, folder)
            _enter(study, Sealing(date=now(), study=protocol.name, key=key, rows=sha256(encrypted)))
    if history := len(history_rows(dataset, "train")) + len(history_rows(dataset, "validation")):
        study.progress.notice(f"As history for lags, the analyst also gets {count(history, 'left-out row')}.")
    if summary.reserved:
        study.progress.notice("The reserve stays with you. For round 2, set data.round: 2 and seal again.")
    if protocol.data.round:
        study.progress.notice("The analyst now gets the first test's rows, as the validation rows.")
    if "git" in ledger:
        study.progress.notice("The ledger's credentials stay with you: give them to git when you test.")
    if protocol.stress:
        study.progress.notice(f"The stress populations stay with you: {listing(protocol.stress)}.")
    return Handover(
        protocol=str(output / study.path.name),
        rows=dict(summary.rows.items()),
        key=key,
        digest=sha256(encrypted),
    )


def _without_digests(summary: DataSummary) -> DataSummary:
    splits = {name: split.model_copy(update={"digest": ""}) for name, split in summary.splits.items()}
    return summary.model_copy(update={"splits": splits})


def _ledger(study: Study) -> dict[str, str]:
    """What changes in the analyst's `ledger`: a folder is found from anywhere, and a token stays here."""
    if folder := shared_folder(study):
        return {"folder": str(folder)}
    remote = study.protocol.ledger.git or ""
    return {"git": redacted(remote)} if remote.startswith("http") and redacted(remote) != remote else {}


def _handed_protocol(study: Study, ledger: dict[str, str]) -> str:
    """The custodian's own text, but for the sections that name or could remake the test rows."""
    text = study.path.read_text("utf-8-sig")
    declared = study.protocol.data.model_dump(mode="json", exclude_defaults=True)
    sections: dict[str, Any] = {"data": _FILES | {key: declared[key] for key in _KEPT if key in declared}}
    sections |= {"ledger": ledger} if ledger else {}
    root = yaml.compose(text, yaml.BaseLoader)
    assert isinstance(root, yaml.MappingNode)
    has_aliases = any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(text, yaml.BaseLoader))
    if root.flow_style or root.start_mark.column or has_aliases:  # then no section stands by itself
        values = study.protocol.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"stress"})
        return yaml.safe_dump(values | sections, sort_keys=False, allow_unicode=True)
    starts = [key.start_mark.index for key, _ in root.value]
    parts = [text[: starts[0]]]
    for (key, _), start, end in zip(root.value, starts, [*starts[1:], len(text)], strict=True):
        if key.value in sections:
            parts.append(
                yaml.safe_dump({key.value: sections[key.value]}, sort_keys=False, allow_unicode=True) + "\n"
            )
        elif key.value != "stress":
            parts.append(text[start:end])
    return "".join(parts)


def _copy_modules(study: Study, folder: Path) -> None:
    """Copies estimators' modules, but not their other files, which may be made from the source."""
    for name in declared_sources(study, study.protocol.candidates):
        if name.endswith(".py") and ".." not in Path(name).parts and not Path(name).is_absolute():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(study.base / name, folder / name)


def _enter(study: Study, sealing: Sealing) -> None:
    """Records the sealing in the ledger, since anyone can encrypt other rows to a public key."""
    state = LocalState()
    log = state.log(study)
    with state.locked():
        log.append(lambda entries: None if any(entry.body == sealing for entry in entries) else sealing)
