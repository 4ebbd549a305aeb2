"""How the live model does on new rows."""

from deliverycli.cli.layout import Parts, heading, paragraph, result_table, styled, unbroken
from deliverycli.report.monitor import LOOK, Monitoring, no_shifts, period_table, shift_table
from deliverycli.report.phrases import rows_left_out


def monitoring(found: Monitoring) -> Parts:
    sound = styled("no decay shown", "green" if found.is_sharp else "yellow")
    state = styled("decayed", "bold red") if found.decayed else sound
    return [
        heading("Monitor", state),
        paragraph(found.verdict),
        "",
        *result_table(period_table(found)),
        "",
        *(result_table(shift_table(found)) if found.moved else [paragraph(no_shifts(found))]),
        "",
        paragraph(" ".join([*map(rows_left_out, found.left_out), LOOK]), "dim"),
        unbroken("Page:", found.page),
    ]
