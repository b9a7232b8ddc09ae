"""Fixtures that run the binary named by BAYOU: `bayou sql` for each call, and one server."""

import json
import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import clouds
import pytest
from servers import connected, serving

ROOT = Path(__file__).parents[2]
DEADLINE = 300

# The client shows timestamps in its own zone, and the server starts sessions in its own.
os.environ["TZ"] = "UTC"
time.tzset()
# A run in the background ignores Ctrl-C, and the processes under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
clouds.forget_credentials()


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

    def run(*arguments, code=0, stdin="", text=True, zone="UTC", cwd=tmp_path, warehouse=warehouse):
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


@pytest.fixture(autouse=True)
def deadline():
    """Fails a test that hangs, and then its teardown if that hangs too."""
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {DEADLINE} s"))
    signal.setitimer(signal.ITIMER_REAL, DEADLINE, DEADLINE)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


@pytest.fixture(scope="session")
def server(binary, tmp_path_factory):
    """The URL of the one `bayou serve` that the PySpark tests share."""
    with serving(binary, tmp_path_factory.mktemp("warehouse")) as url:
        yield url


@pytest.fixture
def spark(server):
    """A new SparkSession for each test, so that settings and temporary views do not leak."""
    with connected(server) as spark:
        yield spark


@pytest.fixture
def db(spark):
    """The name of an empty database that only this test uses."""
    name = f"db_{uuid.uuid4().hex[:9]}"
    spark.sql(f"CREATE DATABASE {name}")
    yield name
    spark.sql(f"DROP DATABASE IF EXISTS {name} CASCADE")


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with clouds.minio(tmp_path_factory.mktemp("minio")) as port:
        yield port


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    with clouds.azurite(tmp_path_factory.mktemp("azurite")) as port:
        yield port


@pytest.fixture
def s3(minio):
    """A new bucket."""
    return clouds.S3(minio)


@pytest.fixture
def azure(azurite):
    """A new container."""
    return clouds.Azure(azurite)


@pytest.fixture(params=["s3", "azure"])
def cloud(request, monkeypatch):
    """Each kind of bucket in turn, with its credentials in the environment."""
    bucket = request.getfixturevalue(request.param)
    clouds.export(monkeypatch, bucket.environment())
    return bucket


@pytest.fixture
def proxy(s3, monkeypatch):
    """Stands between bayou and the bucket `s3`."""
    with clouds.Proxy(s3.port) as proxy:
        clouds.export(monkeypatch, s3.environment(proxy.port))
        yield proxy
