"""Write the frozen model as an ONNX file, once onnxruntime has given our own answers with it."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

from deliverycli.errors import ChainError, UsageError
from deliverycli.exporting.records import OnnxExport
from deliverycli.models.frozen import Frozen, load_frozen, mention_refit, model_folder, open_at
from deliverycli.seal.destination import check_destination
from deliverycli.seal.live import chains_behind, labelled
from deliverycli.store.disk import replacing_file
from deliverycli.store.manifest import Manifest
from deliverycli.store.splits import load_development
from deliverycli.store.steps import Step
from deliverycli.store.stored import StoredStudy
from deliverycli.store.study import Study
from deliverycli.wording import how_to_install

_SIGNATURE_BYTES = 64


def run(study: Study, file: Path, folder: Path | None = None, raw: bool = False) -> OnnxExport:
    """Exports the model in `folder`, or else the study's frozen one. If `raw`, it derives columns too."""
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise UsageError("--onnx needs an optional part of deliverycli.", how_to_install("onnx"))
    from deliverycli.exporting.check import largest_difference, trial_rows
    from deliverycli.exporting.inputs import describe
    from deliverycli.exporting.model import inputs_of, onnx_pieces, output_names
    from deliverycli.exporting.predictors import refuse_unless_exportable

    frozen, manifest, origin = _model(study, folder)
    _check_file(study, file)
    recipe, development = frozen.recipe, load_development(origin).frame
    # Before the model is opened, since opening an estimator runs its code.
    refuse_unless_exportable(recipe.model)
    with study.progress.task("Exporting"):
        inputs = inputs_of(recipe, development, raw)
        content = onnx_pieces(frozen, inputs, manifest.digest)
        rows = trial_rows(development, inputs, origin.protocol.exposure)
        observed = development[recipe.target].to_numpy(np.float64)
        difference = largest_difference(frozen, inputs, rows, observed, study.jobs)
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing_file(file.resolve()) as written:
        written.writelines(content)
    return OnnxExport(
        file=str(file),
        bytes=sum(map(len, content)),
        model=recipe.model.candidate.name,
        untested=recipe.untested,
        exploratory=recipe.exploratory,
        inputs=describe(recipe, inputs),
        outputs=output_names(recipe),
        level=recipe.intervals.level if recipe.intervals.half_widths else None,
        checked_rows=len(rows),
        largest_difference=difference,
    )


def _model(study: Study, folder: Path | None) -> tuple[Frozen, Manifest, Study]:
    """The model, its manifest, and the study as it was then, on whose rows the file is checked."""
    if folder is None:
        study.require(Step.FREEZE)
        mention_refit(study)
        manifest = study.chain.manifest(Step.FREEZE)
        return labelled(load_frozen(study), study.folder / Step.FREEZE, manifest), manifest, study
    (frozen, manifest), own = open_at(folder), model_folder(folder)
    for chain in chains_behind(own, manifest):
        if chain.link(Step.FREEZE).state == "done":
            origin = StoredStudy.of(chain, manifest, study.path, study.jobs, study.progress)
            return labelled(frozen, own, manifest), manifest, origin
    raise ChainError(
        f"{folder} does not lie in its intact study, on whose rows the file must be checked.",
        "Export the model from the study's own folder, with the earlier steps as they were.",
    )


def _check_file(study: Study, file: Path) -> None:
    from deliverycli.exporting.file import is_export

    hint = "Name a new file, such as model.onnx."
    check_destination(study, "--onnx", file, hint)
    if file.is_file():
        with file.open("rb") as earlier:
            if is_export(earlier.read(_SIGNATURE_BYTES)):
                return
    if file.exists():
        raise UsageError(f"--onnx {file} exists already, and is not an earlier export.", hint)
