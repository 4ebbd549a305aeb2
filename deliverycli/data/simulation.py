"""Drawing the rows that a protocol describes."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from deliverycli.data.rows import categorical, frame_of
from deliverycli.expressions.evaluate import check_truths, evaluate
from deliverycli.expressions.syntax import names_in
from deliverycli.files.numbers import Decimal, parse_numbers
from deliverycli.files.raw import Source, from_series
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.sources import Draw, Simulation


def simulate(
    protocol: Protocol, simulation: Simulation, label: str, rows: int, seed: int, first_id: int
) -> Source:
    """Draws a source of `rows` rows, with ids from `first_id`.

    One generator takes one whole-column call for each entry of `draw`, then of `hide`, in order.
    """
    generator = np.random.default_rng(seed)
    drawn: dict[str, Any] = {}
    for name, draw in simulation.draw.items():
        if draw.formula:
            check_truths(draw.formula, frame_of({used: drawn[used] for used in names_in(draw.formula)}, rows))
        drawn[name] = _drawn(draw, generator, drawn, rows)
    for name, chance in simulation.hide.items():
        drawn[name] = pd.Series(drawn[name]).mask(generator.random(rows) < chance)
    if protocol.id and protocol.id not in drawn:
        drawn[protocol.id] = np.arange(first_id, first_id + rows, dtype=np.float64)
    saved = {
        name: from_series(pd.Series(drawn[name], copy=False), Decimal.POINT, keep_spelling=True)
        for name, column in protocol.columns.items()
        if not column.formula
    }
    return Source(label, saved, np.arange(1, rows + 1), is_simulated=True)


def _drawn(draw: Draw, generator: np.random.Generator, above: dict[str, Any], rows: int) -> Any:
    if draw.uniform:
        return generator.uniform(*draw.uniform, rows)
    if draw.integers:
        return generator.integers(draw.integers[0], draw.integers[1] + 1, rows).astype(np.float64)
    if draw.bernoulli is not None:
        return (generator.random(rows) < draw.bernoulli).astype(np.float64)
    if draw.normal:
        return generator.normal(*draw.normal, rows)
    if draw.lognormal:
        return generator.lognormal(*draw.lognormal, rows)
    if draw.choice:
        return _chosen(draw.choice, generator, rows)
    formula = draw.formula or ""
    return evaluate(formula, frame_of({name: above[name] for name in names_in(formula)}, rows))


def _chosen(choice: tuple[str, ...] | dict[str, float], generator: np.random.Generator, rows: int) -> Any:
    """Draws among the choices: as numbers if all of them are, and otherwise as levels."""
    weights = np.array(list(choice.values())) / max(choice.values()) if isinstance(choice, dict) else None
    picks = generator.choice(len(choice), rows, p=None if weights is None else weights / weights.sum())
    words = pa.array(list(choice))
    numbers = parse_numbers(words, Decimal.POINT)
    has_codes = any(word[:1] == "0" and word[1:2].isdigit() for word in choice)
    return categorical(picks, words) if has_codes or np.isnan(numbers).any() else numbers[picks]
