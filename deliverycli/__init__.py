"""Run a regression study from one protocol, and score its sealed test rows once."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deliverycli import errors

if TYPE_CHECKING:
    from deliverycli.models.frozen import Frozen
    from deliverycli.steps.python import Declared, NotebookReport

__all__ = ["errors", "init", "load", "run"]


def load(path: "Declared", runs: str | PathLike[str] = "runs") -> "Frozen":
    """A verified frozen model, whose `predict` takes a pandas frame, a dict or a list of dicts.

    `path` is a protocol or its dict (with its study under `runs`), a study's folder, or a copy of `freeze`.
    The model that `refit` made is loaded by its own folder, and has `recipe.untested` set.
    Raises a `deliverycli.errors.Failure` if there is no intact model.
    """
    from deliverycli.models.estimator.user_code import keeping_modules
    from deliverycli.models.frozen import frozen_in, model_folder, open_at
    from deliverycli.seal.guards import watched
    from deliverycli.seal.live import labelled
    from deliverycli.steps.python import open_study
    from deliverycli.store.steps import Step

    if not isinstance(path, str | PathLike) or Path(path).is_file():
        study = open_study(path, None, runs, None)
        frozen = labelled(frozen_in(study), model_folder(study.folder), study.chain.manifest(Step.FREEZE))
        frozen = watched(study, frozen)
    else:
        frozen, manifest = open_at(Path(path))
        frozen = labelled(frozen, model_folder(Path(path)), manifest)
    with keeping_modules():
        frozen.model  # noqa: B018 - a service should fail as it starts, not on its first request
    return frozen


def init(
    frame: Any, target: str, *, name: str | None = None, runs: str | PathLike[str] = "runs", **answers: Any
) -> dict[str, Any]:
    """Drafts a protocol for a pandas or Polars frame, as `deliverycli init` does, and returns it as a dict.

    The `answers` are that command's flags, as in `after=["refund"]`, `group="store"` or `assume="careful"`.
    An open question raises a `deliverycli.errors.CheckFailed` that shows the keyword to pass. The study's
    `name` is by default the target's. No row is read that a study under `runs` has sealed.
    """
    from deliverycli.steps import python

    return python.init(frame, target, name, runs, answers)


def run(
    protocol: "Declared",
    final: bool = False,
    *,
    data: Any = None,
    runs: str | PathLike[str] = "runs",
    jobs: int | None = None,
    exploratory: bool = False,
    disclose: str | None = None,
) -> "NotebookReport":
    """Runs a study as `deliverycli run` does, and returns the report. `final` also scores the test rows.

    `protocol` is a path or a dict, and `data` a pandas or Polars frame that replaces the rows that it names.
    Where the command would not exit with 0, it raises a `deliverycli.errors.Failure`. That of a failed audit
    or requirement has the report as its `report`.
    """
    from deliverycli.steps import python
    from deliverycli.steps.runner import Options, disclosure_from

    python.check_type("final", final, int, "True or False")
    python.check_type("exploratory", exploratory, int, "True or False")
    python.check_type("disclose", disclose, str | None, "a reason in words")
    study = python.open_study(protocol, data, runs, jobs)
    return python.run(study, final, Options(exploratory=exploratory, disclosure=disclosure_from(disclose)))
