"""How long each candidate took to fit. Times differ from run to run, so they lie outside the hashed chain."""

from deliverycli.records import Record
from deliverycli.store.disk import replacing_file
from deliverycli.store.steps import Step
from deliverycli.store.study import Study

TIMINGS = "timings.json"


class Timings(Record):
    select: str  # the digest of the step that they belong to
    seconds: dict[str, float]


def save_seconds(study: Study, seconds: dict[str, float]) -> None:
    rounded = {name: round(value, 3) for name, value in seconds.items()}
    with replacing_file(study.folder / TIMINGS) as file:
        file.write(Timings(select=study.chain.manifest(Step.SELECT).digest, seconds=rounded).to_json())


def candidate_seconds(study: Study) -> dict[str, float]:
    """Empty if the times were lost, which harms no result."""
    try:
        timings = Timings.model_validate_json((study.folder / TIMINGS).read_bytes())
    except (OSError, ValueError):
        return {}
    return timings.seconds if timings.select == study.chain.manifest(Step.SELECT).digest else {}
