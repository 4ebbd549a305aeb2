"""A protocol as 0.1.0 carried it out, for replaying the steps that it made."""

from typing import ClassVar

from pydantic import ConfigDict

from deliverycli.protocol.schema import Protocol


class _Format1Protocol(Protocol):
    model_config = ConfigDict(use_attribute_docstrings=False)  # finding its source searches every module

    is_format_1: ClassVar[bool] = True


def as_format_1(protocol: Protocol) -> Protocol:
    """Its models may predict below 0, and their range covers the inputs that only count time.

    A count may stand for a truth, and sizes may add up to 100.
    """
    return _Format1Protocol.model_construct(
        **{name: getattr(protocol, name) for name in Protocol.model_fields}
    )
