"""MLflow's SQLite store in a results folder."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from mlflow import MlflowClient
from sqlalchemy import URL

from twbr_rllib.records.files import write_atomically

FILE_NAME = "mlflow.db"


def open_store(folder: Path) -> MlflowClient:
    """MLflow builds a store in many steps and cannot go on from one that was cut short, so it builds a draft."""
    with FileLock(folder / f".{FILE_NAME}.lock"):
        if not _is_built(folder / FILE_NAME):
            with TemporaryDirectory() as scratch:
                MlflowClient(sqlite_uri(Path(scratch))).search_experiments()
                write_atomically(folder / FILE_NAME, Path(scratch, FILE_NAME).read_bytes())
    return MlflowClient(sqlite_uri(folder))


def sqlite_uri(folder: Path) -> str:
    """SQLAlchemy's versions differ in whether a path is percent-encoded."""
    return URL.create("sqlite", database=str(folder / FILE_NAME)).render_as_string()


def _is_built(file: Path) -> bool:
    """An earlier release may have left half a store. MLflow's last step adds an experiment, before any data."""
    if not file.exists():
        return False
    with closing(sqlite3.connect(file)) as store:
        has_table = store.execute("SELECT 1 FROM sqlite_master WHERE name = 'experiments'").fetchone()
        return bool(has_table and store.execute("SELECT 1 FROM experiments LIMIT 1").fetchone())
