"""The monitor command, which may be given a folder, and so has no session on a protocol."""

from pathlib import Path

from deliverycli.cli.layout import Parts, heading, paragraph, result_table, toned, unbroken
from deliverycli.cli.terminal import Terminal
from deliverycli.errors import CheckFailed
from deliverycli.files.location import Location
from deliverycli.report.monitor import LOOK, OUTCOMES, Monitoring, no_shifts, period_table, shift_table
from deliverycli.report.phrases import rows_left_out
from deliverycli.steps import monitor
from deliverycli.store.study import Study


def watch(terminal: Terminal, model: Path, data: Location, runs: Path, jobs: int | None) -> None:
    found = monitor.run(model, data, runs, jobs, terminal)
    terminal.document = found.model_dump(mode="json")
    terminal.show(*_view(found))
    if found.decayed:
        command = "deliverycli run PROTOCOL --final"
        if model.is_file():
            command = Study.open(model, runs).command("run", "--final")
        raise CheckFailed(
            "the model has decayed beyond chance.", f"Train it again on the newer rows: {command}"
        )


def _view(found: Monitoring) -> Parts:
    return [
        heading("Monitor", toned(*OUTCOMES[found.status])),
        paragraph(found.verdict),
        "",
        *result_table(period_table(found)),
        "",
        *(result_table(shift_table(found)) if found.moved else [paragraph(no_shifts(found))]),
        "",
        paragraph(" ".join([*map(rows_left_out, found.left_out), LOOK]), "dim"),
        unbroken("Page:", found.page),
    ]
