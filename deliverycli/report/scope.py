"""Where a score holds: the rows that were tested, the error to expect elsewhere, and what was stated."""

import math
import re
from collections.abc import Iterator, Sequence
from statistics import NormalDist

from deliverycli.expressions.types import ROW_NUMBER
from deliverycli.protocol.metrics import METRICS
from deliverycli.protocol.schema import Pending
from deliverycli.report.page import Remark
from deliverycli.report.phrases import horizon_in_words, period_in_words, total_share
from deliverycli.report.records import Report, Scope
from deliverycli.wording import count, listing, rough

_WORTH_SAYING = 1.15  # times the error; less is within the probe's own noise
_MOST_SAID = 4  # uses in the verdict; report.json has them all
_MOST_WORDS = 3  # in a noun for the rows


def scope_of(report: Report, metric: str, quantiles: Sequence[float] = ()) -> tuple[Scope, ...]:
    """Each use that the test does not cover, with the score to expect there, the hardest first."""
    board, found = report.selection, []
    for limit in report.audit.limits if report.audit else ():
        factor = limit.growth(board)
        if metric == "pinball" and quantiles:
            factor = sum(_pinball_growth(one, factor) for one in quantiles) / len(quantiles)
        base = limit.own_error(board) if metric == "mae" else board.winner.score if board else None
        error = None if base is None else _score_at(metric, base, factor)
        found.append(Scope(kind=limit.kind, columns=limit.columns, error=error, factor=factor))
    return tuple(sorted(found, key=lambda use: -use.factor))


def _pinball_growth(quantile: float, factor: float) -> float:
    """How the pinball loss grows if normal errors grow by `factor`, and the model keeps its old margin."""
    normal = NormalDist()
    margin = normal.inv_cdf(quantile)
    loss = factor * normal.pdf(margin / factor) + margin * (normal.cdf(margin / factor) - quantile)
    return loss / normal.pdf(margin)


def _score_at(metric: str, score: float, factor: float) -> float:
    """The metric's value if every error grew by `factor`."""
    if METRICS[metric].better == "lower":
        return score * factor
    if metric == "spearman":
        return math.sqrt(max(0, 1 - (1 - score**2) * factor**2))
    return 1 - (1 - score) * factor**2


def where_it_holds(report: Report) -> Remark | None:
    """The scope in words: the rows scored, the error to expect elsewhere, and what the analyst stated.

    Returns None until there is a score, and for simulated rows with nothing to add.
    """
    sentences = (
        [*_tested_on(report), *_elsewhere(report), *_in_sums(report), *_stated(report)]
        if report.shown
        else []
    )
    return Remark("Where it holds", "plain", " ".join(sentences)) if sentences else None


def _tested_on(report: Report) -> Iterator[str]:
    """A sentence on which rows were scored: their period, their groups and how far ahead."""
    if not report.data or report.data.method == "simulation":
        return
    noun, period = _plural_of_unit(report.task.unit), report.periods.get(report.split)
    rows = {
        "files": f"the {noun} of a ready-made file",
        "time": f"the latest {noun}" if report.test else f"later {noun}",
        "group": noun if report.new_groups else f"{noun} drawn at random from the file",
        "hash": f"{noun} drawn at random from the file",
    }[report.data.method]
    if period and report.data.by != ("row",):
        rows = f"{noun} of {period_in_words(period.start, period.end)}"
    seen = [use.columns[0] for use in _worth_saying(report) if use.kind == "group" and not use.columns[1:]]
    if report.new_groups:
        rows += f"{'' if rows == noun else ','} whose {listing(report.new_groups)} it had never seen"
    elif seen:
        rows += f", whose {listing(seen)} it had seen"
    ahead = f", each predicted {horizon_in_words(report.horizon, report.farthest)}" if report.horizon else ""
    yield f"{'Tested' if report.test else 'Validated'} on {rows}{ahead}."


def _plural_of_unit(unit: str | None) -> str:
    """A noun for the rows, from `task.unit`: `one sale of a house` gives `sales`.

    It is `rows` unless the unit opens with an article and a short noun phrase.
    """
    phrase = re.match(
        r"(?:[Oo]ne|[Aa]n?|[Ee]ach) ([a-z -]+?)(?:$|[,.]| (?:of|in|at|on|for|from|to|with|per)\b)", unit or ""
    )
    if (
        not phrase
        or len(phrase[1].split()) > _MOST_WORDS
        or re.search(r"(ed|is|man|child|series)$", phrase[1])
    ):
        return "rows"
    return re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|ch|sh)$", r"\1e", phrase[1])) + "s"


def _worth_saying(report: Report) -> list[Scope]:
    """The uses that are notably harder, but for doing without inputs that are stated to be known."""
    known = set(report.answers.known) if report.answers else set()
    uses = (use for use in report.scope if use.kind != "after" or not known.issuperset(use.columns))
    return [use for use in uses if use.factor >= _WORTH_SAYING]


def _elsewhere(report: Report) -> Iterator[str]:
    """A sentence for each of the hardest uses that were not tested."""
    uses = _worth_saying(report)
    # The input that the score rests on most stands for the others.
    uses = [use for use in uses if use.kind != "after"] + [use for use in uses if use.kind == "after"][:1]
    for use in uses[:_MOST_SAID]:
        yield f"{_use_in_words(report, use)}, expect about {rough(use.factor, digits=2)} times the error."
    if more := len(uses[_MOST_SAID:]):
        yield f"The scope in report.json has {count(more, 'more such case')}."


def _in_sums(report: Report) -> Iterator[str]:
    """A sentence on how far the sum of typical values is from the total, if that is far."""
    shown = report.shown
    if not shown or shown.quantile or shown.aims_at_mean or (ratio := shown.model.total_ratio) is None:
        return
    # Gains and losses may cancel, and their total is then no yardstick.
    is_beyond_chance = abs(shown.model.signed_mean_error or 0) > 2 * (shown.model.rmse or 0) / math.sqrt(
        shown.n
    )
    if is_beyond_chance and not 1 / _WORTH_SAYING < ratio < _WORTH_SAYING:
        yield f"It predicts typical values, and {total_share(shown)}; for totals, use objective: mean."


def _use_in_words(report: Report, use: Scope) -> str:
    """The clause that opens a use's sentence, as `For a new value of zipcode`."""
    names = listing(use.columns, most=_MOST_SAID)
    if use.kind == "after":
        return f"If {names} {'are' if use.columns[1:] else 'is'} not known at prediction"
    if use.kind == "place":
        return f"In a new area of {names}"
    if use.kind == "group":
        return (
            f"For rows without a close relative in {names}"
            if use.columns[1:]
            else f"For a new value of {names}"
        )
    if report.data and report.data.method == "time":
        return "Much later than that, without a refit"
    return (
        "Should the file be in order of time after all, then on later rows"
        if report.answers and ROW_NUMBER in report.answers.not_time and names == ROW_NUMBER
        else "If the file is in order of time, then on later rows"
        if names == ROW_NUMBER
        else f"For a later {names}"
    )


def _stated(report: Report) -> Iterator[str]:
    """Sentences that quote the analyst's plain answers, and what `init` assumed."""
    if not (answers := report.answers):
        return
    both = [name for name in answers.known if name in answers.recur]
    facts = [
        (both, "is an ordinary input, known at prediction", "are ordinary inputs, known at prediction"),
        ([n for n in answers.known if n not in both], "is known at prediction", "are known at prediction"),
        ([n for n in answers.recur if n not in both], "will take the same values again", ""),
        (
            [_named(n) for n in answers.not_time],
            "does not order the rows in time",
            "do not order the rows in time",
        ),
    ]
    said = [
        f"{listing(names, most=_MOST_SAID + 2)} {(several or one) if names[1:] else one}"
        for names, one, several in facts
        if names
    ]
    if said:
        yield f"The analyst states that {'; and that '.join(said)}."
    if answers.assumed:
        yield f"It was assumed that {'; and that '.join(map(_assumption, answers.assumed))}."


def _assumption(assumed: Pending) -> str:
    names = listing(map(_named, assumed.columns), most=_MOST_SAID + 2)
    return {
        "after": f"{names} {'are' if assumed.columns[1:] else 'is'} not known at prediction",
        "group": f"predictions are for new values of {names}",
        "place": f"predictions are for new areas of {names}",
        "time": f"{names} orders the rows in time",
        "objective": "a typical value is wanted, and not a total",
    }[assumed.kind]


def _named(column: str) -> str:
    return "a row's place in the file" if column == ROW_NUMBER else column
