"""Two copies of one study, such as a folder and what MLflow holds of it, which may have grown apart."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import polars as pl

from study.errors import StudyError
from study.files import parquet_bytes, zip_bytes
from study.results.contents import made_by, stored_keys, stored_rows, widened
from study.results.folder import read_layout, read_manifest
from study.results.schema import Layout
from study.results.store import Store


def check_replaces(folder: Path, logged: Path) -> None:
    """Refuse to let `folder` replace the copy in `logged`, if any row of that copy would be lost."""
    lacking = _lacking(folder, logged)
    if count := sum(len(lacking[table]) for table in read_manifest(folder)["planned"]) or sum(
        map(len, lacking.values())
    ):
        raise StudyError(
            f"MLflow holds {count:,} rows of this study that {folder} lacks: "
            "`study fetch` it into a new folder, and go on from there"
        )


def catch_up(store: Store, logged: Path) -> None:
    """Add the rows that only the copy in `logged` has, with the record of how they were made."""
    store.merge()
    lacking = {table: rows for table, rows in _lacking(store.folder, logged).items() if len(rows)}
    ours, theirs = read_manifest(store.folder), read_manifest(logged)
    roles = ours["code"] | theirs["code"]
    store.amend(
        layout=asdict(_common_layout(store.folder, logged)),
        history=ours["history"] + _runs_unknown_to(ours, theirs),
        code={role: theirs["code"].get(role, {}) | ours["code"].get(role, {}) for role in roles},
        **{key: theirs[key] | ours[key] for key in ("data", "readings", "pinned")},
    )
    if lacking:
        store.add(zip_bytes({table: parquet_bytes(rows) for table, rows in lacking.items()}))


def _lacking(folder: Path, logged: Path) -> dict[str, pl.DataFrame]:
    """By table, the rows that only `logged` has, but for those that `folder` has since discarded."""
    ours, theirs = read_manifest(folder), read_manifest(logged)
    if _runs_unknown_to(ours, theirs) and (difference := _difference(ours, theirs)):
        raise StudyError(
            f"MLflow holds a later run of this study than {folder} does, with {difference}: "
            "`study fetch` it into a new folder, and go on from there"
        )
    layout, own_layout, lacking = _common_layout(folder, logged), read_layout(logged), {}
    for table in (name for name in layout.tables if name != "failures"):
        rows = stored_rows(logged, table, layout if table not in own_layout.tables else own_layout)
        for run in _runs_unknown_to(theirs, ours):
            rows = rows.filter(~made_by(run["discarded"], table))
        if len(rows):
            keys = stored_keys(folder, table, layout)
            rows = rows.cast(keys.schema).join(keys, on=keys.columns, how="anti", nulls_equal=True)
        lacking[table] = rows.unique(own_layout.keys(table)) if len(rows) else rows
    return lacking


def _common_layout(folder: Path, logged: Path) -> Layout:
    ours, theirs = read_layout(folder), read_layout(logged)
    return ours if ours.family and ours.grid.keys() != theirs.grid.keys() else widened(ours, theirs)


def _runs_unknown_to(manifest: dict[str, Any], other: dict[str, Any]) -> list[dict[str, Any]]:
    known = {run["id"] for run in manifest["history"]}
    return [run for run in other["history"] if run["id"] not in known]


def _difference(ours: dict[str, Any], theirs: dict[str, Any]) -> str | None:
    """Why rows with the same keys may differ between the two."""
    for run in _runs_unknown_to(ours, theirs):
        for labels in run["discarded"].values():
            return f"the rows of {labels[0]} computed again"
    for section in ("pinned", "data", "readings"):
        for key, value in theirs[section].items():
            if ours[section].get(key, value) != value:
                return f"another {key}"
    for role, fingerprints in theirs["code"].items():
        for label, accepted in fingerprints.items():
            if set(accepted).isdisjoint(ours["code"].get(role, {}).get(label, accepted)):
                return f"other code for {label}"
    return None
