"""The MLflow database that lives in a study's own folder."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

DATABASE = "mlflow.db"
DRAFT = ".mlflow-draft.db"


def local_uri(folder: Path, name: str = DATABASE) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(folder.resolve() / name)).render_as_string()


def artifact_root(folder: Path) -> str:
    return (folder.resolve() / "mlartifacts").as_uri()


def follow_folder(folder: Path) -> None:
    """MLflow stores absolute paths. After a move or a copy, point them at this folder's own artifacts."""
    root = artifact_root(folder)
    with closing(sqlite3.connect(folder / DATABASE)) as database, database:
        elsewhere = (
            "SELECT artifact_location FROM experiments WHERE artifact_location LIKE 'file:%/mlartifacts'"
        )
        for old in {location for (location,) in database.execute(elsewhere)} - {root}:
            database.execute(
                "UPDATE experiments SET artifact_location = replace(artifact_location, ?, ?)", (old, root)
            )
            database.execute("UPDATE runs SET artifact_uri = replace(artifact_uri, ?, ?)", (old, root))


@contextmanager
def local_database(folder: Path) -> Iterator[str]:
    """The URI to log to. A new database appears whole or not at all, and so needs no sync at each commit."""
    from sqlalchemy import Engine, event

    if (folder / DATABASE).exists():
        follow_folder(folder)
        yield local_uri(folder)
        return
    discard_draft(folder)
    event.listen(Engine, "connect", lambda connection, _: connection.execute("PRAGMA synchronous = OFF"))
    yield local_uri(folder, DRAFT)
    with (folder / DRAFT).open("rb+") as file:
        os.fsync(file.fileno())
    (folder / DRAFT).replace(folder / DATABASE)


def discard_draft(folder: Path) -> None:
    for leftover in folder.glob(f"{DRAFT}*"):
        leftover.unlink()
