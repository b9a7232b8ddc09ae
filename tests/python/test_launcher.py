"""`bayou run`: a script sees an ordinary Python and Spark, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
START = "from pyspark.sql import SparkSession\nspark = SparkSession.builder.getOrCreate()\n"
ENDLESS = "spark.sql('SELECT sum(id % 7) FROM range(1000000000000000)').collect()"


@pytest.fixture
def start(binary, tmp_path):
    """Starts `bayou run` in tmp_path, on a script's text or its path."""
    processes = []

    def start(script, *arguments, options=(), **env):
        if isinstance(script, str):
            (tmp_path / "job.py").write_text(textwrap.dedent(script))
            script = "job.py"
        env = {**os.environ, "PYSPARK_DRIVER_PYTHON": sys.executable, **env}
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        command = [binary, "run", *options, script, *arguments]
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=env, text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()


def finish(process, code=0, stdin=""):
    """The server shares the script's stderr, so this returns only once both have ended."""
    out, err = process.communicate(stdin, timeout=150)
    assert process.returncode == code, err
    return out, err


def test_nightly_job(start, tmp_path):
    out, err = finish(start(HERE / "nightly_job.py", tmp_path / "out"))
    assert out.endswith("nightly job ok\n")
    assert "STATIC" not in err


def test_quickstart_can_be_repeated(start):
    outputs = [finish(start(HERE.parents[1] / "examples/quickstart.py"))[0] for _ in range(2)]
    assert all("|  4|   Tide Tables|    0|" in out and "MERGE" in out for out in outputs)


def test_the_script_runs_as_under_python(start, tmp_path):
    (tmp_path / "beside.py").write_text("WORD = 'imported'")
    script = """
        import sys, beside
        print(__name__, __file__, sys.argv, beside.WORD, input())
        sys.exit(7)
    """
    out, _ = finish(start(script, "--conf", "a b", "--", "--help"), code=7, stdin="typed\n")
    arguments = ["job.py", "--conf", "a b", "--", "--help"]
    assert out == f"__main__ {tmp_path / 'job.py'} {arguments} imported typed\n"


def test_a_traceback_starts_in_the_script(start):
    _, err = finish(start("1 / 0"), code=1)
    assert (
        'job.py", line 1' in err.partition("Traceback (most recent call last):\n")[2].split("\n")[0]
    )
    assert err.endswith("ZeroDivisionError: division by zero\n")


def test_options_reach_the_server_and_the_environment_does_not_redirect_it(start, tmp_path):
    script = START + "spark.sql('CREATE TABLE t USING delta AS SELECT 1 AS n')\n"
    options = ["--warehouse", "here", "--conf", "a.b=c=d", "--memory-limit", "1GB"]
    process = start(
        script + "print(spark.conf.get('a.b'))", options=options, SPARK_REMOTE="nonsense"
    )
    assert finish(process)[0] == "c=d\n"
    assert (tmp_path / "here/t/_delta_log").is_dir()


def test_a_bad_setting_stops_the_script_from_running(start):
    out, err = finish(start("print('ran')", options=["--conf", "spark.sql.caseSensitive=true"]), 1)
    assert out == ""
    assert "[UNSUPPORTED_FEATURE.SETTING]" in err
    assert "Traceback" not in err


def test_the_first_live_session_chooses_the_warehouse(start, tmp_path):
    script = """
        from pyspark.sql import SparkSession
        for folder in ["one", "two"]:
            spark = SparkSession.builder.config("spark.sql.warehouse.dir", folder).getOrCreate()
            SparkSession.builder.config("spark.sql.warehouse.dir", "late").getOrCreate()
            spark.newSession().sql("CREATE TABLE t USING delta AS SELECT 1 AS n")
            spark.stop()
    """
    _, err = finish(start(script))
    assert {log.parts[-3] for log in tmp_path.glob("*/t/_delta_log")} == {"one", "two"}
    assert "CANNOT_MODIFY_STATIC_CONFIG" in err


def test_classic_ways_to_start(start):
    script = """
        from pyspark import SparkConf, SparkContext
        from pyspark.sql import DataFrame, SparkSession
        from delta.tables import DeltaTable

        context = SparkContext(conf=SparkConf().setMaster("local[2]").setAppName("old"))
        spark = SparkSession(context)
        spark.sparkContext.setLogLevel("warn")
        assert spark is SparkSession.builder.getOrCreate() is SparkSession.getActiveSession()
        assert isinstance(spark, SparkSession) and isinstance(spark.range(1), DataFrame)
        assert isinstance(spark.sparkContext, SparkContext)
        assert spark.sparkContext.appName == context.getConf().get("spark.app.name") == "old"
        spark.sql("CREATE TABLE t USING delta AS SELECT 1 AS n")
        assert isinstance(DeltaTable.forName(spark, "t"), DeltaTable)
        context.stop()
    """
    finish(start(script))


def test_classic_scripts(start):
    tests = ["-p", "no:cacheprovider", "-q", HERE.with_name("classic")]
    out, _ = finish(start(Path("pytest"), *tests, options=["-m"]))
    assert "skipped" not in out


def test_what_needs_a_jvm_gets_one_message(start):
    _, err = finish(start(START + "spark.range(1).rdd.pipe('cat')"), code=1)
    assert "[RDD_NOT_SUPPORTED] RDD.pipe" in err.splitlines()[-1]
    assert err.count("Traceback") == 1


def test_the_flags_of_spark_submit(start, tmp_path):
    with zipfile.ZipFile(tmp_path / "lib.zip", "w") as library:
        library.writestr("helpers.py", "def twice(n): return 2 * n")
    (tmp_path / "rate.txt").write_text("3")
    (tmp_path / "job.conf").write_text("# notes\njob.\\\n  a : 1\njob.b  2\n")
    script = f"""import helpers, pyspark\n{START}
rate = spark.sparkContext.parallelize([0]).map(lambda _: open(pyspark.SparkFiles.get("r")).read())
print(*rate.map(int).map(helpers.twice).collect(), spark.sparkContext.appName)
print(*spark.sql("SELECT ${{job.a}}, ${{job.b}}, '${{hivevar:day}}'").first())
"""
    options = """--master yarn --deploy-mode cluster --executor-memory 4g --name nightly --py-files
        lib.zip --files rate.txt#r --packages io.delta:delta-spark_2.13:4.0.0 --hivevar day=monday
        --properties-file job.conf -c job.b=5"""
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    out, _ = finish(start(script, options=options.split(), TMPDIR=str(scratch)))
    assert (out, list(scratch.iterdir())) == ("6 nightly\n1 5 monday\n", [])
    _, err = finish(start(script, options=["--packages", "org.apache.iceberg:runtime:1"]), code=1)
    assert "iceberg:runtime:1 needs a JVM" in err


def test_the_server_starts_where_the_first_session_is_made(start, tmp_path):
    (tmp_path / "inner").mkdir()
    script = f"""import os\nos.chdir("inner")\nos.environ["SHOP"] = "north"\n{START}
spark.sql("SELECT '${{env:SHOP}}' AS shop").write.text("out")
spark.sql("CREATE TABLE t USING delta AS SELECT 1 AS n")
"""
    finish(start(script, options=["--warehouse", "named"]))
    assert [file.read_text() for file in tmp_path.glob("inner/out/part-*")] == ["north\n"]
    assert (tmp_path / "named/t").is_dir()


def test_a_listener_does_not_keep_the_script_alive(start):
    script = f"""{START}
from pyspark.sql.streaming import StreamingQueryListener
class Deaf(StreamingQueryListener):
    onQueryStarted = onQueryProgress = onQueryTerminated = lambda *_: None
spark.streams.addListener(Deaf())
spark.readStream.format("rate").load().writeStream.foreachBatch(lambda *_: None).start()
"""
    assert "Traceback" not in finish(start(script))[1]


@pytest.mark.parametrize(
    ("package", "advice"),
    [
        ("raise ModuleNotFoundError('pyspark')", "pip install pyspark-client==4.3.0"),
        ("__version__ = '3.5.1'", "pip uninstall -y pyspark && "),
        ("__version__ = '4.4.0'", "adapt PySpark 4.0 to 4.3, and this is 4.4.0"),
        ("__version__ = '4.0.1'", "pip install 'pyspark[connect]==4.0.1'"),
    ],
)
def test_a_missing_or_old_client_gets_the_command_that_installs_it(
    start, tmp_path, package, advice
):
    (tmp_path / "pyspark.py").write_text(package)
    out, err = finish(start("print('ran')"), code=1)
    assert (out, len(err.splitlines())) == ("", 2)
    assert advice in err


def test_a_missing_script_or_python_is_named(start, tmp_path):
    assert "absent.py" in finish(start(tmp_path / "absent.py"), code=1)[1]
    missing = str(tmp_path / "no-python")
    assert missing in finish(start("", PYSPARK_DRIVER_PYTHON=missing), code=1)[1]


def test_the_script_can_catch_ctrl_c_and_go_on(start):
    script = f"""{START}
import os, signal, threading
os.setpgid(0, 0)
try:
    threading.Timer(0.5, os.killpg, [os.getpid(), signal.SIGINT]).start()
    {ENDLESS}
except KeyboardInterrupt:
    print(spark.sql("SELECT 'alive'").collect()[0][0])
"""
    assert finish(start(script))[0] == "alive\n"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_the_script_and_its_server(start, number):
    process = start(f"{START}print(spark.version, flush=True)\n{ENDLESS}")
    assert process.stdout.readline().startswith("4.")
    process.send_signal(number)
    finish(process, code=-number)


def test_two_thousand_chained_calls(start):
    script = f"""{START}
from pyspark.sql import functions as F
df = spark.range(2).withColumn("c0", F.col("id"))
for n in range(1, 2000):
    df = df.withColumn(f"c{{n}}", F.col(f"c{{n - 1}}") + 1)
print(sorted((len(row), row.c1999) for row in df.collect()))
"""
    assert finish(start(script))[0] == "[(2001, 1999), (2001, 2000)]\n"


def test_an_expression_of_many_operators(start):
    script = f"""{START}
from pyspark.sql import functions as F
print(spark.range(1).select(sum(F.col("id") + n for n in range(300))).first()[0])
"""
    assert finish(start(script))[0] == f"{sum(range(300))}\n"
