"""What a study hands out: predictions, a refit, exports and a custodian's handover."""

import math
import shlex
from pathlib import Path

from deliverycli.cli.layout import Parts, heading, paragraph, table, unbroken
from deliverycli.exporting.records import InputType, OnnxExport
from deliverycli.models.records import UNTESTED, Refitting, model_label
from deliverycli.report.phrases import percent
from deliverycli.seal.records import BlindExport, Handover
from deliverycli.wording import count

_FORMS: dict[InputType, str] = {
    "number": "A number is a double, and a gap is NaN.",
    "datetime": "A date is a double of seconds since 1970, and a gap is NaN.",
    "category": "A category is a string, spelled as in the study and in the same case, and a gap is empty.",
}


def onnx(done: OnnxExport) -> Parts:
    types = dict.fromkeys(entry.type for entry in done.inputs)
    duties = [(entry.name, entry.type, " ".join(entry.caller)) for entry in done.inputs]
    width = 3 if any(entry.caller for entry in done.inputs) else 2
    ends = (
        f"the ends of its {percent(done.level)} interval"
        if done.level
        else "which are NaN, as there were too few rows for an interval"
    )
    return [
        heading("Export", f"{model_label(done.model, done.untested)}, {math.ceil(done.bytes / 1000):,} kB"),
        table(["input", "type", "left to the caller"][:width], [row[:width] for row in duties]),
        paragraph(" ".join(["Each input holds one value for each row.", *(_FORMS[type] for type in types)])),
        paragraph(f"The outputs are prediction, and low and high, {ends}. There is no out-of-range flag."),
        paragraph(
            f"onnxruntime agrees with the frozen model on {count(done.checked_rows, 'row')}, with gaps and "
            f"unseen values among them. The largest difference is {done.largest_difference:.2g}."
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
    return [
        heading("Refit", f"{done.model} on all {count(done.fitted_rows, 'row')}, {UNTESTED}", note),
        paragraph("The test scored the same procedure on fewer rows, and no row is left to test this model."),
        unbroken("Predict with:", shlex.join(["deliverycli", "predict", str(folder), "DATA"])),
    ]


def handover(done: Handover) -> Parts:
    rows = f"{done.rows['train']:,} train and {done.rows['validation']:,} validation rows in the open"
    return [
        heading("Seal", f"{count(done.rows['test'], 'test row')} encrypted, {rows}"),
        table([], [("key", done.key), ("digest", done.digest)]),
        unbroken("Hand over:", Path(done.protocol).parent),
    ]
