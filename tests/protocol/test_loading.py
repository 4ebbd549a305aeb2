import re

import jsonschema
import pytest
import yaml

from deliverycli.errors import ProtocolError
from deliverycli.protocol.load import json_schema, load_protocol
from tests.harness import ROOT

SHORTEST = """\
version: 1
name: small
columns:
  x:
  zone: {type: category}
  later: {role: after, type: number}
  y: {role: target}
data: {source: file, path: rows.csv}
candidates:
  - {name: ridge, model: ridge}
"""


@pytest.fixture(params=["as installed", "without libyaml"])
def load(request, tmp_path, monkeypatch):
    if request.param == "without libyaml":
        for name in [name for name in dir(yaml) if re.fullmatch(r"C[A-Z]\w+", name)]:
            monkeypatch.delattr(yaml, name)

    def load_changed(old="", new="", more=""):
        assert old in SHORTEST
        (tmp_path / "p.yaml").write_text(SHORTEST.replace(old, new, 1) + more, "utf-8")
        return load_protocol(tmp_path / "p.yaml")

    return load_changed


def refusal(load, *arguments, **options):
    with pytest.raises(ProtocolError) as caught:
        load(*arguments, **options)
    return str(caught.value)


def test_the_shortest_protocol_gets_safe_defaults(load):
    protocol = load()
    assert (protocol.target, protocol.features) == ("y", ["x", "zone"])
    assert (protocol.selection.metric, protocol.selection.ties) == ("mae", "earlier")
    assert protocol.baseline.model == "median"


def test_yaml_holds_no_surprises(load):
    assert load("model: ridge", "model: ridge, penalty: 1e-2").candidates[0].penalty == 0.01
    assert load("path:", "seed: 020, path:").data.seed == 20
    marks = load("category}", "category, missing: [no, 020, 1.50, -200, 1:30, true]}").columns["zone"].missing
    assert marks == ("no", "020", "1.50", "-200", "1:30", "true")
    assert load("  x:", "  on:\n  007:\n  '<<': {}").features[:3] == ["on", "007", "<<"]


def test_params_are_read_as_python_would(load):
    entry = "  - {model: estimator, class: a.B, params: {tol: 1e-3, on: True, loss: no, sizes: [8, 4]}}\n"
    assert load(more=entry).candidates[1].params == {"tol": 0.001, "on": True, "loss": "no", "sizes": [8, 4]}


def test_anchors_share_settings(load):
    entries = "  - &base {name: a, model: forest, trees: 7}\n  - {<<: *base, name: b, max_depth: 2}\n"
    assert [(c.name, c.trees, c.max_depth) for c in load(more=entries).candidates[1:]] == [
        ("a", 7, None),
        ("b", 7, 2),
    ]


def test_of_several_merged_anchors_the_first_wins(load):
    entries = (
        "  - &a {name: a, model: forest, trees: 7}\n"
        "  - &b {name: b, model: forest, trees: 9, max_depth: 2}\n"
        "  - {name: c, <<: [*a, *b]}\n"
    )
    merged = load(more=entries).candidates[-1]
    assert (merged.name, merged.trees, merged.max_depth) == ("c", 7, 2)
    message = refusal(load, more=entries.replace("trees: 7", "trees: 0"))
    assert "line 11: candidates[3].trees" in message


def test_lists_expand_in_order(load):
    entries = (
        "  - {name: f, model: forest, trees: [5, 9], max_depth: [2, null]}\n"
        "  - {name: e, model: estimator, class: a.B, params: {k: 1}, grid: {c: [0.5, 2]}}\n"
    )
    candidates = load(more=entries).candidates[1:]
    assert [(c.trees, c.max_depth) for c in candidates[:4]] == [(5, 2), (5, None), (9, 2), (9, None)]
    assert candidates[1].name == "f trees=5 max_depth=none"
    assert [c.params for c in candidates[4:]] == [{"k": 1, "c": 0.5}, {"k": 1, "c": 2}]


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("  x:", "  x: {rnage: [1, 2]}", 4, "Did you mean 'range'?"),
        ("  x:", "  x:\n  x:", 5, "repeated (first on line 4)"),
        ("model: ridge", "model: blend, of: [a]", 10, "at least 2 entries, and has 1"),
        (
            "model: ridge",
            "model: formula, formula: 'lag(x, 1)'",
            10,
            "candidates[0].formula: this looks back",
        ),
        ("data:", "test: {slices: {a: zone == port}}\ndata:", 8, 'in quotes, as in "port"'),
        ("data:", "test: {require: [mape < 10%]}\ndata:", 8, "0.1 for 10%"),
        ("data:", "test: {prediction_level: 90}\ndata:", 8, "0.9 for 90%"),
        ("  x:", "  x: {range: [3, 1]}", 4, "backwards"),
        ("  x:", "  x: {range: [3]}", 4, "two values"),
        ("  x:", "  x: {role: Feature}", 4, "Did you mean 'feature'?"),
        ("  x:", "  x: {formula: min(a, b)}", 4, "put it in quotes"),
        ("  x:", "  x: {formula: later * 2}", 4, "depends on later"),
        ("  x:", "  x: {formula: w + 1}\n  w: {role: ignore, formula: y}", 4, "depends on y"),
        ("  x:", "  x: {formula: x + 1}", 4, "circle"),
        ("  x:", "  x: {formula: zone + 1}", 4, "zone is text"),
        ("  x:", "  x: {formula: lgo(2)}", 4, "Did you mean 'log'?"),
        ("  x:", "  distance:\n  x: {formula: distanse * 2}", 5, "Did you mean 'distance'?"),
        ("  x:", "  x: {role: target}", 7, "only one"),
        ("role: target", "role: target, formula: x * 2", 7, "candidates also draw on"),
        ("role: target", "role: feature", 3, "no column is the target"),
        ("name: small", "name: ../escape", 2, "cannot name a folder"),
        ("name: small", "name: ..", 2, "cannot name a folder"),
        ("version: 1", "version: 2", 1, "Upgrade"),
        ("source: file", "source: files", 8, "Did you mean 'file'?"),
        ("model: ridge", "model: ridge, penalty: [1, -1]", 10, "at least 0"),
        ("model: ridge", "model: ridge, penalty: .nan", 10, "a number"),
        ("model: ridge", "model: forest, trees: true", 10, "must be a number"),
        ("model: ridge", "model: forest, depth: 3", 10, "Did you mean 'max_depth'?"),
        ("model: ridge", "model: formula, formula: y", 10, "depends on y"),
        ("model: ridge", "model: median, by: later", 10, "depends on later"),
        ("ridge}", "ridge}\n  - {name: ridge, model: median}", 11, "names two candidates"),
        ("ridge}", "ridge}\ntest: {baseline: rigde}", 11, "Did you mean 'ridge'?"),
        ("ridge}", "ridge}\ntest: {slices: {a: x}}", 11, "true or false is needed"),
        ("ridge}", "ridge}\ntest: {require: [mea < 2]}", 11, "Did you mean 'mae'?"),
        ("ridge}", "ridge}\ntest: {require: [1 < 2]}", 11, "looks at no result"),
        ("ridge}", "ridge}\nselection: {metric: signed_mean_error}", 11, "can rank"),
        ("  x:", "\tx:", 4, "not valid YAML"),
        ("name: small", "name: !!python/object/apply:os.getcwd []", 2, "tag"),
        ("ridge}", "ridge}\ntest:\n  slices:\n    near: ! x > 1", 13, "tag"),
        ("name: small", "name: *small", 2, "quote text that starts with *"),
        ("ridge}", "ridge}\n---\nname: other", 11, "one study in a file"),
        ("  x:", "  [x]: {}", 4, "plain text"),
    ],
)
def test_a_mistake_has_its_line_and_a_remedy(load, old, new, line, words):
    message = refusal(load, old, new)
    assert f"line {line}:" in message
    assert words in message


def test_mistakes_of_every_kind_are_reported_together(load):
    more = "  - {model: forrest}\ntest: {slices: {far: distance > 3}}\nname: again\n"
    message = refusal(load, "  x:", "  x: {unti: km}", more)
    assert "4 mistakes" in message
    assert [line.split(":")[0] for line in message.splitlines() if line.startswith("  line")] == [
        f"  line {number}" for number in (4, 11, 12, 13)
    ]


@pytest.mark.parametrize(
    ("more", "words"),
    [
        (
            "a: &a0 [x, x]\n" + "".join(f"k{n}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(20)),
            "expands",
        ),
        ("a: " + "[" * 100_000, "nest"),
        ("a: &a [*a]", "nested"),
        ("a: &a {<<: *a}", "nested"),
        ("#" * 2_000_001, "too large"),
        (
            "  - {{model: forest, trees: {0}, seed: {0}, min_leaf: {0}}}".format([*range(1, 900)]),
            "over 1,000",
        ),
        ("test: {slices: {a: " + "-" * 5000 + "x > 1}}", "nested"),
        ("test: {slices: {a: " + "x + " * 9000 + "x > 1}}", "characters long"),
    ],
    ids=["aliases", "nesting", "cycle", "merged cycle", "bytes", "grid", "depth", "length"],
)
def test_input_past_a_limit_is_refused(load, more, words):
    assert words in refusal(load, more=more)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_protocol_saved_on_windows_is_the_same(load, tmp_path, encoding):
    (tmp_path / "w.yaml").write_text(SHORTEST, encoding, newline="\r\n")
    assert load_protocol(tmp_path / "w.yaml") == load()


@pytest.mark.parametrize("path", sorted((ROOT / "protocols").glob("*.yaml")), ids=lambda path: path.stem)
def test_the_json_schema_accepts_shipped_protocols_and_refuses_a_typo(path):
    values = yaml.safe_load(path.read_text("utf-8"))
    jsonschema.validate(values, json_schema())
    values["candidates"][1]["penalti"] = 1
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(values, json_schema())
