"""`deliverycli.init` and `deliverycli.run`: a study from Python, under the guards of the command line."""

import html
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import yaml
from pydantic import PrivateAttr

from deliverycli.audit.records import AuditResult, Question
from deliverycli.errors import CheckFailed, Failure, UsageError
from deliverycli.files.location import Frame
from deliverycli.models.estimator.isolation import run_isolated
from deliverycli.progress import Progress
from deliverycli.protocol.load import load_with_document, protocol_from
from deliverycli.protocol.sources import Reading, Simulation
from deliverycli.protocol.yaml import Document
from deliverycli.report.records import REPORT, Report
from deliverycli.steps.init import drafted_from, study_name
from deliverycli.steps.runner import Options, run_study
from deliverycli.store.steps import Step
from deliverycli.store.study import DEFAULT_RUNS, Study
from deliverycli.wording import count, did_you_mean, listing

Declared = str | PathLike[str] | Mapping[str, Any]

_LISTED = ("after", "feature", "group", "place", "series")  # flags that may be repeated
_ANSWERS = (*_LISTED, "time", "horizon", "objective", "exposure", "assume")
_FLAG = re.compile(
    rf"--({'|'.join(_ANSWERS)}|target|decimal|disclose)\b(?: (?!says|needs)('[^']*'|\"[^\"]*\"|\S*[\w)]))?"
)
_NO_ROWS = {"source": "frame", "path": None, "database": None, "query": None}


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
        # In a frame of its own, the page's styles leave the notebook's alone. Its links need a base, or they
        # would lead to the notebook's address.
        style = "width: 100%; height: 48rem; border: 0"
        page = self._page.replace("<head>", '<head><base href="about:srcdoc">', 1)
        return f'<iframe sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'


class NotebookStudy(Study):
    """A study whose protocol or rows are no file, so that its hints cannot be shell commands."""

    def command(self, name: str, *options: str) -> str:
        if name != "run" and name not in (*Step.TEST.needs, Step.REPORT):
            return super().command(name, *options)
        arguments = ["protocol", *(["data=frame"] if self.frame else [])]
        arguments += [f"runs={str(self.runs)!r}"] if self.runs != DEFAULT_RUNS else []
        return _in_python(" ".join([f"deliverycli.run({', '.join(arguments)})", *options]))


def init(frame: Any, target: str, name: str | None, runs: Any, answers: dict[str, Any]) -> dict[str, Any]:
    from deliverycli.drafting.yaml import as_yaml, summary
    from deliverycli.files.memory import table_of

    check_type("target", target, str, "a column's name or a formula")
    check_type("name", name, str | None, "text")
    check_type("runs", runs, str | PathLike, "a folder's path")
    if (decimal := answers.pop("decimal", None)) not in (None, ".", ","):
        raise UsageError(f"decimal is {decimal!r}, which is no decimal mark.", 'Pass "." or ",".')
    flags, rows = list(_flags(answers)), Frame(table_of(frame))
    name, reading = study_name(Path(f"{name or target}.yaml".replace("/", "-"))), Reading(decimal=decimal)
    with _worded_for_python():
        draft = drafted_from(rows, {"source": "frame"}, name, target, reading, [Path(runs)], Notices(), flags)
    if waiting := [question for question in draft.questions if question.open]:
        raise CheckFailed(
            "\n".join(
                [
                    f"the study waits for the answer to {count(len(waiting), 'question')}.",
                    *map(_asked, waiting),
                ]
            ),
            'Call init again with your answers as keywords, or with assume="careful".',
        )
    # A dict has no comments in which to keep these.
    for text in (*summary(draft, "").doubts, *map(_asked, draft.questions)):
        Notices().notice(_in_python(text))
    return {key: value for key, value in yaml.safe_load(as_yaml(draft)).items() if value is not None}


def _flags(answers: dict[str, Any]) -> Iterator[str]:
    """The command's arguments for these keywords."""
    for key, value in answers.items():
        if key not in _ANSWERS:
            raise UsageError(
                f"init takes no keyword {key!r}.",
                did_you_mean(key, _ANSWERS) or f"Its answers are {listing(_ANSWERS)}.",
            )
        values = [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
        is_pair = key == "place" and all(isinstance(one, str) and "," not in one for one in values)
        for one in [values] if values and (is_pair or key not in _LISTED) else values:
            parts = one if isinstance(one, list | tuple) else [one]
            if any(isinstance(part, bool) or not isinstance(part, str | int | float) for part in parts):
                raise UsageError(
                    f"{key} cannot be {value!r:.60}.", "Pass text or a number, or a list of those."
                )
            yield from (f"--{key}", ",".join(map(str, parts)))


def _asked(question: Question) -> str:
    careful, plain = _keywords(question.careful), _keywords(question.plain)
    if question.kind == "after":
        return f"- {question.text}\n  If not known then: {careful}\n  If known: {plain}"
    return f"- {question.text}\n  Pass {careful}, or else {plain}"


def _keywords(flags: Sequence[str]) -> str:
    values: dict[str, list[str]] = {}
    for flag, value in zip(flags[::2], flags[1::2], strict=True):
        values.setdefault(flag.removeprefix("--"), []).append(value)
    return ", ".join(f"{key}={many if many[1:] else many[0]!r}" for key, many in values.items())


def open_study(protocol: Declared, data: Any, runs: Any, jobs: Any) -> Study:
    """The study of a protocol's file or dict. `data` takes the place of the rows that it names."""
    check_type("protocol", protocol, str | PathLike | Mapping, "a protocol's path, or a dict as init returns")
    check_type("runs", runs, str | PathLike, "a folder's path")
    check_type("jobs", jobs, int | None, "a whole number")
    if isinstance(protocol, Mapping):
        path, values = Path("PROTOCOL"), dict(protocol)
        if (
            data is not None
            and isinstance(section := values.get("data") or {}, dict)
            and "draw" not in section
        ):
            values["data"] = {key: value for key, value in (section | _NO_ROWS).items() if value is not None}
        with _worded_for_python():
            loaded, document = protocol_from(values), Document("the protocol")
    elif data is None:
        return Study.open(Path(protocol), Path(runs), jobs, Notices())
    else:
        loaded, document = load_with_document(path := Path(protocol))
    if data is not None:
        if isinstance(loaded.data, Simulation):
            raise UsageError("the protocol simulates its rows, and data gives others.", "Leave one out.")
        loaded = loaded.model_copy(update={"data": loaded.data.model_copy(update=_NO_ROWS)})
    study = NotebookStudy.open(path, Path(runs), jobs, Notices(), (loaded, document))
    if data is not None:
        from deliverycli.files.memory import table_of

        study.frame = Frame(table_of(data))
    return study


def check_type(name: str, value: Any, kind: Any, wanted: str) -> None:
    if not isinstance(value, kind):
        is_frame = hasattr(value, "columns")
        raise UsageError(
            f"{name} must be {wanted}, not {type(value).__name__}.",
            "To run on a frame: deliverycli.run(protocol, data=frame)" if is_frame else f"Pass {wanted}.",
        )


def run(study: Study, final: bool, options: Options) -> NotebookReport:
    if not isinstance(study, NotebookStudy):
        return run_isolated(study, partial(_run, final=final, options=options))
    with _worded_for_python():
        return run_isolated(study, partial(_run, final=final, options=options))


def _run(study: Study, final: bool, options: Options) -> NotebookReport:
    # Whatever a user's estimator prints is no result of ours.
    with redirect_stdout(sys.stderr):
        outcomes = list(run_study(study, final, options))
    report = NotebookReport.model_validate_json(study.read(Step.REPORT, REPORT))
    report._page = study.read(Step.REPORT, "report.html").decode()
    failure: CheckFailed | None = next((outcome.failure for outcome in outcomes if outcome.failure), None)
    if failure:
        # No terminal has shown what the audit found.
        errors = study.result(Step.AUDIT, AuditResult).errors
        found = (f"- {error.message}\n  {error.remedy}" for error in errors)
        failure = CheckFailed("\n".join([failure.message, *found]), failure.hint)
        failure.report = report
        raise failure
    return report


@contextmanager
def _worded_for_python() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        failure.args = failure.message, failure.hint = _in_python(failure.message), _in_python(failure.hint)
        raise


def _in_python(text: str) -> str:
    """A message with keywords for flags, and without line numbers, which a dict does not have."""
    text = re.sub(r"(?<=the protocol), line \d+|(?<=\n  )line \d+: ", "", text)
    text = re.sub(r"--(final|exploratory)\b", r"\1=True", text)
    text = _FLAG.sub(lambda flag: _keywords([flag[1], flag[2].strip("'\"")]) if flag[2] else flag[1], text)
    # A keyword that follows a call belongs within it.
    return re.sub(r"\)((?: \w+=(?:True|'[^']*'))+)", lambda m: re.sub(r" (?=\w+=)", ", ", m[1]) + ")", text)
