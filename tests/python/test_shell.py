"""`bayou sql` on a terminal, parameters, and the help."""

import re
import shlex
import signal
import subprocess

import pytest
from tables import commits, data_files
from terminal import Terminal

UP, BACKSPACE, CTRL_C, CTRL_D = "\x1b[A", "\x7f", "\x03", "\x04"
ENDLESS = "INSERT INTO t SELECT id FROM range(1000000000000)"


@pytest.fixture
def start(binary, warehouse, tmp_path):
    terminals = []

    def start(*arguments, columns=80):
        command = [binary, "sql", "--warehouse", warehouse, *arguments]
        terminals.append(Terminal(command, tmp_path, columns))
        if "-e" not in arguments:
            terminals[-1].prompt()
        return terminals[-1]

    yield start
    for terminal in terminals:
        terminal.close()


def test_an_earlier_line_can_be_edited_and_the_time_is_shown(start):
    shell = start()
    # Up goes to the first line, Ctrl-E to its end.
    shown = shell.run(f"SELECT 6 * 8\rAS a{UP}\x05{BACKSPACE}7\x1b[B\x05;")
    assert "|42 |" in shown
    assert re.search(r"1 row in \d+\.\d{3} s", shown)
    shell.type(CTRL_D)
    assert shell.process.wait() == 0


def test_the_history_outlasts_the_shell_and_keeps_no_secret(start, tmp_path):
    first = start()
    first.run("SELECT 6 *\r7 AS a;")
    first.run("SET fs.s3a.secret.key=hunter2;")
    assert "|42 |" in start().run(UP)
    history = tmp_path / ".local/state/bayou/history"
    assert "hunter2" not in history.read_text()
    assert history.stat().st_mode & 0o077 == 0


def test_tab_completes_keywords_functions_tables_and_columns(start, sql):
    sql("""CREATE TABLE shipments USING delta AS SELECT 'ab' AS carrier;
        CREATE DATABASE depot; CREATE TABLE depot.pallets USING delta AS SELECT 7 AS `weight-kg`""")
    shell = start()
    assert "|ba" in shell.run("sele\t revers\t(carr\t) FROM ship\t;")
    assert "|7" in shell.run("SELECT * FROM dep\t.pal\t p WHERE p.wei\t = 7;")


def test_tables_fit_the_window_and_values_cannot_steer_it(start):
    shell = start(columns=40)

    def drawn(query):
        lines = shell.run(query).split("\n")
        lines = lines[next(n for n, line in enumerate(lines) if line.startswith(("+", "-REC"))) :]
        assert max(map(len, lines)) <= 40
        return "\n".join(lines)

    assert "|1  |xxxxx" in drawn("SELECT id, repeat('x', 200) AS a FROM range(2);")
    assert drawn("SELECT repeat('x', 200) AS a;").count("x") == 200
    columns = ", ".join(f"{n} AS c{n}" for n in range(30))
    assert drawn(f"SELECT {columns} FROM range(2);").count(" c29 | 29") == 2
    assert "\\u{1b}[2J" in drawn("SELECT chr(27) || '[2J' AS a;")
    assert b"\x1b[2J" not in shell.raw


def test_ctrl_c_cancels_a_write_and_the_shell_goes_on(start, warehouse):
    shell = start()
    shell.run("CREATE TABLE t (id BIGINT) USING delta;")
    shell.type(f"{ENDLESS}; DROP TABLE t;\r")
    shell.until(rb"\] [\d,]+ rows written")
    shell.type(CTRL_C)
    assert (
        "[OPERATION_CANCELED] The statement was cancelled, and committed nothing" in shell.prompt()
    )
    assert (commits(warehouse / "t"), data_files(warehouse / "t")) == (1, set())
    assert "|0  |" in shell.run("SELECT count(*) AS n FROM t;")


def test_ctrl_c_stops_a_query_that_is_printing(start):
    shell = start("--format", "csv")
    shell.type("SELECT * FROM range(1000000000000);\r")
    shell.until(rb"\n\d+\r\n")
    shell.type(CTRL_C)
    assert "OPERATION_CANCELED" in shell.prompt()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cancels_a_script_and_ends_the_process(start, warehouse, number):
    script = start("-e", f"CREATE TABLE t (id BIGINT) USING delta; {ENDLESS}; DROP TABLE t")
    script.until(rb"rows written")
    script.process.send_signal(number)
    script.until(rb"committed nothing")
    assert script.process.wait() == -number
    assert (commits(warehouse / "t"), data_files(warehouse / "t")) == (1, set())


SLOW = "SELECT sum(levenshtein(repeat('a', 3000) || id, repeat('b', 3000))) FROM range(9000000)"


@pytest.mark.parametrize("endless", [ENDLESS, SLOW], ids=["write", "slow function"])
def test_a_pipe_gets_no_progress(binary, warehouse, endless):
    script = "CREATE TABLE t (id BIGINT) USING delta; SELECT 1; " + endless
    command = [binary, "sql", "--warehouse", warehouse, "-e", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1)
        process.terminate()
        assert re.fullmatch(rb"\[OPERATION_CANCELED\] [ -~]*\n", process.stderr.read())


def test_parameters_are_values(bayou):
    text = "x'); DROP TABLE t; -- \\n=:day"
    script = """CREATE TABLE t (s STRING, day DATE) USING delta; INSERT INTO t VALUES (:s, :day);
        SELECT s, day, ':s' AS plain FROM t WHERE s = :s LIMIT :n"""
    given = ["s=first", f"s={text}", "day:date=2024-03-01", "n:int=1"]
    done = bayou("--format", "csv", "-e", script, *(f"--param={it}" for it in given))
    assert done.stdout == f"s,day,plain\n{text},2024-03-01,:s\n"


@pytest.mark.parametrize(
    ("script", "given", "code", "message"),
    [
        ("SELECT :b", "a=1", 1, "--param NAME=VALUE"),
        ("SELECT :a", "a:int=one", 1, "[CAST_INVALID_INPUT]"),
        ("CREATE VIEW v AS SELECT :a AS a", "a=1", 1, "permanent view"),
        ("SELECT :a", "a:nonsense=1", 2, "NAME:TYPE=VALUE"),
        ("SELECT :a", "a", 2, "NAME=VALUE"),
    ],
)
def test_a_bad_parameter_is_named(bayou, script, given, code, message):
    assert message in bayou("-e", script, "--param", given, code=code).stderr


def test_the_examples_of_sql_run(binary, tmp_path):
    (tmp_path / "books.csv").write_text("title\nIt's a Wrap\nOther\n")
    (tmp_path / "nightly.sql").write_text("SELECT count(*) AS n, year(:day) AS y FROM books")
    text = subprocess.check_output([binary, "sql", "--help"], text=True).partition("Examples:")[2]
    script = f'bayou() {{ {shlex.quote(binary)} "$@"; }}\n{text}'
    shown = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, text=True)
    assert "|1  |2024|" in shown


def test_bash_completes_commands_and_options(binary):
    script = """source <("$0" completions bash); COMP_WORDS=(bayou inspect --ver) COMP_CWORD=2
        _bayou bayou --ver inspect; echo $COMPREPLY"""
    assert subprocess.check_output(["bash", "-c", script, binary], text=True) == "--verify\n"
