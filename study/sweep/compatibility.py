"""Whether a design may run into a folder without changing the meaning of the rows that it holds."""

import ast
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import polars as pl

from study.errors import StudyError
from study.files import digest
from study.resolver import Part
from study.results.contents import ChangedCode, Makers, check_unclaimed, made_by, stored_keys, widened
from study.results.folder import holds_study, read_manifest
from study.results.schema import Layout
from study.streams.events import Events
from study.sweep.design import Design
from study.sweep.fingerprints import Reach, code_fingerprint
from study.sweep.streams import fingerprint

Fingerprints = dict[str, dict[str, str]]
"""By role, as in `Makers`, and by label."""

_GENERATED = ("estimation", "prediction")
_DEPENDENT_TABLES = {
    "seed": (*_GENERATED, "evaluation"),
    "mechanism": _GENERATED,
    "the grid's keys": _GENERATED,
    "methods.negatives": ("prediction",),
    "methods.counterfactual": ("prediction",),
}


@dataclass(frozen=True)
class Provenance:
    """What rows depend on besides their keys: settings, streams, how each was read, and users' code."""

    pinned: dict[str, Any]
    data: dict[str, str]
    readings: dict[str, str]
    code: Fingerprints

    @classmethod
    def of(cls, design: Design, streams: Mapping[str, Events]) -> "Provenance":
        data = {label: fingerprint(events) for label, events in streams.items()}
        readings = {label: _reading(events) for label, events in streams.items()}
        # Each column by itself, so that a model that asks for a further one can join a study.
        readings |= {
            f"{_column_of(label)}{column.name}": _values(column)
            for label, events in streams.items()
            if events.extra is not None
            for column in events.extra
        }
        return cls(_pinned_settings(design), data, readings, code_fingerprints(design))


@dataclass(frozen=True)
class Continuation:
    """How a design goes on in a folder.

    Attributes:
        layout: holds the design's rows and those that stay.
        discarded: whose rows go, to be computed again.
        code: by role and label, the fingerprints that the rows are then taken to come from.
        unverified: users' parts whose rows have no fingerprint.
    """

    layout: Layout
    discarded: Makers
    code: dict[str, dict[str, list[str]]]
    unverified: list[str]


def parts_by_role(design: Design) -> dict[str, list[Part]]:
    return {
        "mechanism": [design.generation.source] if design.generation else [],
        "estimation": design.estimators,
        "prediction": design.predictors,
        "evaluation": design.stream_predictors,
    }


def code_fingerprints(design: Design) -> Fingerprints:
    """Built-in parts have one too, since a `label` of one's own hides their settings."""
    roles = parts_by_role(design).items()
    return {role: {part.label: code_fingerprint(part) for part in parts} for role, parts in roles}


def continuation(folder: Path, design: Design, made: Provenance, changed_code: ChangedCode) -> Continuation:
    """Refuse a folder whose stored rows this design would change, or whose files are somebody else's."""
    if changed_code not in get_args(ChangedCode):
        raise StudyError(f"changed_code must be refuse, recompute or keep, not {changed_code!r}")
    if not holds_study(folder):
        check_unclaimed(folder, design.layout)
        code = {role: {label: [own] for label, own in parts.items()} for role, parts in made.code.items()}
        return Continuation(design.layout, {}, code, [])
    manifest = read_manifest(folder)
    stored = Layout(**manifest["layout"])
    keys = {table: stored_keys(folder, table, stored) for table in _DEPENDENT_TABLES["seed"]}
    code, changed, unverified = _compare_code(manifest, design, made, keys, keep=changed_code == "keep")
    discarded = changed if changed_code == "recompute" else {}
    kept = {table: rows.filter(~made_by(discarded, table)) for table, rows in keys.items()}
    if changed and changed_code == "refuse":
        labels = ", ".join(dict.fromkeys(label for own in changed.values() for label in own))
        raise StudyError(
            f"the code or settings of {labels} changed since its rows in {folder} were made: give "
            "--changed-code recompute to make them again, or --changed-code keep if the change is harmless "
            "(in Python, changed_code=)"
        )
    _check_settings(folder, manifest, made, kept)
    generated = any(len(kept[table]) for table in _GENERATED)
    return Continuation(
        widened(design.layout, stored) if generated else design.layout, discarded, code, unverified
    )


def _compare_code(
    manifest: dict[str, Any], design: Design, made: Provenance, keys: dict[str, pl.DataFrame], keep: bool
) -> tuple[dict[str, dict[str, list[str]]], Makers, list[str]]:
    code = {role: dict(manifest["code"].get(role, {})) for role in made.code}
    changed: Makers = {}
    unverified = []
    for role, parts in parts_by_role(design).items():
        for part in parts:
            now, accepted = made.code[role][part.label], code[role].get(part.label, [])
            if now in accepted:
                continue
            has_rows = any(
                len(rows.filter(made_by({role: [part.label]}, name))) for name, rows in keys.items()
            )
            code[role][part.label] = [*accepted, now] if has_rows and keep else [now]
            if has_rows and accepted:
                changed.setdefault(role, []).append(part.label)
            elif has_rows and part.own:
                unverified.append(part.label)
    return code, changed, unverified


def _check_settings(
    folder: Path, manifest: dict[str, Any], made: Provenance, kept: dict[str, pl.DataFrame]
) -> None:
    for key, new in made.pinned.items():
        old = manifest["pinned"].get(key, new)
        if old != new and any(len(kept[table]) for table in _DEPENDENT_TABLES[key]):
            raise StudyError(
                f"{folder} was made with {key} = {old}, not {new}: restore it, or choose another --out"
            )
    for label in set(kept["evaluation"]["data"]) & made.data.keys():
        columns = [key for key in made.readings if key.startswith(_column_of(label))]
        for section, key, how in (
            ("data", label, "has other events"),
            ("readings", label, "is read another way (bipartite, candidates or split)"),
            *(
                ("readings", key, f"has other values in {key.removeprefix(_column_of(label))!r}")
                for key in columns
            ),
        ):
            now = getattr(made, section)[key]
            if manifest[section].get(key, now) != now:
                raise StudyError(
                    f"streams.data: {label} {how} than when {folder} was made: "
                    "give it another `name`, or choose another --out"
                )


def _pinned_settings(design: Design) -> dict[str, Any]:
    if (generation := design.generation) is None:
        return {"seed": design.seed}
    values = design.seed, generation.source.label, list(generation.layout.grid)
    return dict(
        zip(_DEPENDENT_TABLES, (*values, generation.negatives, generation.counterfactual), strict=True)
    )


def _column_of(label: str) -> str:
    return f"{label}, column "


def _values(column: pl.Series) -> str:
    pieces = (piece.to_series().to_list() for piece in column.to_frame().iter_slices())
    return digest("".join(digest(repr(values).encode()) for values in pieces).encode())


def _reading(events: Events) -> str:
    lists = sorted((events.official_negatives or {}).items())
    arrays = [events.pool, *(array for _, candidates in lists for array in candidates)]
    split = [int(place) for place in events.official_split or ()]
    how = bool(events.bipartite), events.nodes, split, [digest(array.tobytes()) for array in arrays]
    return digest(repr(how).encode())


_first_seen: dict[tuple[str, str], tuple[Any, str]] = {}


def check_loaded_code(parts: Iterable[Part]) -> None:
    """Refuse a module that was edited and not reloaded since an earlier run in this process.

    Workers import the file, so their rows would pass for those of the code that this process still has.
    """
    for reach in (Reach(part) for part in parts if part.own):
        for name in sorted(reach.modules):
            spec = getattr(sys.modules.get(name), "__spec__", None)
            if name == "__main__" or not spec or not str(spec.origin).endswith(".py"):
                continue
            try:
                source = digest(ast.dump(ast.parse(Path(spec.origin).read_bytes())).encode())
            except (OSError, SyntaxError):
                source = ""
            # Reloading gives a module a new spec.
            known_spec, known_source = _first_seen.get((name, reach.digest), (None, source))
            if known_spec is spec and known_source != source:
                raise StudyError(
                    f"{spec.origin} was edited after it was imported: importlib.reload it, or restart Python"
                )
            _first_seen[name, reach.digest] = spec, source
