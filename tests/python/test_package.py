"""The Python package, and a binary that was installed into an environment."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "python"


def python(binary, folder, script):
    (folder / "bayou").symlink_to(binary)
    env = {**os.environ, "PATH": str(folder), "PYTHONPATH": str(PACKAGE)}
    command = [sys.executable, "-c", textwrap.dedent(script)]
    subprocess.run(command, cwd=folder, env=env, check=True)


def test_a_session_is_ready_and_follows_its_warehouse(binary, tmp_path):
    script = """
        import bayou
        from delta.tables import DeltaTable
        from pyspark.sql import SparkSession

        spark = bayou.session("one", conf={"a.b": 1})
        spark.range(3).write.format("delta").saveAsTable("t")
        DeltaTable.forName(spark, "t").delete("id = 0")
        assert spark is bayou.session() is bayou.session("one")
        assert spark is SparkSession.builder.getOrCreate()
        assert spark.conf.get("a.b") == "1"
        other = bayou.session("two")
        assert spark.is_stopped and not other.catalog.tableExists("t")
        assert bayou.session("one").table("t").count() == 2
    """
    python(binary, tmp_path, script)
    assert (tmp_path / "one/t/_delta_log").is_dir()


def test_a_server_that_cannot_start_does_not_end_the_process(binary, tmp_path):
    script = """
        import bayou, pytest
        with pytest.raises(RuntimeError, match="CANNOT_SERVE"):
            bayou.session("nonsense://where")
        assert bayou.session().range(2).count() == 2
    """
    python(binary, tmp_path, script)


def test_run_takes_the_python_of_its_own_environment(binary, tmp_path):
    environment = tmp_path / "environment"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    shutil.copy(binary, environment / "bin/bayou")
    (tmp_path / "link").symlink_to(environment / "bin/bayou")
    (tmp_path / "job.py").touch()
    done = subprocess.run(["./link", "run", "job.py"], cwd=tmp_path, env={}, capture_output=True)
    (environment / "bin/bayou").unlink()
    assert f"{environment}/bin/python3 -m pip install" in done.stderr.decode()
