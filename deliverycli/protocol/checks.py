"""Mistakes that lie between a protocol's sections, where the schema cannot see them.

`cross_check` lists the checks. Each of the other functions yields the mistakes in the part that it is named
for.
"""

from collections.abc import Generator, Iterable
from graphlib import CycleError

from deliverycli.expressions.syntax import names_in
from deliverycli.expressions.types import (
    CONDITION,
    MISPLACED_ROW_NUMBER,
    NUMBER,
    STORABLE,
    Accepted,
    Types,
    UnknownName,
    ValueType,
    is_file_order,
    type_of,
)
from deliverycli.protocol.candidates import (
    Auto,
    Blend,
    Boosting,
    Candidate,
    Forest,
    Formula,
    Kernel,
    Median,
    Network,
    Ridge,
)
from deliverycli.protocol.columns import IMPLIED, LATE_ROLES, NUMERIC_ROLES
from deliverycli.protocol.lags import DECLARE_HORIZON, lag_mistakes
from deliverycli.protocol.metrics import requirable
from deliverycli.protocol.queries import NEEDS_ORDER, is_ordered
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Draw, Files, Simulation
from deliverycli.protocol.yaml import Key, Mistake, Mistakes
from deliverycli.wording import did_you_mean, listing

_LIST_IT = " For another column of the file, list it under columns with role: ignore."

# What a formula may give, by the type of the column that it fills.
_FORMULA_RESULTS: dict[ValueType, Accepted] = {
    None: STORABLE,
    "number": NUMBER,
    "boolean": NUMBER,
    "category": ("category", *NUMBER),
    "datetime": ("datetime",),
}


def cross_check(protocol: Protocol, unsound: set[str]) -> Mistakes:
    """Yields the mistakes between sections.

    A check is skipped if it needs an `unsound` section, whose stand-ins would raise false alarms.
    """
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
            column.declared_type or ("number" if column.role in NUMERIC_ROLES else None)
        ]
        if column.role == "time" and is_file_order(column.formula):
            types[name] = "number"
            yield from _file_order(protocol, name)
            continue
        if name in IMPLIED:
            continue
        found = yield from _expression(("columns", name, "formula"), column.formula or "", types, accepted)
        types[name] = column.declared_type or found
    # Without its data section a protocol has no horizon, and every lag would seem to leak.
    if "data" not in unsound or not protocol.timeline:
        yield from _features(protocol)
        yield from _candidates(protocol, types)
    if unsound.isdisjoint(("columns", "data")):
        yield from lag_mistakes(protocol)
    yield from _slices(protocol, types)
    if "columns" not in unsound:
        yield from _roles(protocol)
    if "candidates" not in unsound:
        yield from _baseline(protocol)
        yield from _rivals(protocol, "columns" not in unsound)
    if unsound.isdisjoint(("objective", "selection", "test")):
        yield from _metric(protocol)
        yield from _requirements(protocol)
    if isinstance(protocol.data, Simulation):
        yield from _simulation(protocol, protocol.data)
    elif "data" not in unsound:
        yield from _files(protocol, protocol.data, types)


def _expression(
    key: Key, text: str, types: Types, accepted: Accepted, advice: str = _LIST_IT
) -> Generator[Mistake, None, ValueType]:
    """Yields the expression's mistake, or returns its type."""
    if is_file_order(text):
        yield Mistake(key, *MISPLACED_ROW_NUMBER)
        return None
    try:
        return type_of(text, types, accepted)
    except ValueError as error:
        problem, remedy = error.args
        yield Mistake(key, problem, remedy + advice if isinstance(error, UnknownName) else remedy)
        return None


def _unknown_name(key: Key, name: str, known: Iterable[str], advice: str = "") -> Mistakes:
    if name not in known:
        problem, remedy = UnknownName(name, known).args
        yield Mistake(key, problem, remedy + advice)


def _leaks(protocol: Protocol, key: Key, names: list[str]) -> Mistakes:
    """Yields a mistake if the named columns draw on what is known only after the prediction."""
    recent, horizon = protocol.recent_ancestry(names), next(reversed(protocol.horizons), None)
    if not (late := listing(name for name in recent if protocol.columns[name].role in LATE_ROLES)):
        return
    if not any(protocol.columns[name].timeline for name in recent) or (protocol.known_at and not horizon):
        problem = f"this depends on {late}, which cannot be known at the moment of prediction"
        yield Mistake(key, problem, "Use only what is known by then.")
    elif horizon:
        problem = f"this reads values of {late} that are not yet known at the horizon, {horizon} ahead"
        other = "use last or last_season" if protocol.ahead else "shorten data.horizon if that is true"
        yield Mistake(key, problem, f"Lag them by {horizon} or more, or {other}.")
    else:
        yield Mistake(
            key, f"this looks back on {late}, and no horizon says when that is known", DECLARE_HORIZON
        )


def _candidates(protocol: Protocol, types: Types) -> Mistakes:
    names = [candidate.name for candidate in protocol.candidates]
    is_weighted = protocol.weight or protocol.exposure
    for position, candidate in enumerate(protocol.candidates):
        key: Key = ("candidates", position)
        if candidate.name in names[:position]:
            problem = f"{candidate.name!r} names two candidates"
            yield Mistake((*key, "name"), problem, "Give each its own name.")
        yield from _own_features(protocol, (*key, "features"), candidate)
        for setting, name in {"offset": candidate.offset, "scale": candidate.scale}.items():
            if name:
                yield from _offset_or_scale(protocol, (*key, setting), candidate, name, types.get(name))
        if candidate.deviance_power and protocol.quantile:
            yield Mistake((*key, "loss"), "this loss fits the mean, and not a quantile", "Remove it.")
        if isinstance(candidate, Blend) and candidate.transform:
            problem = "each part of a blend has its own transform"
            yield Mistake((*key, "transform"), problem, "Remove transform here.")
        if isinstance(candidate, Blend):
            yield from _blend_parts((*key, "of"), candidate, names[:position])
        elif isinstance(candidate, Formula):
            yield from _expression((*key, "formula"), candidate.formula, types, NUMBER)
            yield from _leaks(protocol, (*key, "formula"), names_in(candidate.formula))
            if candidate.transform:
                yield Mistake((*key, "transform"), "a formula is not fitted", "Remove transform.")
        elif isinstance(candidate, Median):
            for name in candidate.by:
                yield from _unknown_name((*key, "by"), name, types, _LIST_IT)
            yield from _leaks(protocol, (*key, "by"), list(candidate.by))
        elif isinstance(candidate, Boosting):
            for name in candidate.monotone or ():
                yield from _monotone(protocol, (*key, "monotone", name), name, candidate, types)
            if candidate.start and candidate.monotone:
                problem = "trees that start from another model cannot follow monotone"
                yield Mistake((*key, "start"), problem, "Remove start.")
        elif isinstance(candidate, Forest) and candidate.samples and (is_weighted or protocol.quantile):
            problem = "given samples can follow neither row weights, an exposure nor a quantile"
            yield Mistake((*key, "samples"), problem, "Remove samples.")


def _monotone(protocol: Protocol, key: Key, name: str, candidate: Boosting, types: Types) -> Mistakes:
    inputs = protocol.inputs_of(candidate)
    if name not in protocol.columns:
        yield from _unknown_name(key, name, protocol.columns)
    elif name not in inputs:
        yield Mistake(key, f"{name!r} is no input of this candidate", "Make it a feature, or remove it here.")
    elif types[name] not in (None, *NUMBER):
        problem = f"{name!r} is a {types[name]} column, and only a number or a boolean can be monotone"
        yield Mistake(key, problem, "Derive a number from it, or remove it here.")
    elif others := [other for other in inputs if other != name and name in protocol.ancestry([other])]:
        problem = f"{name!r} also reaches the model through {listing(others)}, which could undo its direction"
        yield Mistake(key, problem, f"List this candidate's features without {listing(others)}.")


def _blend_parts(key: Key, blend: Blend, above: list[str]) -> Mistakes:
    remedy = f"Above it are {listing(above)}." if above else "List its parts first."
    for name in dict.fromkeys(blend.of):
        if name not in above:
            yield Mistake(key, f"no candidate above this blend is named {name!r}", remedy)
        elif blend.of.count(name) > 1:
            yield Mistake(key, f"{name!r} is named twice", "Name it once: its weight is learned.")


def _offset_or_scale(
    protocol: Protocol, key: Key, candidate: Candidate, name: str, kind: ValueType
) -> Mistakes:
    way = (candidate.monotone or {}).get(name) if isinstance(candidate, Boosting) else None
    if not isinstance(candidate, Ridge | Forest | Boosting | Kernel | Network | Auto):
        yield Mistake(key, f"model: {candidate.model} takes no {key[-1]}", "Remove it.")
    elif name not in (candidate.features or protocol.features) or kind not in ("number", None):
        problem = f"{name!r} is no number among this candidate's features"
        yield Mistake(key, problem, "Name a feature in the target's unit, such as a lag of it.")
    elif way and key[-1] == "scale":
        yield Mistake(key, "predictions may rise or fall with a scale, whatever monotone says", "Remove one.")
    elif way == "decreasing":
        yield Mistake(key, "predictions rise with an offset, and monotone has them fall", "Remove one.")


def _own_features(protocol: Protocol, key: Key, candidate: Candidate) -> Mistakes:
    """Checks that a candidate's features are among the study's, which the audit and the seal watch."""
    if not candidate.features:
        return
    for name in candidate.features:
        yield from _unknown_name(key, name, protocol.columns, " List it under columns first.")
        if name in protocol.columns and (role := protocol.columns[name].role) != "feature":
            yield Mistake(key, f"{name!r} has role: {role}, so it is no feature", "Remove it here.")
    if others := [name for name in protocol.inputs_of(candidate) if name not in candidate.features]:
        yield Mistake(key, f"the candidate also reads {listing(others)}", "Add that, or remove features.")


def _baseline(protocol: Protocol) -> Mistakes:
    names = [*(candidate.name for candidate in protocol.candidates), *protocol.rivals]
    if (baseline := protocol.test.baseline or "median") not in ("median", "mean"):
        yield from _candidate_name(("test", "baseline"), baseline, names)


def _candidate_name(key: Key, wanted: str, names: list[str]) -> Mistakes:
    if wanted not in names:
        in_grid = [name for name in names if name.startswith(f"{wanted} ")]
        guess = did_you_mean(in_grid[0] if in_grid else wanted, names)
        remedy = guess or f"Name {listing(map(repr, names), 'or')}."
        yield Mistake(key, f"no candidate is named {wanted!r}", remedy)


def _rivals(protocol: Protocol, has_columns: bool) -> Mistakes:
    candidates, taken = [candidate.name for candidate in protocol.candidates], {"baseline"}
    taken |= {"round_1"} if protocol.data.round else set()
    plain = [one.name for one in protocol.candidates if isinstance(one, Median) and not one.by]
    for position, rival in enumerate(protocol.test.compare or ()):
        key: Key = ("test", "compare", position)
        # The report has a rival called median, beside any baseline of another kind.
        is_other = (
            rival.candidate not in plain
            if rival.name == "median"
            else rival.name in candidates and rival.name != rival.candidate
        )
        if rival.name in taken or is_other:
            problem = f"{rival.name!r} names another rival, a candidate, the median or the baseline"
            yield Mistake((*key, "name"), problem, "Give it a name of its own.")
        taken.add(rival.name)
        if rival.candidate is not None:
            yield from _candidate_name((*key, "candidate"), rival.candidate, candidates)
        if rival.predictions and has_columns and not protocol.id:
            problem = "predictions are matched to the test rows by id, and no column is the id"
            yield Mistake((*key, "predictions"), problem, "Give role: id to the column that names each row.")


def _file_order(protocol: Protocol, time: str) -> Mistakes:
    """Checks a time that is a row's place, which means something only within the one file that is split."""
    key, data = ("columns", time, "formula"), protocol.data
    if not isinstance(data, Files) or data.validation_path or data.test_path:
        yield Mistake(key, "the rows do not come from one file", "Remove this column, or name a real time.")
    elif data.query and not is_ordered(data.query):
        yield Mistake(key, *NEEDS_ORDER)
    if time in protocol.ancestry([*protocol.features, *protocol.side_inputs]):
        problem = "a candidate draws on it, and new rows have no place in the file"
        yield Mistake(key, problem, "Use it for the split alone.")


def _roles(protocol: Protocol) -> Mistakes:
    if not protocol.with_role("target"):
        yield Mistake(("columns",), "no column is the target", "Give the column to predict role: target.")
    for role in ("target", "id", "time", "known_at", "weight", "exposure"):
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
    for name in protocol.with_role("feature", "exposure"):
        if protocol.columns[name].formula:
            yield from _leaks(protocol, ("columns", name, "formula"), [name])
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
            yield from _expression((section, "slices", name), condition, types, CONDITION)
    lists = {"slices_by": protocol.test.slices_by, "totals_by": protocol.test.totals_by}
    named = ((by, place, name) for by, names in lists.items() for place, name in enumerate(names or ()))
    for by, place, name in named:
        key: Key = ("test", by, place)
        if name not in protocol.columns:
            remedy = did_you_mean(name, protocol.columns) or "List it under columns, with role: ignore."
            yield Mistake(key, f"no column is named {name!r}", remedy)
        elif name == protocol.time and by == "slices_by":
            problem = f"{name} is the time, so every test row would be in its last band"
            yield Mistake(key, problem, "Slice by a column with a formula such as month(...) instead.")
    for name in protocol.explore.slices:
        if name in protocol.test.slices:
            yield Mistake(("explore", "slices", name), "test.slices has this name too", "Rename this one.")


def _metric(protocol: Protocol) -> Mistakes:
    if (metric := protocol.selection.metric) not in protocol.metrics:
        remedy = "Add a line such as objective: {quantile: 0.9}, or choose another metric."
        yield Mistake(("selection", "metric"), f"{metric} scores a quantile, and none is declared", remedy)
    if "mase" in protocol.named_metrics and not (protocol.time and protocol.horizon):
        key = ("selection", "metric") if metric == "mase" else ("test", "require")
        yield Mistake(key, "mase scores a forecast, which needs a time and a horizon", DECLARE_HORIZON)


def _requirements(protocol: Protocol) -> Mistakes:
    names = requirable(
        protocol.selection.metric, list(protocol.test.slices), protocol.quantiles, protocol.rivals
    )
    figures: Types = dict.fromkeys(names, "number")
    advice = ' A slice\'s figure is slices.NAME.mae, or col("slices.odd name.mae").'
    for position, line in enumerate(protocol.test.require):
        key: Key = ("test", "require", position)
        yield from _expression(key, line, figures, CONDITION, advice)
        if not names_in(line):
            yield Mistake(key, "this looks at no result", "Write a condition such as mae <= 2.5.")


def _draws(key: Key, draws: dict[str, Draw]) -> Mistakes:
    drawn: dict[str, ValueType] = {}
    for name, draw in draws.items():
        found: ValueType = None if draw.choice else "number" if draw.bernoulli is None else "boolean"
        if draw.formula:
            advice = " Only names drawn above can be used."
            found = yield from _expression((*key, name, "formula"), draw.formula, drawn, STORABLE, advice)
        drawn[name] = found


def _simulation(protocol: Protocol, simulation: Simulation) -> Mistakes:
    own = list(_draws(("data", "draw"), simulation.draw))
    yield from own
    for name, column in protocol.columns.items():
        if name not in simulation.draw and not column.formula and column.role != "id":
            yield Mistake(("columns", name), "nothing draws this column", f"Add {name} under data.draw.")
    for name in simulation.hide:
        yield from _unknown_name(("data", "hide", name), name, protocol.columns)
    for label, population in protocol.stress.items():
        key: Key = ("stress", label, "draw")
        for name in population.draw:
            yield from _unknown_name((*key, name), name, simulation.draw)
        if not own:
            yield from _draws(key, simulation.draw | population.draw)


def _files(protocol: Protocol, files: Files, types: Types) -> Mistakes:
    if files.where:
        yield from _expression(("data", "where"), files.where, types, CONDITION)
    for name in protocol.series:
        yield from _unknown_name(("data", "series"), name, protocol.columns, _LIST_IT)
    yield from _leaks(protocol, ("data", "series"), list(protocol.series))
    for label, population in protocol.stress.items():
        if not (population.path or population.query):
            problem = "only a simulated study can simulate rows"
            yield Mistake(("stress", label), problem, "Give a path or a query instead.")
        elif population.query and not (population.database or files.database):
            yield Mistake(("stress", label), "the query has no database", "Add its address, under database.")
