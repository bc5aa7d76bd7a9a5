"""Checking the sections of a design, with one-line messages that name the key."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from study.errors import StudyError

T = TypeVar("T")


def plain_value(value: Any) -> Any:
    """NumPy's and Polars' arrays and scalars, ranges, tuples and paths, as TOML would have given them."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, list | tuple | range):
        return [plain_value(item) for item in value]
    if not isinstance(value, type) and len(getattr(value, "shape", (0, 0))) < 2:
        return value.tolist() if hasattr(value, "tolist") else value.to_list()
    return value


def listed(value: Any) -> list:
    value = plain_value(value)
    return value if isinstance(value, list) else [value]


def distinct(values: list) -> list:
    return list(dict.fromkeys(values))


Several = Annotated[list[T], BeforeValidator(listed), AfterValidator(distinct)]
Values = Annotated[Several[T], Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, BeforeValidator(plain_value), Field(ge=1)]


class Section(BaseModel):
    """A table of a design. Unknown keys, and values of another type, are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


S = TypeVar("S", bound=Section)


def checked(section: type[S], given: Any, name: str = "") -> S:
    """`given` as that section, which the design calls `name`."""
    if not isinstance(given, Mapping):
        raise StudyError(f"{name} must be a table of keys and values, not {given!r}")
    try:
        return section.model_validate(dict(given))
    except ValidationError as error:
        raise StudyError(_explain(error.errors()[0], section, name)) from None


def _explain(problem: Any, section: type[Section], name: str) -> str:
    key = ".".join(str(part) for part in (name, *problem["loc"][:1]) if part != "")
    if problem["type"] in ("extra_forbidden", "invalid_key"):
        return f"unknown key {key}: the keys here are {', '.join(section.model_fields)}"
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    if problem["type"] == "missing":
        return f"{key} is missing"
    if problem["type"] == "too_short":
        return f"{key} is empty"
    return f"{key} {problem['msg'].removeprefix('Input ')}, not {problem['input']!r}"
