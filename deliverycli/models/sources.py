"""Recording the code of a user's estimators with the step that runs it."""

from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from deliverycli.protocol.candidates import Candidate, Estimator
from deliverycli.store.publishing import Output
from deliverycli.store.study import Study


def record_own_code(study: Study, candidates: Sequence[Candidate], output: Output) -> list[Path]:
    """The estimators' own files, which become sources of the step, so that an edit makes it stale."""
    estimators = [candidate for candidate in candidates if isinstance(candidate, Estimator)]
    if not estimators:
        return []
    from deliverycli.models.estimator import build
    from deliverycli.models.own_code import own_files

    modules = {estimator.class_path.rpartition(".")[0] for estimator in estimators}
    files = sorted({file for module in modules for file in own_files(module, study.base)})
    for file in files:
        output.source(file.relative_to(study.base).as_posix())
    # A wrong name or parameter should not wait for the candidates above it.
    for estimator in estimators:
        build(estimator, study.base)
    packages = {"sklearn", "skops", *(module.partition(".")[0] for module in modules)}
    distributions = metadata.packages_distributions()
    for name in sorted({name for package in packages for name in distributions.get(package, [])}):
        output.versions[name] = metadata.version(name)
    return files
