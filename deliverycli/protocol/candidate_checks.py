"""Mistakes in the candidates, and in the baseline and the rivals that name them."""

from deliverycli.expressions.syntax import names_in
from deliverycli.expressions.types import NUMBER, Types, ValueType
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
from deliverycli.protocol.references import LIST_IT, expression_mistakes, leaks, unknown_name
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.yaml import Key, Mistake, Mistakes
from deliverycli.wording import did_you_mean, listing


def candidate_mistakes(protocol: Protocol, types: Types) -> Mistakes:
    names = [candidate.name for candidate in protocol.candidates]
    for position, candidate in enumerate(protocol.candidates):
        key: Key = ("candidates", position)
        if candidate.name in names[:position]:
            problem = f"{candidate.name!r} names two candidates"
            yield Mistake((*key, "name"), problem, "Give each its own name.")
        yield from _own_features(protocol, (*key, "features"), candidate)
        if candidate.offset:
            yield from _offset(protocol, (*key, "offset"), candidate, types.get(candidate.offset))
        if isinstance(candidate, Blend | Auto) and candidate.transform:
            problem = "each part of a blend has its own transform"
            yield Mistake((*key, "transform"), problem, "Remove transform here.")
        if isinstance(candidate, Blend):
            yield from _parts((*key, "of"), candidate, names[:position])
        elif isinstance(candidate, Formula):
            yield from expression_mistakes((*key, "formula"), candidate.formula, types, NUMBER)
            yield from leaks(protocol, (*key, "formula"), names_in(candidate.formula))
            if candidate.transform:
                yield Mistake((*key, "transform"), "a formula is not fitted", "Remove transform.")
        elif isinstance(candidate, Median):
            for name in candidate.by:
                yield from unknown_name((*key, "by"), name, types, LIST_IT)
            yield from leaks(protocol, (*key, "by"), list(candidate.by))
        elif isinstance(candidate, Boosting):
            for name in candidate.monotone or ():
                yield from _monotone(protocol, (*key, "monotone", name), name, candidate, types)
            if candidate.start and (candidate.monotone or protocol.objective):
                problem = "trees that start from another model can follow neither monotone nor an objective"
                yield Mistake((*key, "start"), problem, "Remove start.")
        elif isinstance(candidate, Forest) and candidate.samples and (protocol.weight or protocol.objective):
            problem = "given samples can follow neither row weights nor an objective"
            yield Mistake((*key, "samples"), problem, "Remove samples.")


def _monotone(protocol: Protocol, key: Key, name: str, candidate: Boosting, types: Types) -> Mistakes:
    inputs = protocol.inputs_of(candidate)
    if name not in protocol.columns:
        yield from unknown_name(key, name, protocol.columns)
    elif name not in inputs:
        yield Mistake(key, f"{name!r} is no input of this candidate", "Make it a feature, or remove it here.")
    elif types[name] not in (None, *NUMBER):
        problem = f"{name!r} is a {types[name]} column, and only a number or a boolean can be monotone"
        yield Mistake(key, problem, "Derive a number from it, or remove it here.")
    elif others := [other for other in inputs if other != name and name in protocol.ancestry([other])]:
        problem = f"{name!r} also reaches the model through {listing(others)}, which could undo its direction"
        yield Mistake(key, problem, f"List this candidate's features without {listing(others)}.")


def _parts(key: Key, blend: Blend, above: list[str]) -> Mistakes:
    remedy = f"Above it are {listing(above)}." if above else "List its parts first."
    for name in dict.fromkeys(blend.of):
        if name not in above:
            yield Mistake(key, f"no candidate above this blend is named {name!r}", remedy)
        elif blend.of.count(name) > 1:
            yield Mistake(key, f"{name!r} is named twice", "Name it once: its weight is learned.")


def _offset(protocol: Protocol, key: Key, candidate: Candidate, kind: ValueType) -> Mistakes:
    if not isinstance(candidate, Ridge | Forest | Boosting | Kernel | Network):
        yield Mistake(key, f"model: {candidate.model} takes no offset", "Remove it.")
    elif candidate.offset not in (candidate.features or protocol.features) or kind not in ("number", None):
        problem = f"{candidate.offset!r} is no number among this candidate's features"
        yield Mistake(key, problem, "Name a feature in the target's unit, such as a lag of it.")
    elif (
        isinstance(candidate, Boosting)
        and (candidate.monotone or {}).get(candidate.offset or "") == "decreasing"
    ):
        yield Mistake(key, "predictions rise with an offset, and monotone has them fall", "Remove one.")


def _own_features(protocol: Protocol, key: Key, candidate: Candidate) -> Mistakes:
    """They are chosen among the study's features, which the audit and the seal watch."""
    if not candidate.features:
        return
    for name in candidate.features:
        yield from unknown_name(key, name, protocol.columns, " List it under columns first.")
        if name in protocol.columns and (role := protocol.columns[name].role) != "feature":
            yield Mistake(key, f"{name!r} has role: {role}, so it is no feature", "Remove it here.")
    if others := [name for name in protocol.inputs_of(candidate) if name not in candidate.features]:
        yield Mistake(key, f"the candidate also reads {listing(others)}", "Add that, or remove features.")


def baseline_mistakes(protocol: Protocol) -> Mistakes:
    names = [*(candidate.name for candidate in protocol.candidates), *protocol.rivals]
    if (baseline := protocol.test.baseline or "median") != "median":
        yield from _named(("test", "baseline"), baseline, names)


def _named(key: Key, wanted: str, names: list[str]) -> Mistakes:
    if wanted not in names:
        in_grid = [name for name in names if name.startswith(f"{wanted} ")]
        guess = did_you_mean(in_grid[0] if in_grid else wanted, names)
        remedy = guess or f"Name {listing(map(repr, names), 'or')}."
        yield Mistake(key, f"no candidate is named {wanted!r}", remedy)


def rival_mistakes(protocol: Protocol, has_columns: bool) -> Mistakes:
    candidates, taken = [candidate.name for candidate in protocol.candidates], {"baseline"}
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
            yield from _named((*key, "candidate"), rival.candidate, candidates)
        if rival.predictions and has_columns and not protocol.id:
            problem = "predictions are matched to the test rows by id, and no column is the id"
            yield Mistake((*key, "predictions"), problem, "Give role: id to the column that names each row.")
