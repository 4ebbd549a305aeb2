"""Which way the main inputs move the prediction, in words and in curves."""

from functools import partial

import numpy as np

from deliverycli.data.rows import spell
from deliverycli.evaluation.records import Effect
from deliverycli.protocol.columns import Column
from deliverycli.report import charts
from deliverycli.report.page import Block, Chart, Grid
from deliverycli.report.phrases import with_unit
from deliverycli.report.records import Report
from deliverycli.wording import listing, rough

EFFECTS = "What moves the prediction"
_ONE_WAY = 0.8  # of a curve's height lies between its ends, if it is said to rise or fall
_NAMED_FIRST = 3


def main_effects(report: Report) -> str:
    """For the first screen."""
    largest = sorted(report.effects, key=lambda effect: min(effect.predicted) - max(effect.predicted))
    ways = [_way(effect) for effect in largest[:_NAMED_FIRST]]
    return f"The prediction {listing(ways)}." if ways else ""


def effect_blocks(report: Report, columns: dict[str, Column]) -> list[Block]:
    if not report.effects:
        return []
    heights = np.array([height for effect in report.effects for height in effect.predicted])
    label = f"Predicted {with_unit(report.target, report.unit)}"
    drawn = [
        Chart(
            effect.column,
            _caption(effect, report.unit),
            partial(
                charts.effect_curve,
                effect,
                with_unit(effect.column, columns[effect.column].unit),
                heights,
                label,
            ),
        )
        for effect in report.effects
    ]
    before = " before its refit" if report.freeze and report.freeze.refit else ""
    intro = (
        f"The model's average prediction{before}, for a sample of validation rows, as one input is "
        "changed and the others stay as they are. The input that it relies on most comes first. This "
        "shows what the model does, and no cause; where inputs move together, read their curves together."
    )
    return [Grid(drawn, small=True, intro=intro)]


def _way(effect: Effect) -> str:
    """Completes "The prediction ..."."""
    heights, name = effect.predicted, effect.column
    change = heights[-1] - heights[0]
    if effect.type == "boolean":
        return f"is {'higher' if change > 0 else 'lower'} where {name} is true"
    if effect.type == "category":
        return f"depends on {name}"
    if abs(change) >= _ONE_WAY * (max(heights) - min(heights)):
        return f"{'rises' if change > 0 else 'falls'} with {name}"
    peak, trough = max(heights) - max(heights[0], heights[-1]), min(heights[0], heights[-1]) - min(heights)
    if peak > trough:
        return f"peaks where {name} is {_value(effect, heights.index(max(heights)))}"
    return f"is lowest where {name} is {_value(effect, heights.index(min(heights)))}"


def _caption(effect: Effect, unit: str | None) -> str:
    heights = effect.predicted
    low, high = (
        f"{rough(end, unit)}, where {effect.column} is {_value(effect, heights.index(end))}"
        for end in (min(heights), max(heights))
    )
    common = " These are its commonest levels." if effect.type == "category" else ""
    return f"Lowest: {low}. Highest: {high}.{common}"


def _value(effect: Effect, place: int) -> str:
    value = effect.at[place]
    if isinstance(value, str):
        return value.removesuffix(" 00:00:00")
    return str(bool(value)).lower() if effect.type == "boolean" else spell(value)
