"""Run a regression study from one protocol, and score its sealed test rows once."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from deliverycli.models.frozen import Frozen

__all__ = ["load"]


def load(path: str | PathLike[str], runs: str | PathLike[str] = "runs") -> "Frozen":
    """A verified frozen model, whose `predict` takes a pandas frame.

    `path` is a protocol (whose study is under `runs`), a study's folder, or a copy of its `freeze` folder.
    Raises a `deliverycli.errors.Failure` if there is no intact model.
    """
    from deliverycli.models.frozen import frozen_at, frozen_in
    from deliverycli.seal.guards import watched
    from deliverycli.store.study import Study

    if Path(path).is_file():
        study = Study.open(Path(path), Path(runs))
        frozen = watched(study, frozen_in(study))
    else:
        frozen = frozen_at(Path(path))
    frozen.model  # noqa: B018 - a service should fail as it starts, not on its first request
    return frozen
