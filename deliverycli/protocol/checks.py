"""Mistakes that lie between a protocol's sections, where the schema cannot see them."""

from collections import Counter
from collections.abc import Callable, Iterator
from graphlib import CycleError

from deliverycli.expressions.syntax import names_in
from deliverycli.expressions.types import ANYTHING, NUMBER, Accepted, Types, ValueType, type_of, unknown_name
from deliverycli.protocol.candidates import Formula, Median
from deliverycli.protocol.document import Key, Mistake
from deliverycli.protocol.metrics import requirable
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Draw, Files, Simulation
from deliverycli.wording import listing, nearest

Mistakes = Iterator[Mistake]

_CONDITION: Accepted = ("boolean",)
_DECLARE = " For another column of the file, list it under columns with role: ignore."


def cross_check(protocol: Protocol, unsound: set[str]) -> list[Mistake]:
    """Runs each check whose sections are sound: the others hold stand-ins, which would raise false alarms."""
    try:
        types, mistakes = _column_types(protocol)
    except CycleError as error:
        cycle = error.args[1]
        problem = f"formulas use each other in a circle: {' → '.join(cycle)}"
        remedy = "Give a derived column a new name, and list the file's column with role: ignore."
        return [Mistake(("columns", cycle[0], "formula"), problem, remedy)]
    for check, sections in _CHECKS:
        if unsound.isdisjoint(sections):
            mistakes += check(protocol, types)
    return mistakes


def _column_types(protocol: Protocol) -> tuple[Types, list[Mistake]]:
    types: dict[str, ValueType] = dict(protocol.declared_types)
    mistakes: list[Mistake] = []
    for name in protocol.derived:
        column = protocol.columns[name]
        accepted = _formula_results(column.type or ("number" if column.role == "target" else None))
        try:
            found = type_of(column.formula or "", types, accepted)
        except ValueError as error:
            mistakes.append(_mistake(("columns", name, "formula"), error))
        else:
            types[name] = column.type or found
    return types, mistakes


def _formula_results(declared: ValueType) -> Accepted:
    """What a formula may give in order to fill a column of the declared type."""
    if declared is None:
        return (*NUMBER, "category", "datetime")
    return NUMBER if declared in NUMBER else (declared, *NUMBER) if declared == "category" else (declared,)


def _mistake(key: Key, error: ValueError, advice: str = _DECLARE) -> Mistake:
    problem, remedy = error.args
    return Mistake(key, problem, remedy + advice * problem.endswith("not declared"))


def _expression(key: Key, text: str, types: Types, accepted: Accepted, advice: str = _DECLARE) -> Mistakes:
    try:
        type_of(text, types, accepted)
    except ValueError as error:
        yield _mistake(key, error, advice)


def _roles(protocol: Protocol, types: Types) -> Mistakes:
    if not protocol.with_role("target"):
        yield Mistake(("columns",), "no column is the target", "Give the column to predict role: target.")
    for role in ("target", "id", "time"):
        first, *others = protocol.with_role(role) or [""]
        for name in others:
            problem = f"{first!r} is the {role} already, and there can be only one"
            yield Mistake(("columns", name, "role"), problem, "Give one of them another role.")


def _foresight(protocol: Protocol, key: Key, names: list[str]) -> Mistakes:
    """A prediction may draw on nothing that is known only afterwards."""
    late = [name for name in protocol.ancestry(names) if protocol.columns[name].role in ("target", "after")]
    if late:
        problem = f"this depends on {listing(late)}, which cannot be known at the moment of prediction"
        yield Mistake(key, problem, "Use only what is known by then.")


def _features(protocol: Protocol, types: Types) -> Mistakes:
    for name in protocol.features:
        if protocol.columns[name].formula:
            yield from _foresight(protocol, ("columns", name, "formula"), [name])
    inputs = [*protocol.features, *protocol.side_inputs]
    for target in protocol.with_role("target")[:1]:
        sources = [name for name in protocol.ancestry([target]) if not protocol.columns[name].formula]
        if sources and target not in sources and set(sources) <= set(protocol.ancestry(inputs)):
            problem = f"the target is computed from {listing(sources)}, which the candidates also draw on"
            remedy = "Give role: after to whatever is known only once the outcome is."
            yield Mistake(("columns", target, "formula"), problem, remedy)


def _candidates(protocol: Protocol, types: Types) -> Mistakes:
    seen: Counter[str] = Counter()
    for position, candidate in enumerate(protocol.candidates):
        key: Key = ("candidates", position)
        seen[candidate.name] += 1
        if seen[candidate.name] > 1:
            yield Mistake(
                (*key, "name"), f"{candidate.name!r} names two candidates", "Give each its own name."
            )
        if isinstance(candidate, Formula):
            yield from _expression((*key, "formula"), candidate.formula, types, NUMBER)
            yield from _foresight(protocol, (*key, "formula"), names_in(candidate.formula))
            if candidate.transform:
                yield Mistake((*key, "transform"), "a formula is not fitted", "Remove transform.")
        elif isinstance(candidate, Median):
            for name in candidate.by:
                if name not in types:
                    yield _mistake((*key, "by"), unknown_name(name, types))
            yield from _foresight(protocol, (*key, "by"), list(candidate.by))


def _inputs(protocol: Protocol, types: Types) -> Mistakes:
    if not protocol.features and not all(isinstance(c, Median | Formula) for c in protocol.candidates):
        problem = "no column is a feature, so a model has nothing to learn from"
        yield Mistake(("columns",), problem, "List the inputs here; unlisted columns are never used.")


def _baseline(protocol: Protocol, types: Types) -> Mistakes:
    names = [candidate.name for candidate in protocol.candidates]
    if (baseline := protocol.test.baseline or "median") not in [*names, "median"]:
        in_grid = [name for name in names if name.startswith(f"{baseline} ")]
        guess = next(iter(in_grid), None) or nearest(baseline, names)
        remedy = f"Did you mean {guess!r}?" if guess else f"Name {listing(map(repr, names), 'or')}."
        yield Mistake(("test", "baseline"), f"no candidate is named {baseline!r}", remedy)


def _slices(protocol: Protocol, types: Types) -> Mistakes:
    for section, slices in (("test", protocol.test.slices), ("explore", protocol.explore.slices)):
        for name, condition in slices.items():
            yield from _expression((section, "slices", name), condition, types, _CONDITION)
    for name in protocol.explore.slices:
        if name in protocol.test.slices:
            yield Mistake(("explore", "slices", name), "test.slices has this name too", "Rename this one.")


def _requirements(protocol: Protocol, types: Types) -> Mistakes:
    names = requirable(protocol.selection.metric, list(protocol.test.slices))
    figures: Types = dict.fromkeys(names, "number")
    advice = ' A slice\'s figure is slices.NAME.mae, or col("slices.odd name.mae").'
    for position, line in enumerate(protocol.test.require):
        key: Key = ("test", "require", position)
        yield from _expression(key, line, figures, _CONDITION, advice)
        if not names_in(line):
            yield Mistake(key, "this looks at no result", "Write a condition such as mae <= 2.5.")


def _draws(key: Key, draws: dict[str, Draw]) -> Mistakes:
    drawn: dict[str, ValueType] = {}
    for name, draw in draws.items():
        found: ValueType = None if draw.choice else "number" if draw.bernoulli is None else "boolean"
        if draw.formula:
            try:
                found = type_of(draw.formula, drawn, ANYTHING[:-1])
            except ValueError as error:
                found = None
                yield _mistake((*key, name, "formula"), error, " Only names drawn above can be used.")
        drawn[name] = found


def _simulation(protocol: Protocol, types: Types) -> Mistakes:
    if not isinstance(simulation := protocol.data, Simulation):
        return
    own = list(_draws(("data", "draw"), simulation.draw))
    yield from own
    for name, column in protocol.columns.items():
        if name not in simulation.draw and not column.formula and column.role != "id":
            yield Mistake(("columns", name), "nothing draws this column", f"Add {name} under data.draw.")
    for name in simulation.hide:
        if name not in types:
            yield _mistake(("data", "hide", name), unknown_name(name, types), "")
    for label, population in protocol.stress.items():
        key: Key = ("stress", label, "draw")
        for name in [name for name in population.draw if name not in simulation.draw]:
            yield _mistake((*key, name), unknown_name(name, dict.fromkeys(simulation.draw)), "")
        if not own:
            yield from _draws(key, simulation.draw | population.draw)


def _files(protocol: Protocol, types: Types) -> Mistakes:
    if not isinstance(files := protocol.data, Files):
        return
    if files.where:
        yield from _expression(("data", "where"), files.where, types, _CONDITION)
    for label, population in protocol.stress.items():
        if not population.path:
            yield Mistake(
                ("stress", label), "only a simulated study can simulate rows", "Give a path instead."
            )


def _time(protocol: Protocol, types: Types) -> Mistakes:
    if isinstance(protocol.data, Files) and protocol.data.test_from is not None and not protocol.time:
        yield Mistake(("data", "test_from"), "no column is the time", "Give the date column role: time.")


_CHECKS: list[tuple[Callable[[Protocol, Types], Mistakes], tuple[str, ...]]] = [
    (_roles, ("columns",)),
    (_features, ()),
    (_candidates, ()),
    (_inputs, ("columns",)),
    (_baseline, ("candidates",)),
    (_slices, ()),
    (_requirements, ("selection", "test")),
    (_simulation, ("data",)),
    (_files, ("data",)),
    (_time, ("columns", "data")),
]
