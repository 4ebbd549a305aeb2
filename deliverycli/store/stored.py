"""A study as its folder records it, whatever has become of its protocol and source files since."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from deliverycli.errors import ChainError
from deliverycli.progress import Progress
from deliverycli.protocol.schema import Protocol
from deliverycli.protocol.yaml import Document
from deliverycli.store.archive import SCORED, kept_chains
from deliverycli.store.chain import Chain
from deliverycli.store.disk import sweep
from deliverycli.store.manifest import MANIFEST, Manifest
from deliverycli.store.steps import Step
from deliverycli.store.study import Study, usable_cores

# What a protocol must have, and the data step does not record.
_REQUIRED = {"version": 1, "name": "study", "candidates": [{"name": "median", "model": "median"}]}


@dataclass(kw_only=True)
class StoredStudy(Study):
    """A study whose protocol is rebuilt from one of its manifests."""

    stored: Chain
    manifest: Manifest  # which gave the protocol

    @classmethod
    def of(
        cls, chain: Chain, manifest: Manifest, path: Path | None, jobs: int, progress: Progress
    ) -> "StoredStudy":
        """The study as a manifest records it. Without a `path`, its protocol lies beside `runs`."""
        home = study_folder(chain.root)
        protocol = Protocol.model_validate(_REQUIRED | manifest.section_values)
        protocol = protocol.model_copy(update={"name": home.resolve().name})
        path = path or home.resolve().parent.parent / "PROTOCOL"
        document = Document(str(path))
        return cls(path, protocol, document, home.parent, jobs, progress, stored=chain, manifest=manifest)

    @classmethod
    def latest(cls, folder: Path, jobs: int, progress: Progress) -> "StoredStudy":
        """The study in a folder, with the plan that was last frozen and the ledger that was last used."""
        chains = [Chain(folder), *reversed(kept_chains(folder))]

        def last(step: Step) -> Manifest | None:
            return next(filter(None, (chain.alone(step).manifest for chain in chains)), None)

        if (freeze := last(Step.FREEZE)) is None:
            raise ChainError(
                f"{folder} holds no study with a frozen model.",
                "Give the protocol or the folder of a tested study; a copy of its model is not enough.",
            )
        sections = freeze.sections | (test.sections if (test := last(Step.TEST)) else {})
        return cls.of(chains[0], freeze.model_copy(update={"sections": sections}), None, jobs, progress)

    @property
    def folder(self) -> Path:
        return study_folder(self.stored.root)

    @cached_property
    def chain(self) -> Chain:
        return self.stored

    @cached_property
    def sections(self) -> dict[str, Any]:
        return self.manifest.section_values

    def _prepare_folder(self) -> None:
        # What holds a copy of a study's folder may be no folder of runs, so nothing is written there.
        sweep(self.folder)


def open_study(path: Path, runs: Path, jobs: int | None, progress: Progress) -> Study:
    """The study of a protocol, or of a folder: its own, or that of one of its steps."""
    if not path.is_dir():
        return Study.open(path, runs, jobs, progress)
    root = path.resolve().parent if (path / MANIFEST).exists() else path.resolve()
    return StoredStudy.latest(study_folder(root), jobs or usable_cores(), progress)


def study_folders(runs: Path) -> list[Path]:
    return sorted({file.parent.parent for file in runs.glob(f"*/*/{MANIFEST}")})


def study_folder(root: Path) -> Path:
    """The folder of the study whose chain, current or kept, lies in `root`."""
    return root.parent.parent if root.parent.name == SCORED else root
