"""The processes that run Python functions: their errors, imports and lives."""

import os
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from delta.tables import DeltaTable
from frames import rows, save
from pyspark.errors import PySparkException, PythonException
from pyspark.sql import functions as F
from servers import connected, eventually
from tables import commits, data_files


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, check=False)
    return state.stdout.strip()[:1] not in (b"", b"Z")


def stuck(folder):
    """A function that leaves its process id in `folder`, and never returns."""

    def wait(value):
        (folder / f"pid{os.getpid()}").touch()
        time.sleep(1000)

    return wait


def stuck_pid(folder):
    eventually(lambda: any(folder.glob("pid*")))
    return int(next(folder.glob("pid*")).name[3:])


def test_an_exception_shows_the_users_traceback_and_the_worker_lives_on(spark):
    def parse(n):
        print("noise", flush=True)
        os.write(1, b"more noise\n")
        assert sys.stdin.read() == ""
        raise KeyError("x" * 5000 + "the end")

    pid = spark.range(1).select(F.udf(lambda _: os.getpid(), "int")("id"))
    before = pid.first()
    with pytest.raises(PythonException) as raised:
        spark.range(1).select(F.udf(parse)("id")).collect()
    assert 'test_udf_workers.py", line' in str(raised.value)
    assert "the end" in str(raised.value)
    assert "<bayou" not in str(raised.value)
    assert pid.first() == before


def test_a_worker_that_dies_fails_the_statement_and_commits_nothing(spark, path):
    def fatal(n):
        return os.kill(os.getpid(), signal.SIGKILL) if n == 19_999 else n + 1

    save(spark.range(20_000), path)
    files, fatal = data_files(path), F.udf(fatal, "long")
    with pytest.raises(PySparkException, match=r"PYTHON_WORKER_CRASHED.*SIGKILL"):
        save(spark.range(20_000).select(fatal("id").alias("id")), path)
    with pytest.raises(PySparkException, match="PYTHON_WORKER_CRASHED"):
        DeltaTable.forPath(spark, path).update(set={"id": fatal("id")})
    assert (commits(path), data_files(path)) == (1, files)
    assert rows(spark.range(1).select(fatal("id"))) == [(1,)]


@pytest.mark.parametrize("is_map", [False, True])
def test_an_interrupt_ends_a_stuck_worker(spark, tmp_path, is_map):
    df, wait = spark.range(1), stuck(tmp_path)
    df = df.mapInPandas(wait, "id long") if is_map else df.select(F.udf(wait)("id"))
    with ThreadPoolExecutor() as pool:
        running = pool.submit(df.collect)
        pid = stuck_pid(tmp_path)
        spark.interruptAll()
        with pytest.raises(PySparkException, match="OPERATION_CANCELED"):
            running.result()
    eventually(lambda: not is_running(pid))


def test_a_stuck_worker_ends_with_a_killed_server(binary, warehouse, tmp_path):
    command = [binary, "serve", "--port", "0", "--warehouse", warehouse]
    env = {**os.environ, "PYSPARK_PYTHON": sys.executable}
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, env=env, text=True) as server,
        ThreadPoolExecutor() as pool,
        connected(server.stdout.readline().split()[-1]) as spark,
    ):
        try:
            pool.submit(spark.range(1).select(F.udf(stuck(tmp_path))("id")).collect)
            pid = stuck_pid(tmp_path)
        finally:
            server.kill()
    eventually(lambda: not is_running(pid))


def test_another_version_of_python_is_named(spark):
    call = F.udf(lambda n: n)("id")
    call._expr._function._python_ver = "3.1"
    with pytest.raises(PythonException, match=r"PYTHON_VERSION_MISMATCH.*Python 3\.1,"):
        spark.range(1).select(call).collect()


def test_uploaded_modules_import_in_their_own_session(spark, server, tmp_path):
    def rate(_):
        import rates
        from taxes import vat

        return rates.EURO + vat.RATE

    (tmp_path / "rates.py").write_text("EURO = 2")
    with zipfile.ZipFile(tmp_path / "taxes.zip", "w") as archive:
        archive.writestr("taxes/__init__.py", "")
        archive.writestr("taxes/vat.py", "RATE = 21")
    spark.addArtifacts(str(tmp_path / "rates.py"), str(tmp_path / "taxes.zip"), pyfile=True)
    assert rows(spark.range(1).select(F.udf(rate, "int")("id"))) == [(23,)]
    with connected(server) as other, pytest.raises(PythonException, match="No module named"):
        other.range(1).select(F.udf(rate, "int")("id")).collect()


def test_a_script_uses_the_modules_beside_it(binary, tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "job/cleaning.py").write_text("def tidy(s):\n    print(s)\n    return s.strip()")
    (tmp_path / "job/main.py").write_text(
        "from cleaning import tidy\n"
        "from pyspark.sql import SparkSession, functions as F\n"
        "spark = SparkSession.builder.getOrCreate()\n"
        "names = spark.sparkContext.broadcast({0: ' nut '})\n"
        "name = F.udf(lambda n: tidy(names.value[n]))\n"
        "print(spark.range(1).select(name('id')).first()[0])\n"
    )
    env = {**os.environ, "PYSPARK_DRIVER_PYTHON": sys.executable}
    command = [binary, "run", "job/main.py"]
    done = subprocess.run(
        command, cwd=tmp_path, env=env, capture_output=True, text=True, check=True
    )
    assert done.stdout == "nut\n"
    assert " nut \n" in done.stderr
