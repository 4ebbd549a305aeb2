"""Keeping the chain behind a test result, so that later work cannot take its evidence away."""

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
    return [Chain(root) for root in sorted((study_folder / SCORED).glob("[0-9]*"))]


def keep_scored_chain(chain: Chain, replacement: Manifest) -> None:
    """Copies the scored chain, once, when the first of its steps is about to give way to a different one."""
    scored = chain.alone(Step.TEST).manifest
    if scored is None or replacement.step not in _SCORED_STEPS:
        return
    manifests = [manifest for step in _SCORED_STEPS if (manifest := chain.alone(step).manifest)]
    if replacement.digest in {
        scored.digest,
        *(d for manifest in manifests for d in manifest.parents.values()),
    }:
        return
    kept, label = kept_chains(chain.root), scored.digest[:12]
    if any(earlier.root.name.endswith(label) for earlier in kept):
        return
    for step in BESIDE_TEST:
        if (beside := chain.alone(step).manifest) and beside.parents == scored.parents:
            manifests.append(beside)
    with replacing_folder(chain.root / SCORED / f"{len(kept) + 1:03}-{label}") as copy:
        for manifest in manifests:
            (copy / manifest.step).mkdir()
            for file in (chain.root / manifest.step).glob("*.*"):
                with file.open("rb") as original, synced(copy / manifest.step / file.name) as duplicate:
                    shutil.copyfileobj(original, duplicate)
