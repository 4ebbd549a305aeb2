"""The model that `refit` made."""

import shlex
from pathlib import Path

from deliverycli.cli.layout import Parts, heading, paragraph, unbroken
from deliverycli.models.records import UNTESTED, Refitting
from deliverycli.wording import count


def refit(done: Refitting, folder: Path, note: str) -> Parts:
    return [
        heading("Refit", f"{done.model} on all {count(done.fitted_rows, 'row')}, {UNTESTED}", note),
        paragraph("The test scored the same procedure on fewer rows, and no row is left to test this model."),
        unbroken("Predict with:", shlex.join(["deliverycli", "predict", str(folder), "DATA"])),
    ]
