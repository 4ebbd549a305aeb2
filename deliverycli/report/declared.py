"""What the protocol fixed before the test, as a reader needs it."""

import json
from typing import Any

from deliverycli.models.records import Freezing
from deliverycli.protocol.candidates import Candidate, Formula, Median
from deliverycli.protocol.lags import as_written
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Simulation
from deliverycli.report.page import Block, Folded, Remark, Remarks, TableCell, TextTable
from deliverycli.report.phrases import meaning, metric_name, percent
from deliverycli.report.records import Declared, Report
from deliverycli.report.rivals import origin
from deliverycli.wording import count, listing

_MOST_LETTERS = 200  # of one setting; report.json has it whole
_MOST_CANDIDATES = 100
_SHORT_RULE = 40  # letters; a longer formula goes by its name


def declared_in(protocol: Protocol, freezing: Freezing | None, versions: dict[str, str]) -> Declared:
    data = protocol.data
    seeds = dict(data.seeds) if isinstance(data, Simulation) else {"split": data.seed}
    rival = protocol.rivals.get(protocol.test.baseline or "")
    is_outside = rival and not rival.candidate and freezing and freezing.has_outside_baseline
    return Declared(
        metric=protocol.selection.metric,
        baseline=f"the rival {protocol.test.baseline}"
        if is_outside
        else _in_words(as_written(protocol, protocol.baseline), protocol.quantile),
        candidates={
            one.name: _settings(as_written(protocol, one), exclude={"name"}) for one in protocol.candidates
        },
        prediction_level=protocol.test.prediction_level,
        slices=protocol.test.slices,
        slices_by=protocol.test.slices_by or (),
        require=protocol.test.require,
        stress={name: _settings(one, exclude_defaults=True) for name, one in protocol.stress.items()},
        seeds=seeds | {"bootstrap": protocol.test.bootstrap.seed},
        versions=versions,
    )


def _settings(section: Any, **options: Any) -> dict[str, Any]:
    return section.model_dump(mode="json", by_alias=True, exclude_none=True, **options)


def _in_words(candidate: Candidate, quantile: float | None) -> str:
    """Completes "better than ..."."""
    if isinstance(candidate, Median):
        centre = f"the {quantile:g} quantile" if quantile else "the median"
        return f"{centre} by {listing(candidate.by)}" if candidate.by else f"always predicting {centre}"
    if isinstance(candidate, Formula):
        return f"the rule {candidate.formula if len(candidate.formula) <= _SHORT_RULE else candidate.name}"
    return f"the model {candidate.name}"


def declared_blocks(report: Report, declared: Declared) -> list[Block]:
    rivals = report.freeze.rivals if report.freeze else None
    fixed = report.freeze.fixed_slices if report.freeze else None
    facts = {
        "Metric": f"{metric_name(declared.metric)}: {meaning(declared.metric)}",
        "Baseline": f"{report.baseline}: {declared.baseline}",
        "Rivals": "; ".join(f"{rival.name} ({origin(rival)})" for rival in rivals or ()),
        "Ranges": f"{percent(declared.prediction_level)} prediction intervals",
        "Requirements": "; ".join(declared.require) or "none",
        "Slices": "; ".join(f"{name} ({condition})" for name, condition in declared.slices.items()) or "none",
        "Slices by": listing(declared.slices_by, most=99),
        "Weak segments": "; ".join(fixed.weak) if fixed else "",
        "Stress": "; ".join(f"{name} ({_spelled(how)})" for name, how in declared.stress.items()) or "none",
        "Seeds": _spelled(declared.seeds),
        "Software": ", ".join(f"{name} {version}" for name, version in declared.versions.items()),
    }
    rows: list[list[str | TableCell]] = [
        [name, TableCell(_spelled(settings), is_code=True)] for name, settings in declared.candidates.items()
    ]
    note = "report.json has the rest." if len(rows) > _MOST_CANDIDATES else ""
    table = TextTable(["candidate", "settings"], "ll", rows[:_MOST_CANDIDATES], note)
    return [
        "The frozen model's hash covers all of this but the stress populations, which do not touch the test."
        if report.freeze
        else "Nothing is frozen yet, so all of this may still change.",
        Remarks([Remark(label, "plain", fact) for label, fact in facts.items() if fact]),
        Folded(f"The settings of {count(len(rows), 'candidate')}", [table]),
    ]


def _spelled(settings: dict[str, Any]) -> str:
    texts = {
        key: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for key, value in settings.items()
        if value not in ([], {})
    }
    return ", ".join(
        f"{key}: {text if len(text) <= _MOST_LETTERS else text[:_MOST_LETTERS] + '…'}"
        for key, text in texts.items()
    )
