"""Checks for rows and targets that were never observed, and are easier to predict than real ones."""

import numpy as np

from deliverycli.audit.evidence import Evidence, Findings, NothingToJudge, finding
from deliverycli.evaluation.numeric import numbers_of
from deliverycli.profiling.extremes import spelled
from deliverycli.profiling.made_up import central_heap, late_heap, share_between_others

_INTERPOLATED = 0.1  # of the rows; chance gives under 1%


def interpolated_rows(evidence: Evidence) -> Findings:
    evidence.require_learnable()
    protocol = evidence.protocol
    if protocol.time or protocol.with_role("group"):
        raise NothingToJudge("rows along a path are expected within a group or over time")
    read = [name for name in protocol.features if name not in protocol.derived]
    if (share := share_between_others(evidence.sample[[protocol.target, *read]])) >= _INTERPOLATED:
        yield finding(
            "error",
            [],
            f"{share:.0%} of training rows lie on a straight line between two others, target and all, as "
            "rows made by oversampling or interpolation do. A model recalls them across the split.",
            "Use the file as it was before any rows were added.",
        )


def placeholder_targets(evidence: Evidence) -> Findings:
    evidence.require_rows()
    name, time = evidence.protocol.target, evidence.protocol.time
    target = np.concatenate([rows.frame[name] for rows in evidence.development])
    heaps = {"is the average of the rest, as a value that fills gaps is": central_heap(target)}
    if time:
        moments = np.concatenate([numbers_of(rows.frame[time]) for rows in evidence.development])
        sign = "crowds the latest rows alone, as a value for outcomes that are still open does"
        heaps[sign] = late_heap(target[np.argsort(moments, kind="stable")])
    for sign, heap in heaps.items():
        if heap is not None:
            yield finding(
                "error",
                [name],
                f"{name} is {spelled(heap)} in {np.mean(target == heap):.0%} of development rows. "
                f"That value {sign}.",
                f"If it was not observed, add missing: [{spelled(heap)}] to the column, "
                "or leave those rows out with data.where.",
            )
