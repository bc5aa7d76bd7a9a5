"""Mechanisms by name."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from study.mechanisms.copying.twin_folder import law_digest
from study.mechanisms.protocol import Mechanism
from study.resolver import Part, PartSource, Role

DEFAULT_MECHANISM = "causal"
DEFAULT_DESIGN = {"name": "paper", "methods": {"estimators": ["mle", "firth"]}}
"""The first paper's study."""

MECHANISM = Role(
    "mechanism",
    {
        "causal": "study.mechanisms.causal.mechanism:causal",
        "copying": "study.mechanisms.copying.mechanism:Copying",
        "twin": "study.mechanisms.copying.twin_mechanism:TwinMechanism",
    },
)


def resolve_mechanism(source: PartSource) -> Part:
    """A folder is a twin's. Its law's digest is in the label, so that a study notices another twin there."""
    if isinstance(source, str | os.PathLike) and _names_folder(os.fspath(source)):
        folder = Path(source).expanduser().resolve()
        digest = law_digest(folder)
        return MECHANISM.resolve(
            {"name": "twin", "label": f"twin {digest}", "folder": str(folder), "digest": digest}
        )
    return MECHANISM.resolve(source)


def _names_folder(text: str) -> bool:
    if text in MECHANISM.built_ins:
        return text == "twin"
    # Unlike `Path.is_dir`, this takes a name with settings that is too long to be a path.
    return os.path.isdir(text) or ("/" in text and "(" not in text)  # noqa: PTH112


def make_mechanism(part: Part, given_grid: Mapping[str, Any]) -> Mechanism:
    """A user's own is drawn once, at the first point of `given_grid`, to see what kind it is."""
    if not part.own:
        return part.bound()()
    from study.mechanisms.own import own_mechanism

    return own_mechanism(part, given_grid)
