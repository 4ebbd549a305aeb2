"""The test, the stress populations and the report."""

from rich.text import Text

from deliverycli.cli.layout import Cell, Parts, heading, paragraph, styled, table
from deliverycli.cli.views.development import target_unit
from deliverycli.evaluation.records import TOO_FEW, Evaluation, Metrics, Stress
from deliverycli.models.records import Freezing
from deliverycli.protocol.metrics import METRICS
from deliverycli.report.phrases import amount, gate_values, interval, percent, rows_left_out, titled
from deliverycli.seal.records import TestResult
from deliverycli.store.steps import Step
from deliverycli.store.study import Study
from deliverycli.wording import count

STANDING_STYLES = {"confirmatory": "bold green", "qualified": "bold yellow", "exploratory": "bold red"}

_BIAS = "signed_mean_error"
_SIGN = "A signed error is prediction minus observation: below 0 is too low."


def test(study: Study, note: str) -> Parts:
    result, frozen = study.result(Step.TEST, TestResult), study.result(Step.FREEZE, Freezing)
    receipt, scores = result.receipt, result.evaluation
    when = f"a replay of the result of {receipt.date}" if receipt.replay else f"scored {receipt.date}"
    summary = Text.assemble(
        styled(receipt.standing, STANDING_STYLES[receipt.standing]), f", {count(scores.n, 'row')}, {when}"
    )
    parts: Parts = [heading("Test", summary, note and "not scored again")]
    if receipt.first:
        parts.append(paragraph(f"First result on these rows: {receipt.first}.", "yellow"))
    if receipt.disclosure:
        parts.append(paragraph(f"Disclosed: {receipt.disclosure}", "yellow"))
    names = dict.fromkeys([scores.metric, "mae", "rmse", _BIAS, "r2"])
    rows = [
        [styled(cell, "bold" if name == scores.metric else "") for cell in _metric_row(study, name, scores)]
        for name in names
    ]
    parts.append(table(["", frozen.model, f"baseline: {frozen.baseline}"], rows, numbers=(1, 2)))
    parts += ["", table([], _findings(study, scores))]
    if scores.slices:
        slices = [
            [name, *_scores(part.n, part, part.baseline, scores.metric)]
            for name, part in scores.slices.items()
        ]
        parts += ["", table(["slice", *_header(scores.metric)], slices, numbers=range(1, 5))]
    return [*parts, paragraph(_SIGN, "dim")]


def _metric_row(study: Study, name: str, scores: Evaluation) -> list[str]:
    return [
        titled(name, target_unit(study)),
        amount(name, scores.model[name]),
        amount(name, scores.baseline[name]),
    ]


def _findings(study: Study, scores: Evaluation) -> list[tuple[Cell, Cell]]:
    gain = amount(scores.metric, scores.improvement.estimate, target_unit(study))
    rows: list[tuple[Cell, Cell]] = [("Improvement", f"{gain} ({interval(scores, scores.improvement)})")]
    if scores.coverage is not None:
        level = percent(scores.prediction_intervals.level)
        rows.append(
            ("Coverage", f"{percent(scores.coverage)} of rows are in their {level} prediction interval")
        )
    rows.append(("Out of range", f"{scores.out_of_range:,} of {count(scores.n, 'row')}"))
    for gate in scores.gates:
        verdict = styled("Met", "green") if gate.passed else styled("Not met", "bold red")
        rows.append((verdict, f"{gate.condition} ({gate_values(gate)})"))
    return rows


def _header(metric: str) -> list[str]:
    return ["rows", METRICS[metric].label, "baseline", "signed error"]


def _scores(rows: int, model: Metrics, baseline: Metrics, metric: str) -> list[str]:
    size = f"{rows:,} (too few)" if rows < TOO_FEW else f"{rows:,}"
    return [
        size,
        amount(metric, model[metric]),
        amount(metric, baseline[metric]),
        amount(_BIAS, model[_BIAS]),
    ]


def stress(study: Study, note: str) -> Parts:
    stressed = study.result(Step.STRESS, Stress).populations
    populations: list[tuple[str, Evaluation]] = list(stressed.items())
    if not populations:
        return [heading("Stress", "the protocol declares no population", note)]
    title = heading("Stress", count(len(populations), "population"), note)
    if study.is_done(Step.TEST):
        result = study.result(Step.TEST, TestResult)
        populations.append((f"test ({result.receipt.standing})", result.evaluation))
    rows = [
        [name, *_scores(scores.n, scores.model, scores.baseline, scores.metric), f"{scores.out_of_range:,}"]
        for name, scores in populations
    ]
    header = ["population", *_header(study.protocol.selection.metric), "out of range"]
    left_out = [rows_left_out(left, name) for name, scores in stressed.items() for left in scores.left_out]
    return [title, table(header, rows, numbers=range(1, 6)), *map(paragraph, left_out)]
