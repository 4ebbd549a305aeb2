"""Noting each development run, for `history` and for the claim's count of the models tried.

A run's `Tried` is copied to this machine's state, where it outlives `runs/`.
"""

import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from deliverycli.arrays import Floats
from deliverycli.data.rows import Rows
from deliverycli.evaluation.confidence.bootstrap import estimate, spreads
from deliverycli.evaluation.evaluate import resampling_units
from deliverycli.evaluation.loss import Loss, point
from deliverycli.evaluation.metrics import gain
from deliverycli.evaluation.records import TOO_FEW, Resampling
from deliverycli.ledger.local_state import LocalState, read_notes, write_note
from deliverycli.models.held_out import held_out_predictions, held_out_rows
from deliverycli.models.records import Freezing, Leaderboard
from deliverycli.models.runs import (
    HISTORY,
    Gain,
    Run,
    Tried,
    best_of,
    gain_between,
    read_runs,
    read_sections,
    run_file,
    run_numbers,
)
from deliverycli.protocol.candidates import Candidate, Estimator
from deliverycli.protocol.schema import Bootstrap
from deliverycli.seal.binding import without_units
from deliverycli.seal.sealed_rows import sealed_keys
from deliverycli.store.arrays import pack, unpack
from deliverycli.store.disk import replacing_file, sweep
from deliverycli.store.edits import edits, sections_with_sources
from deliverycli.store.manifest import Content, sha256, value_sha256
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import redacted

TRIED = "tried"

_MOST_COMPARED = 20  # latest winners that a new one is compared with, beside the best; each costs time
_BOOTSTRAP = Bootstrap(resamples=1000)


def note_run(study: Study, is_frozen: bool) -> None:
    """Adds the study's state to its history. A freeze completes the run that its select began."""
    folder, select = study.folder, study.chain.manifest(Step.SELECT).digest
    (folder / HISTORY).mkdir(exist_ok=True)
    sweep(folder / HISTORY)
    runs, sections, tried = read_runs(folder), sections_with_sources(study), note_tried(study, is_frozen)
    if runs and runs[-1].select == select and read_sections(folder, runs[-1].number) == sections:
        run = runs[-1].model_copy(update={"tried": tried}) if is_frozen else runs[-1]
    else:
        run = _new_run(study, runs, sections, tried)
        _write(run_file(folder, run.number, "sections.json"), json.dumps(sections).encode())
        if text := study.document.text:
            address = study.protocol.ledger.git or ""
            _write(
                run_file(folder, run.number, "yaml"),
                text.replace(address.encode(), redacted(address).encode()),
            )
    _write(run_file(folder, run.number), run.to_json())  # last, since it makes the run appear


def count_tried(study: Study) -> tuple[int, int]:
    """How many candidates were compared and how many models frozen, in this study or for these test rows."""
    notes = [run.tried for run in read_runs(study.folder)]
    # Before format 3, a study's folder held only these notes of its runs.
    notes += [
        note
        for folder in (study.folder / TRIED, _machine_folder(study))
        for note in read_notes(folder, Tried)
    ]
    return len({c for note in notes for c in note.compared}), len({m for note in notes for m in note.frozen})


def _machine_folder(study: Study) -> Path:
    return LocalState().path / TRIED / sealed_keys(study).rows.test.digest


def note_tried(study: Study, is_frozen: bool) -> Tried:
    """Notes on this machine what the study now compares, and has frozen."""
    identities = {candidate.name: _identity(study, candidate) for candidate in study.protocol.candidates}
    freezing = study.result(Step.FREEZE, Freezing) if is_frozen else None
    frozen = (value_sha256([identities[freezing.model], freezing.refit]),) if freezing else ()
    tried = Tried(compared=tuple(identities.values()), frozen=frozen)
    write_note(_machine_folder(study), value_sha256(tried.model_dump())[:24], tried)
    return tried


def _identity(study: Study, candidate: Candidate) -> str:
    """A digest of what a candidate is, whatever its name: its settings, columns and code."""
    protocol = study.protocol
    used = protocol.ancestry([*protocol.read_by(candidate), *protocol.with_role("target", "weight")])
    columns = without_units({name: study.sections["columns"][name] for name in used})
    models = protocol.with_parts(candidate)
    code = study.chain.manifest(Step.SELECT).sources if any(isinstance(m, Estimator) for m in models) else {}
    settings, *parts = (
        model.model_dump(mode="json", exclude={"name"}, exclude_none=True) for model in models
    )
    objective = study.sections.get("objective", {})
    settings |= objective if isinstance(objective, dict) else {"objective": objective}
    return value_sha256([settings, columns, code, *parts])[:16]


def _new_run(study: Study, runs: list[Run], sections: dict[str, object], tried: Tried) -> Run:
    board, rows = study.result(Step.SELECT, Leaderboard), held_out_rows(study)
    observed, predicted = held_out_predictions(study)
    loss = Loss.of(study.protocol, rows.frame)
    # Rows are known by their targets in order, which no edit to the features changes.
    facts = [
        None if one is None else sha256(one.tobytes()) for one in (observed, loss.weights, loss.exposure)
    ]
    yardstick = value_sha256([facts, board.metric, study.protocol.quantiles])[:16]
    digest = value_sha256([yardstick, sha256(predicted.tobytes())])[:16]
    _write(_predictions_file(study, digest), pack({"predicted": predicted}))
    before = read_sections(study.folder, runs[-1].number) if runs else None
    assert board.winner.score is not None
    run = Run(
        number=max(run_numbers(study.folder), default=0) + 1,
        model=board.selected,
        metric=board.metric,
        score=board.winner.score,
        rows=board.rows,
        folds=board.folds,
        changes=tuple(edits(before, sections)) if before else (),
        file=study.path.name,
        select=study.chain.manifest(Step.SELECT).digest,
        scores={one.name: one.score for one in board.candidates},
        tried=tried,
        yardstick=yardstick,
        predictions=digest,
        gains={},
    )
    alike = [other for other in runs if other.yardstick == yardstick]
    return run.model_copy(update={"gains": _gains(study, rows, run, alike)}) if alike else run


def _gains(study: Study, rows: Rows, run: Run, earlier: list[Run]) -> dict[str, Gain]:
    """The run's gain over each earlier winner that it was not yet compared with, by the paired bootstrap."""
    observed, predicted = held_out_predictions(study)
    latest = list({other.predictions: other for other in reversed(earlier)}.values())[:_MOST_COMPARED]
    others: dict[str, tuple[float, Floats]] = {}
    for other in (best_of(earlier), *latest):
        if not gain_between(earlier, run, other):
            with suppress(OSError, ValueError, KeyError):
                theirs = unpack(_predictions_file(study, other.predictions).read_bytes())["predicted"]
                others[other.predictions] = other.score, np.reshape(theirs, predicted.shape)
    if not others:
        return {}
    by, units = resampling_units(study.protocol, rows, point(predicted))
    loss, everyone = Loss.of(study.protocol, rows.frame), [predicted, *(each for _, each in others.values())]
    how = Resampling(
        level=_BOOTSTRAP.level, resamples=_BOOTSTRAP.resamples, by=by, units=len(pd.unique(units))
    )
    is_enough = round(loss.effective_count(units)) >= TOO_FEW
    _, *paired = spreads(run.metric, observed, everyone, units, _BOOTSTRAP, loss=loss)
    gains = {}
    for (digest, (score, _)), spread in zip(others.items(), paired, strict=True):
        found = estimate(value := gain(run.metric, run.score, score), None, spread, how)
        # The end of the interval that faces 0.
        near = (found.low if value > 0 else found.high) or 0.0
        is_clear = is_enough and near * value > 0
        gains[digest] = Gain(estimate=value, low=found.low, high=found.high, beyond_chance=is_clear)
    return gains


def _predictions_file(study: Study, digest: str) -> Path:
    return study.folder / HISTORY / f"{digest}.npz"


def _write(path: Path, content: Content) -> None:
    with replacing_file(path) as file:
        file.write(content)
