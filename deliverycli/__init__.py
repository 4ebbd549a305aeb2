"""Run a regression study from one protocol, and score its sealed test rows once."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from deliverycli import errors

if TYPE_CHECKING:
    from deliverycli.models.frozen import Frozen
    from deliverycli.steps.python import NotebookReport

__all__ = ["errors", "load", "run"]


def load(path: str | PathLike[str], runs: str | PathLike[str] = "runs") -> "Frozen":
    """A verified frozen model, whose `predict` takes a pandas frame, a dict or a list of dicts.

    `path` is a protocol (whose study is under `runs`), a study's folder, or a copy of its `freeze` folder.
    The model that `refit` made is loaded by its own folder, and has `recipe.untested` set.
    Raises a `deliverycli.errors.Failure` if there is no intact model.
    """
    from deliverycli.models.estimator.user_code import keeping_modules
    from deliverycli.models.frozen import frozen_in, model_folder, open_at
    from deliverycli.seal.guards import watched
    from deliverycli.seal.live import labelled
    from deliverycli.store.steps import Step
    from deliverycli.store.study import Study

    if Path(path).is_file():
        study = Study.open(Path(path), Path(runs))
        frozen = labelled(frozen_in(study), model_folder(study.folder), study.chain.manifest(Step.FREEZE))
        frozen = watched(study, frozen)
    else:
        frozen, manifest = open_at(Path(path))
        frozen = labelled(frozen, model_folder(Path(path)), manifest)
    with keeping_modules():
        frozen.model  # noqa: B018 - a service should fail as it starts, not on its first request
    return frozen


def run(
    protocol: str | PathLike[str],
    final: bool = False,
    *,
    runs: str | PathLike[str] = "runs",
    jobs: int | None = None,
    exploratory: bool = False,
    disclose: str | None = None,
) -> "NotebookReport":
    """Runs a study as `deliverycli run` does, and returns the report. `final` also scores the test rows,
    once.

    Where the command would not exit with 0, it raises a `deliverycli.errors.Failure`. That of a failed audit
    or requirement has the report as its `report`.
    """
    from deliverycli.steps import python
    from deliverycli.steps.runner import Options, disclosure_from
    from deliverycli.store.study import Study

    study = Study.open(Path(protocol), Path(runs), jobs, python.Notices())
    return python.run(study, final, Options(exploratory=exploratory, disclosure=disclosure_from(disclose)))
