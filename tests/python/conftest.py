"""Fixtures that run the binary named by BAYOU, a new process for each call."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def binary():
    return str(Path(os.environ.get("BAYOU", ROOT / "target/debug/bayou")).resolve(strict=True))


@pytest.fixture
def warehouse(tmp_path):
    return tmp_path / "warehouse"


@pytest.fixture
def path(tmp_path):
    """A table location that does not exist yet."""
    return str(tmp_path / "table")


@pytest.fixture
def bayou(binary, tmp_path, warehouse):
    """Run `bayou sql` in tmp_path, check its exit code, and return the finished process."""

    def run(*arguments, code=0, stdin="", text=True, zone="UTC", cwd=tmp_path):
        done = subprocess.run(
            [binary, "sql", "--warehouse", warehouse, *arguments],
            input=stdin if text else stdin.encode(),
            cwd=cwd,
            env={**os.environ, "TZ": zone},
            capture_output=True,
            text=text,
            timeout=300,
            check=False,
        )
        assert done.returncode == code, done.stderr
        return done

    return run


@pytest.fixture
def sql(bayou):
    """Run a script. Returns the last statement's rows, or stderr if the class `error` is due."""

    def run(script, conf=None, error=None):
        settings = ["--conf", conf] if conf else []
        done = bayou(*settings, "--format", "json", "-e", script, code=1 if error else 0)
        if error:
            assert f"[{error}" in done.stderr
            return done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run
