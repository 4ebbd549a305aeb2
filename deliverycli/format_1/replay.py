"""Where a replay may differ from what 0.1.0 computed."""

from typing import Any

from deliverycli.protocol.yaml import Key
from deliverycli.store.chain import Chain
from deliverycli.store.steps import Step

_OF_INTERVALS = {"coverage", "prediction_intervals"}


def is_format_1(chain: Chain, step: Step) -> bool:
    return chain.manifest(step).format == 1


def is_expected(chain: Chain, step: Step, key: Key, was: Any, now: Any) -> bool:
    """Whether the step's stored figure differs only because it, or what it rests on, has format 1."""
    if key[-1] == "outlook" and was is None:
        return is_format_1(chain, Step.SELECT)
    if key[-1] == "exploratory" and step == Step.REFIT:  # a label that came with format 3
        return chain.manifest(step).format < 3
    # Prediction intervals were learned in another way, so those that it froze cannot be made again.
    if step == Step.STRESS and _OF_INTERVALS.intersection(key) and is_format_1(chain, Step.FREEZE):
        return True
    is_new = was is None or key[-1] == "windows"
    return is_format_1(chain, step) and (is_new or (step == Step.STRESS and _is_widened(key, was, now)))


def _is_widened(key: Key, was: Any, now: Any) -> bool:
    """It made no allowance for heavy tails, so an interval may now reach further."""
    if key[-2] not in ("score", "improvement") or now is None:
        return False
    return (key[-1] == "low" and now < was) or (key[-1] == "high" and now > was)
