"""Keeping the chain behind a test result, so that later work cannot take its evidence away."""

import re
import shutil
from pathlib import Path

from deliverycli.store.chain import Chain
from deliverycli.store.disk import replacing_folder, synced
from deliverycli.store.manifest import Manifest
from deliverycli.store.steps import Step

SCORED = "scored"
BESIDE_TEST = (Step.STRESS, Step.REFIT)  # kept with a scored chain, if they are of its model

_SCORED_STEPS = (*Step.TEST.needs, Step.TEST)


def kept_chains(study_folder: Path) -> list[Chain]:
    """The chains of models that were scored and then replaced, oldest first."""
    return [Chain(root) for root in sorted((study_folder / SCORED).glob("[0-9]*/"), key=_number)]


def is_kept(chain: Chain) -> bool:
    """Whether the latest copy is of this chain's test, with all that stands beside it."""
    scored, kept = chain.alone(Step.TEST).manifest, kept_chains(chain.root)
    if scored is None or not kept or not kept[-1].root.name.endswith(_label(scored)):
        return False
    return all((kept[-1].root / beside.step).exists() for beside in _beside(chain, scored))


def keep_scored_chain(chain: Chain, replacement: Manifest) -> None:
    """Copies the scored chain when the first of its steps is about to give way to a different one."""
    scored = chain.alone(Step.TEST).manifest
    if scored is None or replacement.step not in _SCORED_STEPS or is_kept(chain):
        return
    manifests = [manifest for step in _SCORED_STEPS if (manifest := chain.alone(step).manifest)]
    parents = {digest for manifest in manifests for digest in manifest.parents.values()}
    if replacement.digest in {scored.digest, *parents}:
        return
    # Not their count, since older copies may have been deleted.
    number = max((_number(kept.root) for kept in kept_chains(chain.root)), default=0) + 1
    with replacing_folder(chain.root / SCORED / f"{number:03}-{_label(scored)}") as copy:
        for manifest in (*manifests, *_beside(chain, scored)):
            (copy / manifest.step).mkdir()
            for file in (chain.root / manifest.step).glob("*.*"):
                with file.open("rb") as original, synced(copy / manifest.step / file.name) as duplicate:
                    shutil.copyfileobj(original, duplicate)


def _beside(chain: Chain, scored: Manifest) -> list[Manifest]:
    """The manifests of the stress and refit steps, if they are of the scored model."""
    manifests = (chain.alone(step).manifest for step in BESIDE_TEST)
    return [manifest for manifest in manifests if manifest and manifest.parents == scored.parents]


def _label(scored: Manifest) -> str:
    return scored.digest[:12]


def _number(root: Path) -> int:
    return int(re.split(r"\D", root.name)[0])
