"""Where statements come from, how results are printed, and what the exit code says."""

import json
import os
import pty
import subprocess
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

ROOT = Path(__file__).parents[2]


def test_statements_come_from_an_argument_a_file_or_stdin(bayou, tmp_path):
    script = "-- a comment; with a semicolon\nSELECT ';' AS a;\n"
    (tmp_path / "s.sql").write_bytes(b"\xef\xbb\xbf" + script.replace("\n", "\r\n").encode())
    for arguments, stdin in [(["-e", script], ""), (["-f", "s.sql"], ""), ([], script)]:
        assert bayou("--format", "csv", *arguments, stdin=stdin).stdout == "a\n;\n"


def test_a_missing_script_is_named(bayou):
    assert "absent.sql" in bayou("-f", "absent.sql", code=1).stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ["--format", "xml"],
        ["--conf", "no-value"],
        ["--memory-limit", "lots"],
        ["--memory-limit", "0"],
        ["-e", "SELECT 1", "-f", "s.sql"],
    ],
)
def test_bad_usage_exits_with_2(bayou, arguments):
    assert bayou(*arguments, code=2).stdout == ""


def test_table_prints_every_result_as_show_does(bayou):
    script = """
        SELECT 1 AS a, 'x\\ny' AS text, array(1, NULL) AS list, X'4F4B' AS bytes, '日本' AS w;
        CREATE DATABASE d;
        SELECT map('k', named_struct('a', NULL)) AS m WHERE true; SELECT 1 AS none WHERE false"""
    assert bayou("-e", script).stdout.split("\n") == [
        "+---+----+---------+-------+----+",
        "|a  |text|list     |bytes  |w   |",
        "+---+----+---------+-------+----+",
        "|1  |x\\ny|[1, NULL]|[4F 4B]|日本|",
        "+---+----+---------+-------+----+",
        "",
        "+-------------+",
        "|m            |",
        "+-------------+",
        "|{k -> {NULL}}|",
        "+-------------+",
        "",
        "+----+",
        "|none|",
        "+----+",
        "+----+",
        "",
        "",
    ]


def test_a_long_table_loses_no_row(bayou):
    lines = bayou("-e", "SELECT id FROM range(40000)").stdout.split("\n")
    cells = [line.strip("| ") for line in lines]
    assert sorted(int(cell) for cell in cells if cell.isdigit()) == list(range(40000))


def test_json_keeps_every_value_exact(bayou):
    query = """SELECT 12345678901234567890.120BD AS d, double('NaN') AS nan, float('-inf') AS inf,
        1e300 AS big, DATE '2024-02-29' AS day, TIMESTAMP '2024-01-01 00:00:00.000001Z' AS at,
        X'4F4B' AS bytes, NULL AS none, map(1, array(NULL, 'a"')) AS m, struct(NULL AS f) AS s"""
    done = bayou("--format", "json", "-e", query, zone="Asia/Tokyo")
    assert json.loads(done.stdout, parse_float=Decimal) == {
        "d": Decimal("12345678901234567890.120"),
        "nan": "NaN",
        "inf": "-Infinity",
        "big": Decimal("1e300"),
        "day": "2024-02-29",
        "at": "2024-01-01 09:00:00.000001",
        "bytes": "T0s=",
        "none": None,
        "m": {"1": [None, 'a"']},
        "s": {"f": None},
    }


def test_json_numbers_repeated_names(sql):
    assert sql("SELECT 1 AS a, 2 AS a, 3 AS a_1") == [{"a": 1, "a_2": 2, "a_1": 3}]


def test_csv_tells_null_from_empty_and_quotes_what_it_must(bayou):
    query = """SELECT NULL AS `a,b`, '' AS c, 'say "x"' AS d, ' e\\\\' AS e, 'l\\nm' AS f"""
    expected = '"a,b",c,d,e,f\n,"","say ""x""", e\\,"l\nm"\n'
    assert bayou("--format", "csv", "-e", query).stdout == expected


@pytest.mark.parametrize(
    ("script", "names", "rows"),
    [
        ("SELECT 0; SELECT id AS a, id AS a FROM range(20000)", ["a", "a"], 20000),
        ("SELECT 1 AS a WHERE false", ["a"], 0),
        ("CREATE DATABASE d", [], 0),
    ],
)
def test_arrow_is_one_stream_even_without_rows(bayou, script, names, rows):
    table = pa.ipc.open_stream(bayou("--format", "arrow", "-e", script, text=False).stdout)
    assert (table.schema.names, table.read_all().num_rows) == (names, rows)


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_a_statement_without_a_result_prints_nothing(bayou, form):
    assert bayou("--format", form, "-e", "CREATE DATABASE d;;").stdout == ""


def test_a_query_that_is_not_printed_still_stops_the_script(sql):
    sql("SELECT 1 DIV id FROM range(1); CREATE DATABASE d", error="DIVIDE_BY_ZERO")
    assert sql("SHOW DATABASES") == [{"namespace": "default"}]


def test_statements_before_a_syntax_error_have_run(sql):
    sql("CREATE DATABASE d; SELEC 1", error="PARSE_SYNTAX_ERROR")
    assert sql("SHOW DATABASES LIKE 'd'") == [{"namespace": "d"}]


def test_a_closed_pipe_ends_the_result_but_not_the_script(binary, warehouse, sql):
    script = "SELECT * FROM range(1000000000000); CREATE DATABASE d"
    command = [binary, "sql", "--warehouse", warehouse, "-e", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert sql("SHOW DATABASES LIKE 'd'") == [{"namespace": "d"}]


def test_the_prompt_carries_on_after_an_error(binary, warehouse):
    ours, theirs = pty.openpty()
    os.write(ours, b"SELEC 1;\nSELECT 6 *\n7 AS a;\nexit\n")
    command = [binary, "sql", "--warehouse", warehouse, "--format", "json"]
    done = subprocess.run(
        command, stdin=theirs, capture_output=True, env={"TERM": "dumb"}, timeout=300, check=True
    )
    os.close(ours)
    os.close(theirs)
    assert b'{"a":42}' in done.stdout
    assert done.stderr.startswith(b"[PARSE_SYNTAX_ERROR]")


def test_reset_returns_to_what_conf_gave(sql):
    script = "SET k=2; SET other=3; RESET; SET"
    settings = {row["key"]: row["value"] for row in sql(script, conf="k=a=b")}
    assert (settings["k"], "other" in settings) == ("a=b", False)


def test_a_refused_conf_stops_before_any_statement(sql, warehouse):
    conf = "spark.sql.caseSensitive=true"
    assert "spark.sql.caseSensitive" in sql("CREATE DATABASE d", conf, "UNSUPPORTED_FEATURE")
    assert not warehouse.exists()


def test_the_session_zone_is_the_machines(bayou):
    done = bayou("--format", "csv", "-e", "SET spark.sql.session.timeZone", zone="Asia/Kolkata")
    assert done.stdout.endswith(",Asia/Kolkata\n")


def test_deep_queries_fit_the_stack(sql):
    assert sql("SELECT * FROM (" * 100 + "SELECT 1 AS a" + ")" * 100) == [{"a": 1}]
    assert sql("SELECT 0" + " + 1" * 400 + " AS a") == [{"a": 400}]


def test_the_quickstart_can_be_run_twice(bayou):
    for _ in range(2):
        done = bayou("-f", "examples/quickstart.sql", cwd=ROOT)
        after_merge, history, original = done.stdout.split("\n\n")[-4:-1]
        assert "Tide Tables" in after_merge
        assert "MERGE" in history
        assert "Tide Tables" not in original
        assert "Maps, Old and Rare" in original
