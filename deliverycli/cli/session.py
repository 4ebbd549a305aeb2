"""One command on one study: call the step, then show what it recorded."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from deliverycli.cli.terminal import Terminal
from deliverycli.errors import Failure, UsageError
from deliverycli.files.location import Location
from deliverycli.models.records import Predicting, Refitting, model_label
from deliverycli.models.runs import listed_runs, read_runs
from deliverycli.records import Record
from deliverycli.seal.live import live_model
from deliverycli.steps import status
from deliverycli.steps.runner import Options, StepOutcome, disclosure_from, ensure, run_study
from deliverycli.store.steps import Step
from deliverycli.store.stored import open_study
from deliverycli.store.study import Study
from deliverycli.wording import count


class Session:
    def __init__(
        self,
        terminal: Terminal,
        protocol: Path,
        runs: Path,
        jobs: int | None,
        key: Path | None,
        folder: Path | None = None,
        live: bool = False,
    ) -> None:
        """A model's `folder` stands in for the protocol. With `live`, the model is the study's live one."""
        self.terminal, self.folder = terminal, folder
        self.study: Study
        if live:
            self.study = open_study(protocol, runs, jobs, terminal)
            self.folder = live_model(self.study, must_reach=True).folder
        elif folder:
            from deliverycli.steps.predict import study_around

            self.study = study_around(folder, jobs, terminal)
        else:
            self.study = replace(Study.open(protocol, runs, jobs, terminal), key=key)
        if key and not self.study.has_custodian:
            raise UsageError(f"--key opens a custodian's seal, and {protocol} has none.", "Leave it out.")

    def step(self, name: str, **flags: Any) -> None:
        self._follow([ensure(self.study, Step(name), _options(**flags))])
        self._name_next()

    def run(self, final: bool, **flags: Any) -> None:
        options = _options(**flags)
        if not final and (options.exploratory or options.release_rows or self.study.key):
            raise UsageError(
                "--exploratory, --key and --release-rows are for the test, which run leaves out.",
                "Add --final.",
            )
        self._follow(run_study(self.study, final, options))
        self._name_next(by_steps=False)

    def refit(self) -> None:
        from deliverycli.cli.views import outputs

        up_to_date = ensure(self.study, Step.REFIT, Options()).up_to_date
        done, folder = self.study.result(Step.REFIT, Refitting), self.study.folder / Step.REFIT
        self.terminal.document = done.model_dump(mode="json") | {
            "folder": str(folder),
            "up_to_date": up_to_date,
        }
        self.terminal.show(*outputs.refit(done, folder, "up to date" if up_to_date else ""))

    def seal(self, to: str, output: Path) -> None:
        from deliverycli.cli.views import outputs
        from deliverycli.steps import seal

        handover = seal.run(self.study, to, output)
        self._conclude(handover, outputs.handover(handover))

    def export(self, blind: Path | None, onnx: Path | None, raw: bool = False) -> None:
        from deliverycli.cli.views import outputs

        if blind and not onnx:
            from deliverycli.steps import export

            files = export.blind(self.study, blind)
            self._conclude(files, outputs.blind(files))
        elif onnx and not blind:
            from deliverycli.steps import export_onnx

            graph = export_onnx.run(self.study, onnx, self.folder, raw)
            self._conclude(graph, outputs.onnx(graph))
        else:
            raise UsageError("export needs one thing to write.", "Give either --blind DIR or --onnx FILE.")

    def status(self) -> None:
        from deliverycli.cli.views import checks, outputs

        found = status.run(self.study)
        self._conclude(found, [*checks.status(found), *outputs.live(found)])
        self._name_next()

    def predict(
        self,
        data: Location,
        output: Path | None,
        disclose: str | None,
        explain: bool,
        keep: Sequence[str] = (),
    ) -> None:
        from deliverycli.steps.predict import run

        reason = disclosure_from(disclose)
        self._predicted(
            "Predict", output, lambda to: run(self.study, data, to, reason, explain, self.folder, keep)
        )

    def forecast(self, data: Location, output: Path | None, disclose: str | None) -> None:
        from deliverycli.steps.predict import forecast

        reason = disclosure_from(disclose)
        self._predicted("Forecast", output, lambda to: forecast(self.study, data, to, reason, self.folder))

    def _predicted(self, title: str, output: Path | None, run: Callable[[Any], Predicting]) -> None:
        """Runs a command that writes predictions to the file, the JSON document or standard output."""
        from deliverycli.steps import sinks

        records: list[dict[str, Any]] = []
        if output is not None and str(output) not in ("-", "/dev/stdout"):
            done = run(output)
        elif self.terminal.as_json:
            done = run(sinks.record_sink(records))
        else:
            done = run(sinks.csv_sink(self.terminal.stdout.buffer))
        model = model_label(done.model, done.untested, done.exploratory)
        summary = f"{count(done.rows, 'row')} by {model}, {done.out_of_range:,} out of range"
        if done.level is None:
            self.terminal.notice(
                "There are no intervals: the validation rows were too few to calibrate them."
            )
        if done.output:
            from deliverycli.cli.layout import heading, unbroken

            self._conclude(done, [heading(title, summary), unbroken("Written:", done.output)])
        elif self.terminal.as_json:
            self.terminal.document = done.model_dump(mode="json") | {"predictions": records}
        else:
            self.terminal.notice(f"Predicted {summary}.")

    def verify(self, replay: bool, signers: Path | None) -> None:
        from deliverycli.cli.views import checks
        from deliverycli.steps import verify

        found = verify.run(self.study, replay, signers)
        self._conclude(found, checks.verification(found))
        if found.failure:
            raise found.failure

    def create_ledger(self) -> None:
        from deliverycli.cli.views import checks
        from deliverycli.steps import ledger

        created = ledger.create(self.study)
        self._conclude(created, checks.created(created))

    def show_ledger(self) -> None:
        from deliverycli.cli.views import checks
        from deliverycli.steps import ledger

        entries = ledger.show(self.study)
        self._conclude(entries, checks.entries(entries))

    def _conclude(self, record: Record, parts: list[Any]) -> None:
        self.terminal.document = record.model_dump(mode="json")
        self.terminal.show(*parts)

    def _follow(self, outcomes: Iterable[StepOutcome]) -> None:
        """Shows each step as it ends. Every step's JSON is the report so far, so scripts read one shape."""
        seen: list[StepOutcome] = []
        for outcome in outcomes:
            seen.append(outcome)
            if not self.terminal.as_json:
                self._show(outcome)
            if outcome.step == Step.FREEZE:
                self._warn_of_better_run()
        failure: Failure | None = next((outcome.failure for outcome in seen if outcome.failure), None)
        if self.terminal.as_json:
            self.terminal.document = self._report() | {
                "ran": [outcome.step.value for outcome in seen if not outcome.up_to_date],
                "up_to_date": all(outcome.up_to_date for outcome in seen),
                "next": status.next_command(self.study),
            }
        elif any(outcome.step in (Step.TEST, Step.STRESS, Step.REPORT) for outcome in seen):
            self._show_ending(seen[-1].step == Step.REPORT)
        if failure:
            raise failure

    def _show(self, outcome: StepOutcome) -> None:
        from deliverycli.cli.views import development, scoring

        view = {
            Step.DATA: development.data,
            Step.AUDIT: development.audit,
            Step.SELECT: development.select,
            Step.FREEZE: development.freeze,
            Step.TEST: scoring.test,
            Step.STRESS: scoring.stress,
        }.get(outcome.step)
        if view:
            self.terminal.show(*view(self.study, "up to date" if outcome.up_to_date else ""), "")

    def _warn_of_better_run(self) -> None:
        from deliverycli.report.runs import better_run

        study = self.study
        if study.is_done(Step.TEST) or not (better := better_run(listed_runs(read_runs(study.folder)))):
            return
        number, warning = better
        label, command = "To go back to it:", study.command("history", "--restore", str(number))
        if self.terminal.as_json:
            self.terminal.notice(f"{warning} {label} {command}")
        else:
            from deliverycli.cli.layout import paragraph, unbroken

            self.terminal.show(paragraph(warning, "yellow"), unbroken(f"  {label}", command), "")

    def _show_ending(self, with_report: bool) -> None:
        from deliverycli.cli.layout import heading, paragraph, unbroken
        from deliverycli.cli.views import scoring
        from deliverycli.report.records import Report

        report = Report.model_validate(self._report())
        if report.shown or with_report:
            self.terminal.show(*scoring.opening(report))
        if report.test:
            self.terminal.show(heading("Claim", ""), paragraph(report.claim), "")
        if with_report:
            self.terminal.show(unbroken("Report:", self.study.folder / Step.REPORT / "report.html"))

    def _report(self) -> dict[str, Any]:
        if self.study.is_done(Step.REPORT):
            return self.study.parsed(Step.REPORT, "report.json", json.loads)
        from deliverycli.report.gather import gather

        return gather(self.study).model_dump(mode="json")

    def _name_next(self, by_steps: bool = True) -> None:
        """Shows the next command. After `run` that is `run --final`, unless the user goes `by_steps`."""
        if self.terminal.as_json or not (command := status.next_command(self.study)):
            return
        from deliverycli.cli.layout import unbroken

        label = "Next:"
        if command == self.study.command(Step.TEST):
            label = "Next, when the model is final:"
            if not by_steps:
                command = self.study.command("run", "--final")
            if self.study.has_custodian:
                label, command = "Next, for the custodian:", f"{command} --key KEY"
        self.terminal.show(unbroken(label, command))


def show_history(
    terminal: Terminal, protocol: Path, runs: Path, diff: tuple[int, int] | None, restore: int | None
) -> None:
    """It opens no session, since a protocol that no longer loads can be restored."""
    from deliverycli.cli.views.history import shown
    from deliverycli.steps.history import History

    if diff and restore is not None:
        raise UsageError("--diff compares two runs, and --restore puts one back.", "Give only one of them.")
    history = History(protocol, runs)
    found = (
        history.diff(*diff) if diff else history.listing() if restore is None else history.restore(restore)
    )
    terminal.document = found.model_dump(mode="json")
    terminal.show(*shown(found, history))


def _options(disclose: str | None = None, **flags: Any) -> Options:
    return Options(disclosure=disclosure_from(disclose), **flags)
