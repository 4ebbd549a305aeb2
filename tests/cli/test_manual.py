"""The manual's examples run, its protocols load, and its reference matches the schema."""

import re

import pytest
import typer
import yaml

from deliverycli.cli.commands import app
from deliverycli.expressions.types import FUNCTIONS
from deliverycli.protocol import candidates, schema, sources
from deliverycli.protocol.columns import Column
from deliverycli.protocol.load import protocol_from
from deliverycli.protocol.yaml import plain_value
from tests.harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
REFERENCE = (ROOT / "docs" / "protocol.md").read_text("utf-8")
SECTIONS = {
    "Top level": schema.Protocol,
    "columns.NAME": Column,
    "data, from files": sources.Files,
    "data, simulated": sources.Simulation,
    **{
        name.lower(): getattr(candidates, name)
        for name in (
            "Ridge",
            "Forest",
            "Boosting",
            "Kernel",
            "Network",
            "Auto",
            "Estimator",
        )
    },
    "selection": schema.SelectionRule,
    "test": schema.Plan,
}
IN_PROSE = (candidates.Median, candidates.Formula, candidates.Blend)
SHARED = ("model", "name", "transform", "offset", "scale", "features")
NESTED = {
    "task": schema.Task,
    "audit": schema.Audit,
    "objective": schema.Objective,
    "bootstrap": schema.Bootstrap,
    "explore": schema.Explore,
    "ledger": schema.LedgerPlace,
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def documented_defaults(heading):
    table = re.search(
        rf"^#+ {re.escape(heading)}\n.*?^\| Key .*?\n(.*?)\n\n", REFERENCE, re.DOTALL | re.MULTILINE
    )[1]
    return {
        key: plain_value(default.strip(" `"))
        for keys, default in re.findall(r"^\| (`.*?`) \|(.*?)\|", table, re.MULTILINE)
        for key in re.findall("`(.*?)`", keys)
    }


def defaults(model, skipped=()):
    found = {}
    for name, field in model.model_fields.items():
        if name in NESTED and model in (schema.Protocol, schema.Plan):
            inner = defaults(NESTED[name])
            found |= {name: None} if name == "objective" else {}  # which may also be one word
            # A section that may be left out requires nothing.
            found |= {f"{name}.{key}": None if value == "required" else value for key, value in inner.items()}
        elif name not in skipped:
            default = None if field.default_factory or field.default == () else field.default
            found[field.alias or name] = "required" if field.is_required() else default
    return found


@pytest.mark.parametrize("heading", SECTIONS)
def test_the_reference_has_each_key_with_its_default(heading):
    model, elsewhere = SECTIONS[heading], ("timeline",)
    if issubclass(model, candidates.Named):
        elsewhere = SHARED
    elif model is schema.Protocol:
        elsewhere = ("columns", "data", "candidates", "selection", "test", "stress")
    assert documented_defaults(heading) == defaults(model, elsewhere)


@pytest.mark.parametrize(
    ("heading", "model"),
    [
        ("data.draw.NAME", sources.Draw),
        ("stress.NAME", sources.Population),
        *(("median, formula and blend", kind) for kind in IN_PROSE),
    ],
)
def test_the_reference_names_each_key_that_has_no_default(heading, model):
    section = REFERENCE.split(f"# {heading}\n")[1].split("\n#")[0]
    keys = defaults(model, SHARED)
    assert set(keys.values()) <= {None, "required"}
    assert [key for key in keys if f"`{key}`" not in section] == []


def test_every_function_command_and_option_is_documented():
    assert [name for name in FUNCTIONS if not re.search(rf"`{name}[`(]", REFERENCE)] == []
    page, commands = (ROOT / "docs" / "commands.md").read_text("utf-8"), typer.main.get_command(app).commands
    options = {
        name
        for command in commands.values()
        for param in command.params
        for name in param.opts
        if "--" in name
    }
    assert [name for name in [*commands, *options] if not re.search(rf"[` ]{name}\b", page)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings]


def test_the_protocols_and_parts_of_protocols_load():
    shown = [yaml.safe_load(block) for page in PAGES for block in blocks(page, "yaml")]
    parts = [values for values in shown if values.keys() <= schema.Protocol.model_fields.keys()]
    assert len(parts) >= 3
    for values in parts:
        *features, target = values.get("data", {}).get("draw", ["hour", "workingday", "distance", "outcome"])
        columns = values.get("columns", {name: {} for name in features} | {target: {"role": "target"}})
        rest = {
            "version": 1,
            "name": "shown",
            "data": {"path": "rows.csv"},
            "candidates": [{"model": "median"}],
        }
        protocol_from(rest | values | {"columns": columns})


def test_the_readme_shows_real_output_and_the_python_example_runs(project, monkeypatch, capsys):
    monkeypatch.chdir(project.example("delivery").root)

    def without_times(text):
        lines = re.sub(r"\d+\.\d+ s\b|\d{4}-\d\d-\d\d \d\d:\d\d|─", "", text).splitlines()
        return [" ".join(line.split()) for line in lines]

    printed = without_times(project.cli("run", "--final").stdout)
    (shown,) = blocks(ROOT / "README.md", "text")
    assert [line for line in without_times(shown) if line not in printed and line != "..."] == []

    (example,) = blocks(ROOT / "docs" / "commands.md", "python")
    exec(example)
    assert "prediction" in capsys.readouterr().out
