"""`deliverycli.run`: a study from Python, under the same guards as from the command line."""

import html
import sys
from contextlib import redirect_stdout
from functools import partial

from pydantic import PrivateAttr

from deliverycli.errors import CheckFailed
from deliverycli.models.estimator.isolation import run_isolated
from deliverycli.progress import Progress
from deliverycli.report.records import REPORT, Report
from deliverycli.steps.runner import Options, run_study
from deliverycli.store.steps import Step
from deliverycli.store.study import Study


class Notices(Progress):
    def notice(self, text: str) -> None:
        sys.stderr.write(f"{text}\n")


class NotebookReport(Report):
    """The fields of report.json, which a notebook draws as the report's page."""

    _page: str = PrivateAttr("")

    def __repr__(self) -> str:
        return f"<report of {self.name}: {self.claim.splitlines()[0]}>"

    def __str__(self) -> str:
        return self.claim

    def _repr_html_(self) -> str:
        # In a frame of its own, the page's styles leave the notebook's alone.
        style = "width: 100%; height: 48rem; border: 0"
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(self._page)}"></iframe>'


def run(study: Study, final: bool, options: Options) -> NotebookReport:
    return run_isolated(study, partial(_run, final=final, options=options))


def _run(study: Study, final: bool, options: Options) -> NotebookReport:
    # Whatever a user's estimator prints is no result of ours.
    with redirect_stdout(sys.stderr):
        outcomes = list(run_study(study, final, options))
    report = NotebookReport.model_validate_json(study.read(Step.REPORT, REPORT))
    report._page = study.read(Step.REPORT, "report.html").decode()
    failure: CheckFailed | None = next((outcome.failure for outcome in outcomes if outcome.failure), None)
    if failure:
        failure.report = report
        raise failure
    return report
