"""A study's live model: the last that was tested, or its refit."""

from pathlib import Path
from typing import NamedTuple

from deliverycli.errors import ChainError
from deliverycli.store.archive import kept_chains
from deliverycli.store.chain import Chain
from deliverycli.store.manifest import MANIFEST
from deliverycli.store.steps import Step
from deliverycli.store.stored import study_folder


class Live(NamedTuple):
    chain: Chain  # of the test
    folder: Path  # of the model: that chain's `freeze`, or a `refit`

    @property
    def is_refit(self) -> bool:
        return self.folder.name == Step.REFIT


def refit_of(chain: Chain) -> Path | None:
    """The folder of the scored model's refit, if it has one."""
    frozen = chain.manifest(Step.TEST).parents[Step.FREEZE]
    for place in (chain, Chain(study_folder(chain.root))):
        manifest = place.alone(Step.REFIT).manifest
        if manifest and manifest.parents.get(Step.FREEZE) == frozen:
            return place.root / Step.REFIT
    return None


def live_model(path: Path, hint: str) -> Live:
    """Of a study's folder. Its `freeze` or `refit` folder stands for that very model."""
    is_step = (path / MANIFEST).exists()
    current = Chain(path.parent if is_step else path)
    chains = [*kept_chains(current.root), current]
    for step in (*Step.REFIT.needs, Step.REFIT):
        refuse_altered(current, step)
    for chain in reversed(chains):
        if chain is not current:
            for step in Step.REFIT.needs:
                refuse_altered(chain, step)
        if chain.link(Step.TEST).state != "done":
            continue
        if not is_step:
            return Live(chain, refit_of(chain) or chain.root / Step.FREEZE)
        if _frozen_behind(current, path.name) == chain.manifest(Step.FREEZE).digest:
            return Live(chain, path)
    raise ChainError(f"{path} holds no model that its study has tested, and no refit of one.", hint)


def _frozen_behind(chain: Chain, folder: str) -> str | None:
    if folder == Step.REFIT:
        return chain.manifest(Step.REFIT).parents.get(Step.FREEZE)
    return chain.manifest(Step.FREEZE).digest if folder == Step.FREEZE else None


def refuse_altered(chain: Chain, step: Step) -> None:
    """Or an older model would be taken for the live one."""
    if (link := chain.alone(step)).state == "altered":
        raise ChainError(
            "\n  ".join([f"the {step} step was altered.", *link.reasons]),
            "Restore the study's files from a backup or from version control.",
        )
