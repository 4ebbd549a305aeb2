"""What a study hands out: predictions, a refit, exports and a custodian's handover."""

import math
from pathlib import Path

from deliverycli.cli.layout import Parts, heading, paragraph, styled, table, unbroken
from deliverycli.exporting.records import InputType, OnnxExport
from deliverycli.models.records import EXPLORATORY, UNTESTED, Refitting, model_label
from deliverycli.report.phrases import percent
from deliverycli.seal.records import BlindExport, Handover
from deliverycli.shell import command_line
from deliverycli.steps.status import Status
from deliverycli.wording import count

_FORMS: dict[InputType, str] = {
    "number": "A number is a double, and a missing value is NaN.",
    "datetime": "A date is a double of seconds since 1970, and a missing value is NaN.",
    "category": "A category is a string, spelled as in the study in any case, and a missing value is empty.",
}


def onnx(done: OnnxExport) -> Parts:
    model = model_label(done.model, done.untested, done.exploratory)
    types = dict.fromkeys(entry.type for entry in done.inputs)
    duties = [(entry.name, entry.type, " ".join(entry.caller)) for entry in done.inputs]
    width = 3 if any(entry.caller for entry in done.inputs) else 2
    ends = (
        f"the ends of its {percent(done.level)} interval"
        if done.level
        else "which are NaN, as there were too few rows for an interval"
    )
    return [
        heading("Export", f"{model}, {math.ceil(done.bytes / 1000):,} kB"),
        table(["input", "type", "left to the caller"][:width], [row[:width] for row in duties]),
        paragraph(" ".join(["Each input holds one value for each row.", *(_FORMS[type] for type in types)])),
        paragraph(
            f"The outputs are {', '.join(['prediction', *done.outputs[3:]])}, and low and high, {ends}. "
            "There is no out-of-range flag."
        ),
        paragraph(
            f"onnxruntime agrees with the frozen model on {count(done.checked_rows, 'row')}, with "
            f"missing and unseen values among them. The largest difference is {done.largest_difference:.2g}."
        ),
        unbroken("Written:", done.file),
    ]


def blind(done: BlindExport) -> Parts:
    return [
        heading("Export", ", ".join(f"{name} ({count(size, 'row')})" for name, size in done.rows.items())),
        paragraph("The test rows have no target. The claim will say that their inputs were given out."),
        unbroken("Written:", done.folder),
    ]


def refit(done: Refitting, folder: Path, note: str) -> Parts:
    label = f"{UNTESTED}, {EXPLORATORY}" if done.exploratory else UNTESTED
    not_live = [paragraph("That test was exploratory, so this model does not go live.", "yellow")]
    return [
        heading("Refit", f"{done.model} on all {count(done.fitted_rows, 'row')}, {label}", note),
        paragraph("The test scored the same procedure on fewer rows, and no row is left to test this model."),
        *(not_live if done.exploratory else []),
        unbroken("Predict with:", command_line(["deliverycli", "predict", str(folder), "DATA"])),
    ]


def live(found: Status) -> Parts:
    if found.live_problem:
        return [
            heading("Live", styled("not found", "bold red")),
            *map(paragraph, found.live_problem.splitlines()),
        ]
    if (model := found.live) is None:
        return [heading("Live", "no model has passed a test yet")]
    summary = f"{model_label(model.model, model.untested)}, from the {model.standing} test of {model.date}"
    return [heading("Live", summary), unbroken("Folder:", model.folder)]


def handover(done: Handover) -> Parts:
    rows = f"{done.rows['train']:,} train and {done.rows['validation']:,} validation rows in the open"
    return [
        heading("Seal", f"{count(done.rows['test'], 'test row')} encrypted, {rows}"),
        table([], [("key", done.key), ("digest", done.digest)]),
        unbroken("Hand over:", Path(done.protocol).parent),
    ]
