"""Finding a study's live model. The ledger says which model it is, and the study's folder holds its files.

1. A study's tests are those in its folder, and others with its name and some of its rows (`own_scorings`).
2. The live test is the last of them that passed and was not exploratory (`last_passed`).
3. A result that was altered may be that one, so it stops the search (`_refuse_altered_results`).
4. The live model is that test's frozen model, or its refit if there is one (`model_of`).
5. If its files are gone, no older model takes its place.

Only telling apart two studies of one name needs a heavy library.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from deliverycli.errors import ChainError
from deliverycli.ledger.entries import Scoring, scorings
from deliverycli.ledger.local_state import LocalState
from deliverycli.ledger.records import Claim
from deliverycli.seal.records import TestResult
from deliverycli.seal.results import claim_in, kept_entries, scored_chains
from deliverycli.store.archive import kept_chains
from deliverycli.store.chain import RESTORE, Chain
from deliverycli.store.manifest import Damaged, Manifest, read_manifest
from deliverycli.store.steps import Step
from deliverycli.store.stored import study_folder
from deliverycli.store.study import Study

if TYPE_CHECKING:
    from deliverycli.models.frozen import Frozen


class TestedModel(NamedTuple):
    """A model's folder, with the chain of the test that scored it or the model that it refits."""

    chain: Chain  # of the test
    folder: Path  # of the model: that chain's `freeze`, or a `refit`

    @property
    def is_refit(self) -> bool:
        return self.folder.name == Step.REFIT

    @property
    def result(self) -> TestResult:
        return self.chain.result(Step.TEST, TestResult)


def known_scorings(study: Study, must_reach: bool = False) -> list[Scoring]:
    """Every test in the protocol's ledger, in this machine's other ledgers and in the study's folder."""
    ledger, elsewhere = LocalState().known(study, must_reach)
    return scorings(ledger, [*elsewhere, *kept_entries(study)])


def own_scorings(study: Study, known: Sequence[Scoring]) -> list[Scoring]:
    """The study's tests, oldest first: those in its folder, and others with its name and some of its rows."""
    held = {claim.nonce: claim for claim in map(claim_in, scored_chains(study))}
    name = study.protocol.name.casefold()
    own = [
        scoring
        for scoring in known
        if scoring.claim.nonce in held
        or (scoring.claim.study.casefold() == name and _may_be_own(study, scoring.claim, [*held.values()]))
    ]
    if all(scoring.in_ledger for scoring in own):
        return own
    # No one ledger orders them all. Dates are only to the minute, so the folder's order breaks ties.
    places = {nonce: place for place, nonce in enumerate(held)}
    return sorted(own, key=lambda scoring: (scoring.claim.date, places.get(scoring.claim.nonce, len(places))))


def last_passed(study: Study, history: Sequence[Scoring]) -> Scoring | None:
    """The latest of these tests that passed and was not exploratory."""
    _refuse_altered_results(study, history)
    return next((scoring for scoring in reversed(history) if _went_live(study, scoring)), None)


def _went_live(study: Study, scoring: Scoring) -> bool:
    if scoring.result is None or scoring.claim.ruling.standing == "exploratory":
        return False
    if scoring.result.passed is not None:
        return scoring.result.passed
    # Before format 3, only the study's folder recorded whether a test passed.
    if not (chains := _chains_of(study, scoring.claim)):
        raise _missing(study, scoring, "the test that may have made a model live")
    return chains[-1].result(Step.TEST, TestResult).evaluation.passed


def model_of(study: Study, scoring: Scoring, what: str = "the live model") -> TestedModel:
    """The files of a test's model, or of its refit if there is one. Raises `ChainError` if they are gone."""
    chains = _with_tested_model(chain.as_stored() for chain in _chains_of(study, scoring.claim))
    if not chains:
        raise _missing(study, scoring, what)
    frozen = {chain.manifest(Step.FREEZE).digest: chain for chain in chains}
    for place in (study.chain, *reversed(chains)):
        _refuse_altered(place, Step.REFIT)
        refit = place.alone(Step.REFIT).manifest
        if refit and (chain := frozen.get(_frozen_digest(refit))):
            return TestedModel(chain, place.root / Step.REFIT)
    return TestedModel(chains[-1], chains[-1].root / Step.FREEZE)


def find_live(study: Study, must_reach: bool = False) -> TestedModel | None:
    """The live model, or None if there never was one."""
    scoring = last_passed(study, own_scorings(study, known_scorings(study, must_reach)))
    return model_of(study, scoring) if scoring else None


def live_model(study: Study, must_reach: bool = False) -> TestedModel:
    """The live model. Raises `ChainError` if there is none."""
    if live := find_live(study, must_reach):
        return live
    raise ChainError(
        f"{study.protocol.name} has no live model: none has met its requirements in a test that was not "
        "exploratory.",
        f"Test one with: {study.command('run', '--final')}\n"
        f"Or name a model by its folder, such as {study.folder / Step.FREEZE}.",
    )


def chains_behind(folder: Path, model: Manifest) -> list[Chain]:
    """The study's chains, oldest first, whose frozen model is the one in `folder` or was refitted as it."""
    root = study_folder(folder.resolve().parent)
    chains = (*kept_chains(root), Chain(root))
    return [chain for chain in chains if _declared_digest(chain.root / Step.FREEZE) == _frozen_digest(model)]


def tested_model(folder: Path, model: Manifest) -> TestedModel | None:
    """The model in a `freeze` or `refit` folder with its test, whatever the outcome; None without a test."""
    tested = _with_tested_model(chains_behind(folder, model))
    return TestedModel(tested[-1], folder) if tested else None


def labelled(frozen: "Frozen", folder: Path, model: Manifest) -> "Frozen":
    """The model of a `freeze` or `refit` folder, labelled exploratory if its study shows such a test."""
    for chain in filter(_is_of_its_test, chains_behind(folder, model)):
        if chain.result(Step.TEST, TestResult).receipt.standing == "exploratory":
            return replace(frozen, recipe=frozen.recipe.model_copy(update={"exploratory": True}))
    return frozen


def _may_be_own(study: Study, claim: Claim, held: Sequence[Claim]) -> bool:
    """Whether a claim shares rows with the study's splits or its folder's tests, if they can be compared."""
    from deliverycli.seal.overlap import share_rows
    from deliverycli.seal.sealed_rows import sealed_keys

    own = [other.keys for other in reversed(held) if other.keys]
    data = study.chain.alone(Step.DATA)
    if data.state in ("done", "stale") and study.chain.manifest(Step.DATA).format > 1:
        own.insert(0, sealed_keys(study).rows)
    return not own or claim.keys is None or any(share_rows(claim.keys, rows) for rows in own)


def _chains_of(study: Study, claim: Claim) -> list[Chain]:
    return [chain for chain in scored_chains(study) if claim_in(chain).nonce == claim.nonce]


def _frozen_digest(step: Manifest) -> str:
    """The digest of a freeze step, or of the one that a test or a refit rests on."""
    return step.parents.get(Step.FREEZE, step.digest)


def _declared_digest(folder: Path) -> str | None:
    """A step's digest by its manifest alone, which spares hashing the files of every older model."""
    try:
        return read_manifest(folder).digest
    except Damaged:
        return None


def _is_of_its_test(chain: Chain) -> bool:
    """Whether the chain has an intact test, and its freeze step is the one that was scored."""
    if chain.alone(Step.TEST).state != "done":
        return False
    return _declared_digest(chain.root / Step.FREEZE) == _frozen_digest(chain.manifest(Step.TEST))


def _with_tested_model(chains: Iterable[Chain]) -> list[Chain]:
    """The chains that hold a test and its model intact. Those that also hold its rows come last."""
    holding = [chain for chain in filter(_is_of_its_test, chains) if chain.alone(Step.FREEZE).state == "done"]
    return sorted(holding, key=lambda chain: chain.link(Step.TEST).state == "done")


def _refuse_altered_results(study: Study, history: Sequence[Scoring]) -> None:
    """Raises `ChainError` for an altered result, unless a later one in the folder went live."""
    counted = {scoring.claim.nonce for scoring in history}
    for chain in (study.chain, *reversed(study.kept)):
        _refuse_altered(chain, Step.TEST)
        is_counted = chain.alone(Step.TEST).manifest and claim_in(chain).nonce in counted
        if is_counted and chain.result(Step.TEST, TestResult).can_go_live:
            return


def _refuse_altered(chain: Chain, step: Step) -> None:
    if (link := chain.alone(step)).state == "altered":
        raise ChainError("\n  ".join([f"the {step} step was altered.", *link.reasons]), RESTORE)


def _missing(study: Study, scoring: Scoring, what: str) -> ChainError:
    unsplit = study.chain.alone(Step.DATA).state == "missing"
    namesake = "\nIf that was another study of the same name, its rows will show it once this one is split."
    return ChainError(
        f"{study.folder} does not hold {what}, or holds it damaged.\n"
        f"  The ledger has it as {scoring.as_earlier(same_rows=False)} (entry {scoring.entry.digest[:12]}).",
        f"Restore {study.folder} from a backup, version control or the machine that ran that test.\n"
        f"Or put back that test's protocol and rows, and rebuild it with: {study.command('run', '--final')}"
        + (namesake if unsplit else ""),
    )
