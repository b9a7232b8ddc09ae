"""Runs other people's tools on the binary named by BAYOU, with their telemetry off."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

QUIET = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true",
}


@pytest.fixture(scope="session")
def binary():
    return str(Path(os.environ["BAYOU"]).resolve(strict=True))


@pytest.fixture
def run(binary, tmp_path):
    """`bayou run` in tmp_path. Returns what it printed."""

    def run(*arguments, code=0, **env):
        env = {**os.environ, **QUIET, "PYSPARK_DRIVER_PYTHON": sys.executable, "TZ": "UTC", **env}
        env["SQLMESH_HOME"] = str(tmp_path / "home")
        done = subprocess.run(
            [binary, "run", *map(str, arguments)],
            cwd=tmp_path,
            env=env,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def rows(tmp_path):
    """Some columns of a table, as the `deltalake` package reads them."""
    from deltalake import DeltaTable

    def rows(pattern, *columns):
        (folder,) = (tmp_path / "spark-warehouse").glob(pattern)
        table = DeltaTable(folder).to_pyarrow_table(columns=list(columns), engine="datafusion")
        return sorted(tuple(row.values()) for row in table.to_pylist())

    return rows
