"""Where a run's results live."""

from pathlib import Path

from study.errors import StudyError
from study.results.tracking import is_server
from study.sweep.environment import inside_job

JOB_RESULTS = "~/study-results"


def home_is_mlflow(tracking_uri: str | None) -> bool:
    """Whether results must reach the server, since the job's head may be gone at any time."""
    return is_server(tracking_uri) and inside_job()


def results_folder(out: str | Path, tracking_uri: str | None) -> Path:
    """Where results go. A job runs in Ray's temporary copy of the upload, where they would be lost."""
    if ":/" in str(out)[2:]:
        raise StudyError(
            "--out must be a folder; to reach an object store, give an MLflow server as --tracking-uri"
        )
    folder = Path(out).expanduser()
    if not inside_job():
        return folder
    if tracking_uri and tracking_uri.startswith("sqlite:") and not tracking_uri.startswith("sqlite:////"):
        raise StudyError(
            "this job's MLflow database would be lost with Ray's copy of the upload: give its absolute path"
        )
    if home_is_mlflow(tracking_uri):
        folder = Path(JOB_RESULTS).expanduser() / folder
    if not folder.is_absolute() or "runtime_resources" in folder.resolve().parts:
        raise StudyError(
            "this job's results would be lost with Ray's copy of the upload: "
            "give --out an absolute path, or an MLflow server as --tracking-uri"
        )
    return folder
