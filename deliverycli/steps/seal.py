"""What the steps before and beside `test` do to keep the test rows unseen."""

import json
from collections.abc import Mapping
from typing import Literal

from deliverycli.arrays import Arrays
from deliverycli.data.records import SplitName
from deliverycli.ledger.entries import now
from deliverycli.ledger.fingerprints import FINGERPRINTS, Fingerprints, fingerprint
from deliverycli.ledger.home import Home
from deliverycli.ledger.leaks import refuse_test_rows
from deliverycli.ledger.matching import Matcher
from deliverycli.ledger.rule import of_uses
from deliverycli.ledger.sketches import Sketch, Use
from deliverycli.protocol.sources import Files
from deliverycli.store.publishing import Output
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

_SPLIT_KEYS = ("sizes", "seed", "seeds", "key", "test_from", "test_path")


def write_fingerprints(study: Study, cells: Mapping[SplitName, Arrays], output: Output) -> None:
    """For the data step. Refuses ready-made splits that hold test rows, and warns of rows used before."""
    fingerprints, data = fingerprint(study.protocol, cells), study.protocol.data
    if isinstance(data, Files) and (data.validation_path or data.test_path):
        refuse_test_rows(
            fingerprints, cells["validation"], f"the validation rows ({data.validation_path or data.path})"
        )
    output.write(FINGERPRINTS, fingerprints.to_bytes())
    _warn_of_used_rows(study, fingerprints)


def load_fingerprints(study: Study) -> Fingerprints:
    return study.parsed(Step.DATA, FINGERPRINTS, Fingerprints.from_bytes)


def refuse_stress_on_test_rows(study: Study, name: str, cells: Arrays) -> None:
    refuse_test_rows(load_fingerprints(study), cells, f"the stress population {name!r}")


def note_selection(study: Study) -> None:
    """Tells the local ledger that the development rows guided a choice."""
    _note_use(study, "select", load_fingerprints(study).development)


def note_stress(study: Study, cells: Arrays) -> None:
    """Tells it that a population's scores were seen, so that it cannot later pass for fresh test rows."""
    if sketch := load_fingerprints(study).sketch_alike(cells):
        _note_use(study, "stress", sketch)


def _note_use(study: Study, step: Literal["select", "stress"], sketch: Sketch) -> None:
    data = study.sections["data"]
    settings = {key: data[key] for key in _SPLIT_KEYS if data.get(key) not in (None, [], {})}
    split = json.dumps(settings, ensure_ascii=False).replace('"', "")
    Home().record_use(Use(study=study.protocol.name, date=now(), step=step, split=split, sketch=sketch))


def _warn_of_used_rows(study: Study, fingerprints: Fingerprints) -> None:
    uses = Home().uses()
    bearings = of_uses(uses, fingerprints.subject.test_rows, Matcher(fingerprints))
    for use, bearing in zip(uses, bearings, strict=True):
        if bearing.doubt:
            study.progress.notice(
                f"Warning: {bearing.doubt}, so `test` will ask for --disclose REASON, or refuse them if "
                f"that study was scored.\nTo keep the old split, go back to data: {use.split}, with the "
                "same ids (or, without ids, the same columns in the file), before you run select."
            )
            return
