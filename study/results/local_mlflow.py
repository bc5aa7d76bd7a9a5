"""The MLflow database that lives in a study's own folder.

MLflow has no call that moves a run's artifacts, and none that reads a database of another version. The
few lines of SQL here do those two things, to the study's own runs.
"""

import sqlite3
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from study.errors import StudyError
from study.files import write_atomically
from study.results.store import place_aside
from study.results.tracking import artifact_root, open_client

DATABASE = "mlflow.db"
ARTIFACTS = "mlartifacts"

Notes = dict[str, dict[str, str]]
"""The tags that users set, notes among them, by each run's `study.key`."""

_OURS = "SELECT run_uuid FROM tags WHERE key = 'study.id'"


def local_uri(folder: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(folder.resolve() / DATABASE)).render_as_string()


def make_empty(folder: Path) -> None:
    """Put an empty database in a temporary folder. Creating one takes seconds, so a copy is cached."""
    from sqlalchemy import Engine, event

    def skip_syncs(connection: sqlite3.Connection, _: object) -> None:
        if connection.execute("PRAGMA database_list").fetchone()[2] == str(folder.resolve() / DATABASE):
            connection.execute("PRAGMA synchronous = OFF")

    event.listen(Engine, "connect", skip_syncs)
    cached = user_cache_path("temporal-tradeoff") / f"empty-mlflow-{version('mlflow')}.db"
    if cached.is_file():
        (folder / DATABASE).write_bytes(cached.read_bytes())
    open_client(local_uri(folder)).search_runs(["0"])
    if not cached.is_file():
        with closing(sqlite3.connect(":memory:")) as database, suppress(OSError, StudyError):
            database.deserialize((folder / DATABASE).read_bytes())
            with database:
                # The default experiment names the current folder. MLflow adds it again.
                database.execute("DELETE FROM experiments")
            cached.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(cached, database.serialize())


def make_usable(folder: Path) -> Notes:
    """Bring the folder's database to this MLflow's schema, and to this folder after a move or a copy.

    One that is damaged or cannot be upgraded is set aside, and its notes are given for the next.
    """
    path, notes = folder / DATABASE, {}
    try:
        with closing(sqlite3.connect(path)) as database, database:
            if database.execute(f"SELECT EXISTS (SELECT 1 FROM runs) AND NOT EXISTS ({_OURS})").fetchone()[0]:
                raise StudyError(f"{path} is not this study's: move it, or name it as --tracking-uri")
            if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
                raise sqlite3.DatabaseError
            notes = _notes(database)
            _follow_folder(database, folder)
    except sqlite3.OperationalError:
        if path.stat().st_size:
            raise
    except sqlite3.DatabaseError:
        pass
    else:
        if _upgrade(folder):
            return {}
    path.replace(place_aside(folder, path))
    return notes


def _upgrade(folder: Path) -> bool:
    """Whether the database now opens. If it had to change, the earlier one is in `set-aside/`."""
    from mlflow.db import commands
    from mlflow.exceptions import MlflowException

    try:
        open_client(local_uri(folder))
    except MlflowException as error:
        if "out-of-date database schema" not in str(error):
            raise
        write_atomically(place_aside(folder, folder / DATABASE), (folder / DATABASE).read_bytes())
        try:
            commands.main(["upgrade", local_uri(folder)], standalone_mode=False)
        except Exception:  # Such as a database from a later MLflow.
            return False
    return True


def _notes(database: sqlite3.Connection) -> Notes:
    notes: Notes = {}
    for run, key, value in database.execute(
        "SELECT identity.value, tags.key, tags.value FROM tags JOIN tags AS identity USING (run_uuid) "
        "WHERE identity.key = 'study.key'"
    ):
        if key == "mlflow.note.content" or not key.startswith(("mlflow.", "study.", "version.")):
            notes.setdefault(run, {})[key] = value
    return notes


def _follow_folder(database: sqlite3.Connection, folder: Path) -> None:
    """MLflow stores absolute paths. Another's run follows only if its artifacts came along."""
    root = artifact_root(folder)
    for run, ours in database.execute(
        f"SELECT run_uuid, run_uuid IN ({_OURS}) FROM runs WHERE artifact_uri LIKE 'file:%' "
        "AND artifact_uri != ? || '/' || run_uuid || '/artifacts'",
        (root,),
    ).fetchall():
        if ours or (folder / ARTIFACTS / run).is_dir():
            moved = f"{root}/{run}/artifacts"
            database.execute("UPDATE runs SET artifact_uri = ? WHERE run_uuid = ?", (moved, run))
    first_run = (
        "SELECT run_uuid FROM runs WHERE experiment_id = experiments.experiment_id ORDER BY start_time"
    )
    database.execute(
        f"UPDATE experiments SET artifact_location = ?1 WHERE artifact_location != ?1 "
        f"AND artifact_location LIKE 'file:%/{ARTIFACTS}' AND ({first_run} LIMIT 1) IN ({_OURS})",
        (root,),
    )
