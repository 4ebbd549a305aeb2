"""The report's page: the order of its sections, then its first screen."""

from collections.abc import Iterator, Sequence

from deliverycli.audit.records import AuditResult
from deliverycli.data.rows import numbers_of
from deliverycli.evaluation.evaluate import Predictions
from deliverycli.evaluation.records import Estimate, Evaluation
from deliverycli.protocol.columns import Column
from deliverycli.protocol.metrics import METRICS
from deliverycli.report import diagnostics, forecasts, provenance, scores, tables, totals
from deliverycli.report.claim import standing_sentences, why_no_claim
from deliverycli.report.observations import (
    OUTCOME_TONES,
    Observation,
    covers_too_little,
    is_question,
    observe,
    outcome,
    relative_gain,
)
from deliverycli.report.page import (
    Block,
    Page,
    PageSection,
    Remark,
    Remarks,
    ShellCommand,
    TableCell,
    TextTable,
    Tile,
    Tone,
)
from deliverycli.report.phrases import (
    amount,
    difference,
    ends,
    horizon_in_words,
    interval,
    meaning,
    percent,
    predicted_thing,
    rough_percent,
    sentence,
)
from deliverycli.report.records import Report
from deliverycli.report.runs import run_blocks
from deliverycli.report.scope import where_it_holds
from deliverycli.report.verdict import scored_before, verdict, weaknesses
from deliverycli.shell import command_line
from deliverycli.wording import count, figure, listing

_MOST_ERRORS = 8  # of the audit, on the first screen
_STANDING_TONES: dict[str, Tone] = {"confirmatory": "plain", "qualified": "warn", "exploratory": "bad"}


def build_page(
    report: Report,
    predictions: Predictions | None,
    columns: dict[str, Column],
    protocol: str,
    over_time: Sequence[Block] = (),
) -> Page:
    """The page of a report, without the sections that have nothing to show.

    `predictions` are those behind `report.shown`, and `protocol` is the path to type in commands.
    """
    shown, sections, lead_chart = report.shown, [], None
    if shown:
        label = f"{report.split} rows"
        if report.test and report.test.standing != "confirmatory":
            label += f", {report.test.standing}"
        requirements = tables.requirement_table(shown, is_test=report.test is not None)
        sections += [
            PageSection(
                "Quantiles", [tables.quantile_table(shown, report.unit)] if shown.quantiles else [], label
            ),
            PageSection("Totals", totals.blocks(report, shown, shown.totals) if shown.totals else [], label),
            PageSection("Steps ahead", forecasts.step_blocks(report, shown), label),
            PageSection("What moves the prediction", diagnostics.effect_blocks(report, columns)),
            PageSection("Where it errs most", scores.weak_segments(report, shown), label),
            PageSection("Over time", over_time),
            PageSection("Claim", report.claim.split("\n") if report.test else []),
            PageSection("Requirements", [requirements] if shown.requirements else [], label),
            PageSection("Rivals", [*tables.rival_tables(report.freeze, shown, report.unit)], label),
            PageSection("What the test should show", scores.outlook(report, shown)),
            PageSection("Metrics", scores.metrics(report, shown), label),
            PageSection("Uncertainty", scores.uncertainty(report, shown), label),
            PageSection("Slices and range", scores.slices(report, shown), label),
            PageSection("Stress", scores.stress(report, shown) if report.stress else []),
        ]
        if predictions:  # which a custodian may have kept back
            observed = numbers_of(predictions.rows.frame[report.target])
            lead_chart = diagnostics.lead_chart(report, observed, predictions.predicted)
            if shown.totals and shown.totals.tenths[1:] and METRICS[shown.metric].power:
                # Single counts and amounts scatter too widely to show anything.
                lead_chart = totals.tenths_chart(report, shown, shown.totals)
            blocks = diagnostics.residual_blocks(report, observed, predictions, columns)
            sections.append(PageSection("Residuals", blocks, label))
    history, observations = report.history or [], observe(report)
    sections += [
        PageSection("History", [tables.history_table(history)] if history[1:] else []),
        PageSection("Selection", provenance.selection(report, report.selection) if report.selection else []),
        PageSection("Development runs", run_blocks(report.runs, report.unit) if report.runs[1:] else []),
        PageSection("Audit", provenance.audit(report.audit) if report.audit else []),
        PageSection("Data", provenance.data(report, report.data) if report.data else []),
        PageSection(
            "Declared beforehand", provenance.declarations(report, report.declared) if report.declared else []
        ),
        PageSection(
            "Evidence", provenance.evidence(report, command_line(["deliverycli", "verify", protocol]))
        ),
    ]
    return Page(
        name=report.name,
        subtitle=_subtitle(report),
        standing=list(_banners(report, observations)),
        tiles=_tiles(report, shown) if shown else [],
        weaknesses=weaknesses(observations),
        lead_chart=lead_chart,
        main_effects=diagnostics.main_effects(report) if shown else "",
        next_steps=[*_next_steps(report.audit, protocol)] if report.audit and report.audit.errors else [],
        sections=[section for section in sections if section.blocks],
    )


def _next_steps(audit: AuditResult, protocol: str) -> Iterator[Block]:
    """For a stopped audit: the file to edit, the next command, and then the edit for each error."""
    yield f"Edit {protocol} as shown below, and then run:"
    yield ShellCommand(command_line(["deliverycli", "run", protocol]))
    for error in audit.errors[:_MOST_ERRORS]:
        lines, tone = tables.remedy_lines(error), tables.severity_of(error)[1]
        if is_question(error):
            yield Remarks([Remark("Question", tone, error.message)])
            yield TextTable(
                ["answer", f"in {protocol}", "or draft it again with"], "lll", [*map(_answer, lines)]
            )
        else:
            mend, *overrule = lines or [""]
            yield Remarks([Remark("To mend", tone, f"{error.message} {mend}", "\n".join(overrule))])
    if more := audit.errors[_MOST_ERRORS:]:
        yield f"The section on the audit has {len(more):,} more."


def _answer(line: str) -> list[str | TableCell]:
    """The cells of a remedy's line, which reads `ANSWER: EDIT; or run init again, adding FLAGS`."""
    answer, _, rest = line.partition(": ")
    edit, _, flags = rest.partition("; or run init again, adding ")
    return [answer, edit, TableCell(flags, is_code=True)]


def _subtitle(report: Report) -> str:
    task = report.task
    target = predicted_thing(report.target, report.shown)
    target += f" {horizon_in_words(report.horizon, report.farthest)}" if report.horizon else ""
    weighted = f"rows weighted by {report.shown.weight}" if report.shown and report.shown.weight else None
    what = (
        f"Predicts {target}, with the model “{report.model}”"
        if report.selection
        else f"A study of {report.target}"
    )
    when = f"predicted at: {task.predicted_at}" if task.predicted_at else None
    return " · ".join(part for part in (what, weighted, task.population, when) if part)


def _banners(report: Report, observations: list[Observation]) -> Iterator[Remark]:
    """The verdict, where it holds, and then what the result is worth as evidence."""
    yield verdict(report, observations)
    yield from filter(None, [where_it_holds(report)])
    if report.test:
        receipt = report.test.ledger
        text = " ".join(standing_sentences(receipt))
        yield Remark(receipt.standing.capitalize(), _STANDING_TONES[receipt.standing], text)
    else:
        yield Remark("Validation only" if report.selection else "Not tested", "plain", _not_tested(report))
    yield from scored_before(report)
    if report.shown and report.shown.requirements:
        yield _requirements(report, report.shown)


def _not_tested(report: Report) -> str:
    sealed = (
        " The test rows are kept back for one final score." if report.data and not report.superseded else ""
    )
    return why_no_claim(report) + sealed


def _requirements(report: Report, shown: Evaluation) -> Remark:
    requirements, failed = shown.requirements, shown.failed_requirements
    met = f"{len(requirements) - len(failed)} of {count(len(requirements), 'requirement')} met"
    conditions = listing(requirement.condition for requirement in failed or requirements)
    text = f"Not met: {conditions}" if failed else conditions
    if report.test:
        return Remark(met, "bad" if failed else "plain", text)
    return Remark(f"{met} on validation rows", "warn" if failed else "plain", text)


def _tiles(report: Report, shown: Evaluation) -> list[Tile]:
    """The headline figures: the score, the baseline's, the improvement and the coverage."""
    metric, gain = shown.metric, shown.improvement
    label, unit = METRICS[metric].label, (METRICS[metric].in_target_unit and report.unit) or ""
    is_confirmed = report.test is not None and report.test.standing != "exploratory"
    first = report.test.ledger.first if report.test else None
    beside = [f"First result: {first.headline}"] if first and first.headline else []
    if report.test and report.test.ledger.first_round:
        beside.append(f"Round 1: {report.test.ledger.first_round.headline}")
    remark = f"The model {outcome(shown)} the baseline."
    if outcome(shown) == "beats" and (share := relative_gain(shown)):
        remark = f"That is {rough_percent(share)} less error than the baseline's."
    return [
        Tile(
            f"{label} on {count(shown.n, f'{report.split} row')}",
            amount(metric, shown.model[metric]),
            unit,
            [sentence(meaning(metric)), _likely(shown, shown.score), *beside],
        ),
        Tile(
            f"{label} of the baseline",
            amount(metric, shown.baseline[metric]),
            unit,
            [f"What the model has to beat: {report.baseline_in_words}."],
        ),
        Tile(
            "Improvement",
            difference(metric, gain.estimate).removesuffix(" points"),
            "points" if METRICS[metric].is_share else unit,
            ["The model is the baseline."]
            if report.model == report.baseline
            else [remark, _likely(shown, gain, is_gain=True)],
            "plain" if outcome(shown) == "beats" and not is_confirmed else OUTCOME_TONES[outcome(shown)],
        ),
        _coverage(report, shown),
    ]


def _likely(shown: Evaluation, estimate: Estimate, is_gain: bool = False) -> str:
    """A confidence interval in a sentence, for a reader who does not know the term."""
    if estimate.low is None or estimate.unsteady:
        return sentence(interval(shown, estimate, is_gain=is_gain))
    # Later rows are not more of the same.
    rows = "for this period" if shown.bootstrap.by == "time block" else "on more such rows"
    return (
        f"Likely {ends(shown.metric, estimate, is_gain)} {rows} ({percent(shown.bootstrap.level)} interval)."
    )


def _coverage(report: Report, shown: Evaluation) -> Tile:
    intervals = shown.prediction_intervals
    level = percent(intervals.level)
    title, aim = f"{level} ranges", f"Each prediction has a range, meant to hold {level} of outcomes."
    if shown.coverage is None:
        return Tile(title, "none", "", [sentence(intervals.undefined or "")])
    width = f"{figure(intervals.mean_width, report.unit)} wide on average."
    if not report.test:
        return Tile(
            title,
            figure(intervals.mean_width),
            f"{report.unit or ''} wide",
            [aim, "Only the test can check that."],
        )
    falls_short = covers_too_little(shown)
    return Tile(title, percent(shown.coverage), "held", [aim, width], "warn" if falls_short else "plain")
