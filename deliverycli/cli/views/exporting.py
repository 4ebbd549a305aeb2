"""An ONNX export, and what it leaves to its caller."""

from deliverycli.cli.layout import Parts, heading, paragraph, table, unbroken
from deliverycli.exporting.records import InputType, OnnxExport
from deliverycli.models.records import model_label
from deliverycli.report.phrases import percent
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
        heading(
            "Export", f"{model_label(done.model, done.untested)}, {count(-(-done.bytes // 1000), 'kB', 'kB')}"
        ),
        table(["input", "type", "left to the caller"][:width], [row[:width] for row in duties]),
        paragraph(" ".join(["Each input holds one value for each row.", *(_FORMS[type] for type in types)])),
        paragraph(f"The outputs are prediction, and low and high, {ends}. There is no out-of-range flag."),
        paragraph(
            f"onnxruntime agrees with the frozen model on {count(done.checked_rows, 'row')}, with gaps and "
            f"unseen values among them. The largest difference is {done.largest_difference:.2g}."
        ),
        unbroken("Written:", done.file),
    ]
