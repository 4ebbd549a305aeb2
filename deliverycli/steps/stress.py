"""Score the frozen model on other, labelled populations."""

from collections.abc import Hashable

from deliverycli.data.new_rows import read_population
from deliverycli.evaluation.records import Stress, Stressed
from deliverycli.expressions.syntax import names_in
from deliverycli.models.frozen import load_frozen
from deliverycli.models.scoring import Predicted
from deliverycli.protocol.schema import Protocol
from deliverycli.seal.guards import screen_population
from deliverycli.store.publishing import Output
from deliverycli.store.splits import load_development, load_summary
from deliverycli.store.steps import Step
from deliverycli.store.study import Study


def run(study: Study, is_look: bool = True) -> Stress:
    """Scores each population. `is_look` is false for a reviewer's replay, which leaves no note."""
    with study.publish(Step.STRESS) as output:
        scores = {name: _score(study, name, output, is_look) for name in study.protocol.stress}
        output.result(stress := Stress(populations=scores))
    return stress


def _score(study: Study, name: str, output: Output, is_look: bool) -> Stressed:
    protocol, population = study.protocol, study.protocol.stress[name]
    source = f"stress.{name}.query" if population.query else population.path
    location = output.rows(source) if source else None
    inputs = load_frozen(study).recipe.columns
    before = load_development(study).frame if protocol.timeline else None
    with study.progress.task(f"Scoring {name}"):
        read = read_population(
            protocol, location, population, load_summary(study), study.jobs, inputs, before
        )
        unseen, left_out = screen_population(study, name, read, is_look)
        rows = unseen.rows()
        evaluation = Predicted.of(study, rows).evaluate(study, _as_it_applies(protocol, set(rows.frame)))
    return Stressed(**dict(evaluation), left_out=(*read.part.left_out, *left_out))


def _as_it_applies(protocol: Protocol, columns: set[Hashable]) -> Protocol:
    """The protocol without its requirements, and without slices whose columns the population lacks."""
    slices = {name: text for name, text in protocol.test.slices.items() if columns.issuperset(names_in(text))}
    plan = protocol.test.model_copy(update={"slices": slices, "require": ()})
    return protocol.model_copy(update={"test": plan})
