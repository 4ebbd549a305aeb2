"""Mistakes that lie between a protocol's sections, where the schema cannot see them."""

from graphlib import CycleError

from deliverycli.expressions.syntax import names_in
from deliverycli.expressions.types import (
    CONDITION,
    NUMBER,
    STORABLE,
    Accepted,
    Types,
    ValueType,
    is_file_order,
)
from deliverycli.protocol.candidate_checks import baseline_mistakes, candidate_mistakes, rival_mistakes
from deliverycli.protocol.candidates import Blend, Formula, Median
from deliverycli.protocol.lags import lag_mistakes
from deliverycli.protocol.metrics import metric_names, requirable
from deliverycli.protocol.references import LIST_IT, expression_mistakes, leaks, unknown_name
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Draw, Files, Simulation
from deliverycli.protocol.yaml import Key, Mistake, Mistakes
from deliverycli.wording import did_you_mean, listing

# What a formula may give, by the type of the column that it fills.
_FORMULA_RESULTS: dict[ValueType, Accepted] = {
    None: STORABLE,
    "number": NUMBER,
    "boolean": NUMBER,
    "category": ("category", *NUMBER),
    "datetime": ("datetime",),
}


def cross_check(protocol: Protocol, unsound: set[str]) -> Mistakes:
    """Runs each check whose sections are sound: the others hold stand-ins, which would raise false alarms."""
    try:
        derived = protocol.derived
    except CycleError as error:
        cycle = error.args[1]
        problem = f"formulas use each other in a circle: {' → '.join(cycle)}"
        remedy = "Give a derived column a new name, and list the file's column with role: ignore."
        yield Mistake(("columns", cycle[0], "formula"), problem, remedy)
        return
    types: dict[str, ValueType] = dict(protocol.declared_types)
    for name in derived:
        column = protocol.columns[name]
        accepted = _FORMULA_RESULTS[
            column.declared_type or ("number" if column.role in ("target", "weight") else None)
        ]
        if column.role == "time" and is_file_order(column.formula):
            types[name] = "number"
            yield from _file_order(protocol, name)
            continue
        found = yield from expression_mistakes(
            ("columns", name, "formula"), column.formula or "", types, accepted
        )
        types[name] = column.declared_type or found
    # Without its data section a protocol has no horizon, and every lag would seem to leak.
    if "data" not in unsound or not protocol.timeline:
        yield from _features(protocol)
        yield from candidate_mistakes(protocol, types)
    if unsound.isdisjoint(("columns", "data")):
        yield from lag_mistakes(protocol)
    yield from _slices(protocol, types)
    if "columns" not in unsound:
        yield from _roles(protocol)
    if "candidates" not in unsound:
        yield from baseline_mistakes(protocol)
        yield from rival_mistakes(protocol, "columns" not in unsound)
    if unsound.isdisjoint(("objective", "selection", "test")):
        yield from _metric(protocol)
        yield from _requirements(protocol)
    if isinstance(protocol.data, Simulation):
        yield from _simulation(protocol, protocol.data)
    elif "data" not in unsound:
        yield from _files(protocol, protocol.data, types)


def _file_order(protocol: Protocol, time: str) -> Mistakes:
    """A row's place means something only within the one file that is split."""
    key, data = ("columns", time, "formula"), protocol.data
    if not isinstance(data, Files) or data.validation_path or data.test_path:
        yield Mistake(key, "the rows do not come from one file", "Remove this column, or name a real time.")
    if time in protocol.ancestry([*protocol.features, *protocol.side_inputs]):
        yield Mistake(
            key,
            "a candidate draws on it, and new rows have no place in the file",
            "Use it for the split alone.",
        )


def _roles(protocol: Protocol) -> Mistakes:
    if not protocol.with_role("target"):
        yield Mistake(("columns",), "no column is the target", "Give the column to predict role: target.")
    for role in ("target", "id", "time", "weight"):
        first, *others = protocol.with_role(role) or [""]
        for name in others:
            problem = f"{first!r} is the {role} already, and there can be only one"
            yield Mistake(("columns", name, "role"), problem, "Give one of them another role.")
    if not protocol.features and not all(
        isinstance(c, Median | Formula | Blend) for c in protocol.candidates
    ):
        problem = "no column is a feature, so a model has nothing to learn from"
        yield Mistake(("columns",), problem, "List the inputs here; unlisted columns are never used.")
    for key in ("test_from", "test_last", "series", "horizon"):
        if getattr(protocol.data, key, None) is not None and not protocol.time:
            yield Mistake(("data", key), "no column is the time", "Give the date column role: time.")
    if protocol.new_groups and not protocol.with_role("group"):
        yield Mistake(("data", "new_groups"), "no column is a group", "Give one role: group, or remove this.")


def _features(protocol: Protocol) -> Mistakes:
    for name in protocol.features:
        if protocol.columns[name].formula:
            yield from leaks(protocol, ("columns", name, "formula"), [name])
    inputs = [*protocol.features, *protocol.side_inputs]
    for target in protocol.with_role("target")[:1]:
        sources = protocol.sources_of([target])
        if sources and target not in sources and set(sources) <= set(protocol.recent_ancestry(inputs)):
            problem = f"the target is computed from {listing(sources)}, which the candidates also draw on"
            remedy = "Give role: after to whatever is known only once the outcome is."
            yield Mistake(("columns", target, "formula"), problem, remedy)


def _slices(protocol: Protocol, types: Types) -> Mistakes:
    for section, slices in (("test", protocol.test.slices), ("explore", protocol.explore.slices)):
        for name, condition in slices.items():
            yield from expression_mistakes((section, "slices", name), condition, types, CONDITION)
    for place, name in enumerate(protocol.test.slices_by or ()):
        key: Key = ("test", "slices_by", place)
        if name not in protocol.columns:
            remedy = did_you_mean(name, protocol.columns) or "List it under columns, with role: ignore."
            yield Mistake(key, f"no column is named {name!r}", remedy)
        elif name == protocol.time:
            problem = f"{name} is the time, so every test row would be in its last band"
            yield Mistake(key, problem, "Slice by a column with a formula such as month(...) instead.")
    for name in protocol.explore.slices:
        if name in protocol.test.slices:
            yield Mistake(("explore", "slices", name), "test.slices has this name too", "Rename this one.")


def _metric(protocol: Protocol) -> Mistakes:
    if (metric := protocol.selection.metric) not in metric_names(protocol.quantile):
        remedy = "Add a line such as objective: {quantile: 0.9}, or choose another metric."
        yield Mistake(("selection", "metric"), f"{metric} scores a quantile, and none is declared", remedy)


def _requirements(protocol: Protocol) -> Mistakes:
    names = requirable(
        protocol.selection.metric, list(protocol.test.slices), protocol.quantile, protocol.rivals
    )
    figures: Types = dict.fromkeys(names, "number")
    advice = ' A slice\'s figure is slices.NAME.mae, or col("slices.odd name.mae").'
    for position, line in enumerate(protocol.test.require):
        key: Key = ("test", "require", position)
        yield from expression_mistakes(key, line, figures, CONDITION, advice)
        if not names_in(line):
            yield Mistake(key, "this looks at no result", "Write a condition such as mae <= 2.5.")


def _draws(key: Key, draws: dict[str, Draw]) -> Mistakes:
    drawn: dict[str, ValueType] = {}
    for name, draw in draws.items():
        found: ValueType = None if draw.choice else "number" if draw.bernoulli is None else "boolean"
        if draw.formula:
            advice = " Only names drawn above can be used."
            found = yield from expression_mistakes(
                (*key, name, "formula"), draw.formula, drawn, STORABLE, advice
            )
        drawn[name] = found


def _simulation(protocol: Protocol, simulation: Simulation) -> Mistakes:
    own = list(_draws(("data", "draw"), simulation.draw))
    yield from own
    for name, column in protocol.columns.items():
        if name not in simulation.draw and not column.formula and column.role != "id":
            yield Mistake(("columns", name), "nothing draws this column", f"Add {name} under data.draw.")
    for name in simulation.hide:
        yield from unknown_name(("data", "hide", name), name, protocol.columns)
    for label, population in protocol.stress.items():
        key: Key = ("stress", label, "draw")
        for name in population.draw:
            yield from unknown_name((*key, name), name, simulation.draw)
        if not own:
            yield from _draws(key, simulation.draw | population.draw)


def _files(protocol: Protocol, files: Files, types: Types) -> Mistakes:
    if files.where:
        yield from expression_mistakes(("data", "where"), files.where, types, CONDITION)
    for name in protocol.series:
        yield from unknown_name(("data", "series"), name, protocol.columns, LIST_IT)
    yield from leaks(protocol, ("data", "series"), list(protocol.series))
    for label, population in protocol.stress.items():
        if not population.path:
            problem = "only a simulated study can simulate rows"
            yield Mistake(("stress", label), problem, "Give a path instead.")
