"""The commands and their help. The work is imported only when one runs, so that help is quick."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option, Typer, echo

from deliverycli.errors import UsageError
from deliverycli.files.location import location_of

if TYPE_CHECKING:
    from deliverycli.cli.session import Session

ProtocolPath = Annotated[
    Path, Argument(metavar="PROTOCOL", help="The study's YAML file.", show_default=False)
]
ModelPath = Annotated[
    Path,
    Argument(
        metavar="MODEL",
        help="A protocol, a study's folder, or its freeze or refit folder.",
        show_default=False,
    ),
]
Runs = Annotated[Path, Option(metavar="DIR", help="The folder that holds studies' files.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Jobs = Annotated[
    int | None,
    Option(min=1, max=1024, metavar="N", help="Threads to use; all cores by default. Changes no result."),
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Fit the candidates on this Dask cluster.")]
Exploratory = Annotated[
    bool,
    Option("--exploratory", help="Score rows that were scored before; every output will say exploratory."),
]
Disclose = Annotated[
    str | None,
    Option(metavar="REASON", help="Go on although test rows were or will be seen; the test is qualified."),
]
KeyFile = Annotated[
    Path | None, Option(metavar="FILE", help="A custodian's private key, which opens the test rows.")
]
ReleaseRows = Annotated[
    bool, Option("--release-rows", help="With --key, also write and draw single test rows.")
]
Live = Annotated[
    bool, Option("--live", help="Use the live model: the last that passed its test, or its refit.")
]
Sql = Annotated[
    str | None, Option("--query", metavar="SQL", help="The rows to read, if DATA is a database's address.")
]
_Many = list[str] | None
RUNS = Path("runs")

_PLAIN: dict[str, Any] = {
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}

app = Typer(pretty_exceptions_enable=False, **_PLAIN)
ledger = Typer(**_PLAIN)


def _session(
    context: Context,
    protocol: Path,
    runs: Path,
    jobs: int | None = None,
    key: Path | None = None,
    folder: Path | None = None,
    live: bool = False,
) -> "Session":
    from deliverycli.cli.session import Session

    # Whatever a user's estimator prints is no result of ours.
    context.with_resource(redirect_stdout(sys.stderr))
    return Session(context.obj, protocol, runs, jobs, key, folder, live)


def _help(name: str, summary: str) -> str:
    return f"{summary}\n\n\b\nExample:\n  deliverycli {name} study.yaml"


def _add_step(name: str, summary: str) -> None:
    """A step that has no option of its own."""

    @app.command(name, help=_help(name, summary))
    def step(
        context: Context, protocol: ProtocolPath, runs: Runs = RUNS, jobs: Jobs = None, as_json: Json = False
    ) -> None:
        _session(context, protocol, runs, jobs).step(name)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        echo(f"deliverycli {version('deliverycli')}")
        raise Exit


@app.callback()
def program(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Run a regression study from one YAML protocol, and score its sealed test rows once.

    \b
    Example:
      deliverycli init sales.csv --target price   # drafts sales.yaml
      deliverycli run sales.yaml                  # audits, selects, freezes
      deliverycli run sales.yaml --final          # scores the test rows, once
    """


@app.command()
def init(
    context: Context,
    data: Annotated[
        str | None,
        Argument(metavar="DATA", help="A CSV, Parquet or Excel file, a folder, a pattern or an address."),
    ] = None,
    query: Sql = None,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The column to predict, or a formula.")
    ] = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="The protocol to write; only an unedited draft is replaced.")
    ] = None,
    after: Annotated[_Many, Option(metavar="COLUMN", help="It is not known at prediction.")] = None,
    feature: Annotated[
        _Many, Option(metavar="COLUMN", help="It is known, and its values come again.")
    ] = None,
    group: Annotated[_Many, Option(metavar="COLUMN", help="You predict for new values of it.")] = None,
    place: Annotated[_Many, Option(metavar="COLUMN,COLUMN", help="You predict for new areas.")] = None,
    time: Annotated[
        str | None, Option(metavar="COLUMN", help="It orders the rows in time; or row_number(), or none.")
    ] = None,
    series: Annotated[_Many, Option(metavar="COLUMN", help="It names a series.")] = None,
    horizon: Annotated[
        str | None, Option(metavar="SPAN", help="How far ahead, such as 28d; none if no past is known.")
    ] = None,
    objective: Annotated[
        str | None, Option(metavar="AIM", help="The median, the mean, or quantiles such as 0.5,0.9.")
    ] = None,
    exposure: Annotated[
        str | None, Option(metavar="COLUMN", help="The time at risk over which the target is an amount.")
    ] = None,
    assume: Annotated[
        str | None, Option(metavar="careful", help="Take the careful answer to each open question.")
    ] = None,
    example: Annotated[str | None, Option(metavar="NAME", help="Copy delivery, practice or houses.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="The file's encoding, if not UTF-8.")] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark, if in doubt.")] = None,
    separator: Annotated[str | None, Option(metavar="MARK", help="The separator, if in doubt.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    as_json: Json = False,
) -> None:
    """Draft a commented protocol from a data file. At a terminal it asks what no file can tell.

    \b
    Example:
      deliverycli init sales.csv --target price
      deliverycli init sales.csv --target price --after refund --group store
      deliverycli init --example delivery
    """
    from deliverycli.cli.init import start

    reading = {"encoding": encoding, "decimal": decimal, "separator": separator, "sheet": sheet}
    many = {"--after": after, "--feature": feature, "--group": group, "--place": place, "--series": series}
    one = {"--time": time, "--horizon": horizon, "--objective": objective}
    one |= {"--exposure": exposure, "--assume": assume}
    flags = [word for flag, values in many.items() for value in values or () for word in (flag, value)]
    flags += [word for flag, value in one.items() if value is not None for word in (flag, value)]
    start(context.obj, location_of(data, query) if data else None, target, example, output, reading, flags)


@app.command()
def run(
    context: Context,
    protocol: ProtocolPath,
    final: Annotated[
        bool, Option("--final", help="Also score the test rows, which cannot be undone.")
    ] = False,
    exploratory: Exploratory = False,
    disclose: Disclose = None,
    key: KeyFile = None,
    release_rows: ReleaseRows = False,
    scheduler: Scheduler = None,
    runs: Runs = RUNS,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Run the study and report; with --final, test it too.

    \b
    Example:
      deliverycli run study.yaml           # as often as you like
      deliverycli run study.yaml --final   # once
    """
    _session(context, protocol, runs, jobs, key).run(
        final, scheduler=scheduler, exploratory=exploratory, disclose=disclose, release_rows=release_rows
    )


@app.command()
def simulate(
    context: Context,
    protocol: ProtocolPath,
    disclose: Disclose = None,
    runs: Runs = RUNS,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Write the train, validation and sealed test rows.

    The same step as split, under the name that suits a simulation.

    \b
    Example:
      deliverycli simulate delivery.yaml
    """
    _session(context, protocol, runs, jobs).step("data", disclose=disclose)


app.command("split", help=_help("split", "Split a file into train, validation and sealed test rows."))(
    simulate
)


_add_step("audit", "Check the rows for leaks and bad values.\n\nAn error stops the study, with exit code 1.")


@app.command()
def select(
    context: Context,
    protocol: ProtocolPath,
    scheduler: Scheduler = None,
    runs: Runs = RUNS,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Fit the candidates and rank them on validation rows.

    \b
    Example:
      deliverycli select study.yaml --jobs 4
    """
    _session(context, protocol, runs, jobs).step("select", scheduler=scheduler)


_add_step("freeze", "Fix the model, baseline and analysis plan under one hash.")


@app.command()
def test(
    context: Context,
    protocol: ProtocolPath,
    exploratory: Exploratory = False,
    disclose: Disclose = None,
    key: KeyFile = None,
    release_rows: ReleaseRows = False,
    runs: Runs = RUNS,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Score the frozen model on the sealed rows, once.

    The rows are claimed in the ledger before they are opened. Running it again repeats the recorded result.

    \b
    Example:
      deliverycli test study.yaml
    """
    _session(context, protocol, runs, jobs, key).step(
        "test", exploratory=exploratory, disclose=disclose, release_rows=release_rows
    )


_add_step("stress", "Score the frozen model on other populations.")


_add_step("report", "Write the report as HTML, Markdown, JSON and JUnit XML.")


@app.command()
def predict(
    context: Context,
    model: ModelPath,
    data: Annotated[str, Argument(metavar="DATA", help="Rows with the model's input columns.")],
    query: Sql = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="A CSV or Parquet file; by default, standard output.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Add each input's effect on the prediction.")] = False,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="Copy this column of DATA too; repeatable.")
    ] = None,
    live: Live = False,
    disclose: Disclose = None,
    runs: Runs = RUNS,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Predict new rows, with intervals and out-of-range flags.

    \b
    Example:
      deliverycli predict study.yaml new.csv --output predictions.csv
      deliverycli predict study.yaml new.csv --live
    """
    folder = model if model.is_dir() else None
    _session(context, model, runs, jobs, folder=folder, live=live).predict(
        location_of(data, query), output, disclose, explain, keep or ()
    )


@app.command()
def forecast(
    context: Context,
    model: ModelPath,
    data: Annotated[str, Argument(metavar="DATA", help="Each series' history, and any future inputs.")],
    query: Sql = None,
    output: Annotated[
        Path | None, Option(metavar="FILE", help="A CSV or Parquet file; by default, standard output.")
    ] = None,
    live: Live = False,
    disclose: Disclose = None,
    runs: Runs = RUNS,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Predict the steps after the end of each series.

    \b
    Example:
      deliverycli forecast study.yaml sales.csv --output next.csv
    """
    folder = model if model.is_dir() else None
    session = _session(context, model, runs, jobs, folder=folder, live=live)
    session.forecast(location_of(data, query), output, disclose)


@app.command()
def refit(
    context: Context, protocol: ProtocolPath, runs: Runs = RUNS, jobs: Jobs = None, as_json: Json = False
) -> None:
    """After the test, fit the same procedure on all rows.

    The new model is untested itself. It goes in the study's refit folder.

    \b
    Example:
      deliverycli refit study.yaml
    """
    _session(context, protocol, runs, jobs).refit()


@app.command()
def monitor(
    context: Context,
    model: ModelPath,
    data: Annotated[
        str, Argument(metavar="DATA", help="Labelled rows; the study's old ones may be among them.")
    ],
    query: Sql = None,
    runs: Runs = RUNS,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Score the live model on newly labelled rows.

    That is the last model that passed its test, or its refit. It is found steady or decayed (exit code 1), or
    the rows are too few to tell. Changing the protocol afterwards puts a test on these rows in doubt.

    \b
    Example:
      deliverycli monitor study.yaml sales.csv
    """
    from deliverycli.cli.monitoring import watch

    context.with_resource(redirect_stdout(sys.stderr))
    watch(context.obj, model, location_of(data, query), runs, jobs)


@app.command()
def seal(
    context: Context,
    protocol: ProtocolPath,
    to: Annotated[str, Option(metavar="KEY", help="Your SSH or age public key, or its file.")],
    output: Annotated[Path, Option(metavar="DIR", help="A new folder, to hand to the analyst.")],
    runs: Runs = RUNS,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Hand over a study with its test rows encrypted.

    \b
    Example:
      deliverycli seal study.yaml --to custodian.pub --output handover
    """
    _session(context, protocol, runs, jobs).seal(to, output)


@app.command()
def export(
    context: Context,
    protocol: ProtocolPath,
    blind: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write the development rows, and the test rows with no target."),
    ] = None,
    onnx: Annotated[
        Path | None, Option(metavar="FILE", help="Write the frozen model, for any language.")
    ] = None,
    raw: Annotated[bool, Option("--raw", help="Let the ONNX file compute the derived columns too.")] = False,
    live: Live = False,
    runs: Runs = RUNS,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Write rows for a vendor to predict, or the model as ONNX.

    \b
    Example:
      deliverycli export study.yaml --blind for-vendor
      deliverycli export study.yaml --onnx model.onnx
      deliverycli export study.yaml --live --onnx model.onnx
    """
    if live and blind:
        raise UsageError("--live chooses a model, and --blind writes rows.", "Leave out --live.")
    if raw and blind:
        raise UsageError("--raw is for a model, and --blind writes rows.", "Leave out --raw.")
    folder = protocol if protocol.is_dir() and not blind else None
    _session(context, protocol, runs, jobs, folder=folder, live=live).export(blind, onnx, raw)


@app.command()
def status(context: Context, protocol: ProtocolPath, runs: Runs = RUNS, as_json: Json = False) -> None:
    """Show each step's state, the live model, and what comes next.

    \b
    Example:
      deliverycli status study.yaml
    """
    _session(context, protocol, runs).status()


@app.command()
def history(
    context: Context,
    protocol: ProtocolPath,
    diff: Annotated[tuple[int, int] | None, Option(metavar="A B", help="Compare these two runs.")] = None,
    restore: Annotated[
        int | None,
        Option(metavar="N", help="Put this run's protocol back, and keep the present one beside it."),
    ] = None,
    runs: Runs = RUNS,
    as_json: Json = False,
) -> None:
    """List the development runs, with their scores and what changed.

    \b
    Example:
      deliverycli history study.yaml
      deliverycli history study.yaml --restore 3
    """
    from deliverycli.cli.session import show_history

    show_history(context.obj, protocol, runs, diff, restore)


@app.command()
def verify(
    context: Context,
    protocol: ProtocolPath,
    replay: Annotated[bool, Option("--replay", help="Also recompute what was done, and compare.")] = False,
    signers: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Also check the custodian's signature against this allowed_signers file."
        ),
    ] = None,
    key: KeyFile = None,
    runs: Runs = RUNS,
    jobs: Jobs = None,
    as_json: Json = False,
) -> None:
    """Check the study's hashes and its ledger entry.

    \b
    Example:
      deliverycli verify study.yaml --replay
    """
    _session(context, protocol, runs, jobs, key).verify(replay, signers)


@app.command()
def schema(context: Context) -> None:
    """Print the protocol's JSON Schema, for editors.

    \b
    Example:
      deliverycli schema > protocol.schema.json
    """
    from deliverycli.protocol.load import json_schema

    context.obj.as_json, context.obj.document = True, json_schema()


@ledger.callback()
def ledgers() -> None:
    """Start a shared ledger, or list its entries.

    \b
    Example:
      deliverycli ledger show study.yaml
    """


@ledger.command()
def create(context: Context, protocol: ProtocolPath, runs: Runs = RUNS, as_json: Json = False) -> None:
    """Start the shared ledger that the protocol names.

    \b
    Example, with `ledger: {git: origin}` in the protocol:
      deliverycli ledger create study.yaml
    """
    _session(context, protocol, runs).create_ledger()


@ledger.command()
def show(context: Context, protocol: ProtocolPath, runs: Runs = RUNS, as_json: Json = False) -> None:
    """List the ledger's entries.

    \b
    Example:
      deliverycli ledger show study.yaml
    """
    _session(context, protocol, runs).show_ledger()


app.add_typer(ledger, name="ledger")
