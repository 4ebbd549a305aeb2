"""The base of every part of a protocol, and the value types that the parts share."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from deliverycli.expressions.spans import look_backs_in, span_of, within_its_row
from deliverycli.expressions.syntax import parse


class Section(BaseModel):
    """A field's docstring becomes its description in the JSON Schema.

    A validator raises `ValueError(problem, remedy)`, and the loader adds the line.
    """

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True
    )


def _as_typed(value: Any) -> Any:
    # The loader makes a number only of text that it can spell back, so nothing is lost here.
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _not_a_truth(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"must be a number, not {str(value).lower()}", "Write a number.")
    return value


def _parsable(text: str) -> str:
    parse(text)
    look_backs_in(text)
    return text


def _a_span(text: str) -> str:
    span_of(text)
    return text


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def matching(accepts: Callable[[str], object], problem: str, remedy: str) -> AfterValidator:
    """A validator of text that `accepts` must find true."""

    def check(text: str) -> str:
        if not accepts(text):
            raise ValueError(f"{text!r} {problem}", remedy)
        return text

    return AfterValidator(check)


_SCALAR: dict[str, Any] = {"type": ["string", "number", "boolean"]}
_NUMERIC = BeforeValidator(_not_a_truth)

Text = Annotated[str, BeforeValidator(_as_typed), WithJsonSchema(_SCALAR)]
Texts = Annotated[
    tuple[Text, ...],
    BeforeValidator(_listed),
    WithJsonSchema({"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]}),
]
FilePath = Annotated[
    Text, matching(lambda text: text and "\0" not in text, "is not a path", "Give the file's path.")
]
Derivation = Annotated[Text, AfterValidator(_parsable)]
Expression = Annotated[Derivation, AfterValidator(within_its_row)]
SpanText = Annotated[Text, AfterValidator(_a_span)]
Number = Annotated[float, _NUMERIC]
NonNegative = Annotated[float, Field(ge=0), _NUMERIC]
Share = Annotated[float, Field(ge=0, le=1), _NUMERIC]
Probability = Annotated[float, Field(gt=0, lt=1), _NUMERIC]
Whole = Annotated[int, Field(ge=-(2**53), le=2**53), _NUMERIC]
Count = Annotated[int, Field(ge=1, lt=2**31), _NUMERIC]
Seed = Annotated[int, Field(ge=0, lt=2**63), _NUMERIC]
