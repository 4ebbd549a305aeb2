"""The check for rows that sum up others."""

from deliverycli.audit.evidence import Evidence, Findings, finding
from deliverycli.wording import listing


def totals(evidence: Evidence) -> Findings:
    if places := evidence.summary.totals:
        yield finding(
            "error",
            [],
            f"Totals or averages of other rows would pass for records: {listing(places, most=3)}.",
            "Remove such rows from the file, or leave them out with data.where.",
        )
