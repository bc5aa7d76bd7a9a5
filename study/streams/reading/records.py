"""JSON Lines, and JSON arrays of objects, as columns of text."""

import json
import re
from collections.abc import Iterable

import polars as pl

from study.errors import StudyError
from study.streams.reading.blocks import LINE, OnBadRows


def is_json_lines(text: str) -> bool:
    """Whether one of the first lines is a whole object."""
    return any(re.fullmatch(r'\s*\{\s*".*\}\s*', line) for line in text.lstrip().split("\n", 3)[:3])


def is_json_array(text: str) -> bool:
    return bool(re.match(r"\s*\[\s*\{", text))


def array_as_lines(name: str, blocks: Iterable[str]) -> str:
    try:
        return "\n".join(
            map(json.dumps, json.loads("".join(blocks), parse_float=str, parse_constant=lambda _: None))
        )
    except json.JSONDecodeError as error:
        raise StudyError(f"{name}, line {error.lineno}: this is not valid JSON: {error.msg}") from error


def record_keys(text: str) -> dict[str, bool]:
    """The keys of the records in order of appearance, and whether each holds a list or an object."""
    keys: dict[str, bool] = {}
    for line in _objects(pl.Series(text.split("\n"))).drop_nulls():
        for key, value in json.loads(line).items():
            keys[key] = keys.get(key, False) or isinstance(value, dict | list)
    return keys


def parse_records(
    text: str, keys: list[str], columns: Iterable[int], first_line: int, on_bad: OnBadRows
) -> tuple[pl.DataFrame, int]:
    """The records of whole lines of text, as in `InputTable.read`, and the next line's number."""
    lines = pl.DataFrame({"text": text.removesuffix("\n").split("\n")}).with_row_index(LINE, first_line)
    filled = lines.filter(pl.col("text").str.strip_chars() != "")
    objects = _objects(filled["text"])
    if objects.has_nulls():
        on_bad(filled[LINE].filter(objects.is_null()), "this is not one whole JSON object")
    wanted = {keys[column]: str(column) for column in columns}
    schema = dict.fromkeys(wanted, pl.String)
    records = "\n".join(objects.drop_nulls().to_list()).encode()
    cells = pl.read_ndjson(records, schema=schema) if records else pl.DataFrame(schema=schema)
    return cells.rename(wanted).with_columns(filled[LINE].filter(objects.is_not_null())), first_line + len(
        lines
    )


def _objects(lines: pl.Series) -> pl.Series:
    """The lines, with null for those that are no JSON object."""

    def checked(texts: pl.Series) -> pl.Series:
        return texts.set(~texts.str.json_path_match("$").str.starts_with("{").fill_null(False), None)

    objects = checked(lines)
    if not objects.has_nulls():
        return objects
    # Python writes gaps as NaN, which JSON lacks.
    return objects.fill_null(checked(lines.str.replace_all(r'(":\s*)(NaN|-?Infinity)\b', "${1}null")))
