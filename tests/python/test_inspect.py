"""`bayou inspect`, held to the files on disk and to what other statements then do."""

import json
import os
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import deltalake
import pyarrow as pa
import pytest

VECTORS = "TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')"


@pytest.fixture
def inspect(binary, warehouse, tmp_path):
    def run(table, *options, form="json", code=0):
        command = [binary, "inspect", table, "--warehouse", warehouse, "--format", form, *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == code, done.stderr
        if not done.stdout:
            return done.stderr
        return json.loads(done.stdout) if form == "json" else done.stdout

    return run


def stored(folder):
    return sorted(
        file for file in Path(folder).rglob("*.parquet") if "_delta_log" not in file.parts
    )


def statements(report):
    return [advice["statement"] for advice in report["advice"]]


def test_sizes_rows_and_skew(inspect, sql, warehouse):
    sql(f"""CREATE TABLE t USING delta PARTITIONED BY (p) {VECTORS} AS
        SELECT id, md5(string(id)) AS pad, CASE WHEN id < 5 THEN 'a' WHEN id > 9 THEN 'b' END AS p
        FROM range(5000); DELETE FROM t WHERE id >= 4000""")
    report, sizes = inspect("t"), sorted(file.stat().st_size for file in stored(warehouse))
    assert (report["files"], report["size_bytes"]) == (3, sum(sizes))
    assert (report["version"], report["rows"], report["deleted_rows"]) == (1, 4000, 1000)
    assert [size["files"] for size in report["file_sizes"]][:3] == [2, 1, 0]
    partitions = report["partitioning"]
    assert partitions["skew"] == pytest.approx(sizes[2] / sizes[1])
    rows = {partition["values"][0]: partition["rows"] for partition in partitions["largest"]}
    assert rows == {"b": 3990, "a": 5, None: 5}
    assert report["operations"][0]["operation"] == "DELETE"
    assert all(past["duration_ms"] >= 0 for past in report["operations"])
    text = inspect("t", form="text")
    assert "1,000 behind deletion vectors" in text
    assert text.endswith("REORG TABLE spark_catalog.default.t APPLY (PURGE);\n")
    sql(";".join(statements(report)))
    assert [inspect("t")[key] for key in ("rows", "deleted_rows", "advice")] == [4000, 0, []]


def test_the_advice_runs_as_given_and_frees_what_it_said(inspect, sql, tmp_path):
    folder = tmp_path / "o'dd `name`; 100%"
    table = "delta.`{}`".format(str(folder).replace("`", "``"))
    sql(f"""CREATE TABLE {table} (id INT) USING delta
        TBLPROPERTIES ('delta.deletedFileRetentionDuration' = 'interval 0 seconds');
        {f"INSERT INTO {table} VALUES (1);" * 4}""")
    (optimize,) = statements(inspect(folder.name))
    sql(optimize)
    before, report = sum(file.stat().st_size for file in stored(folder)), inspect(folder)
    reach = report["time_travel"]
    assert (reach["oldest_version"], reach["oldest_version_after_vacuum"]) == (0, 5)
    (vacuum,) = statements(report)
    sql(vacuum)
    assert report["vacuum"]["bytes"] == before - sum(file.stat().st_size for file in stored(folder))
    report = inspect(f"file://{folder}")
    reach = report["time_travel"]
    assert (reach["oldest_version"], reach["oldest_version_in_log"], report["advice"]) == (5, 0, [])
    assert len(sql(f"SELECT * FROM {table} VERSION AS OF 5")) == 4
    sql(f"SELECT * FROM {table} VERSION AS OF 4", error="FAILED_READ_FILE")


def test_removed_files_within_the_retention_are_not_waste_yet(inspect, sql, warehouse):
    sql("CREATE TABLE t USING delta AS SELECT 1 AS id; DELETE FROM t")
    (file,) = stored(warehouse)
    waste = inspect("t")["vacuum"]
    assert (waste["bytes"], waste["retained_bytes"]) == (0, file.stat().st_size)


def test_another_writers_table_without_statistics(inspect, path):
    deltalake.write_deltalake(path, pa.table({"id": [1, 2, 3]}))
    commit = Path(path, "_delta_log", f"{0:020}.json")
    actions = [json.loads(line) for line in commit.read_text().splitlines()]
    for action in actions:
        action.get("add", {}).pop("stats", None)
    commit.write_text("\n".join(map(json.dumps, actions)))
    assert inspect(path)["rows"] == inspect(path, "--verify")["rows"] == 3


def test_what_is_no_delta_table_is_named(inspect, sql):
    sql("CREATE TABLE p USING parquet AS SELECT 1 AS id")
    assert "needs a Delta table" in inspect("p", code=1)
    assert inspect("absent", code=1).startswith("[TABLE_OR_VIEW_NOT_FOUND]")
    assert inspect("./absent", "--verify", code=1).startswith("[PATH_NOT_FOUND]")


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags += [tag, *(name for name, _ in attributes)]

    def handle_data(self, data):
        self.text += data


def test_table_contents_stay_text(inspect, sql, tmp_path):
    markup = '<img src=x onerror="alert(1)">&amp;'
    folder = tmp_path / f"name{markup}"
    sql(f"""SET spark.databricks.delta.commitInfo.userMetadata=`note<script>\x1b[2J`;
        CREATE TABLE delta.`{folder}` USING delta PARTITIONED BY (p)
        AS SELECT 1 AS id, 'value{markup}' AS p""")
    assert "\x1b" not in inspect(folder, "--html", "page.html", form="text")
    page = Page((tmp_path / "page.html").read_text())
    assert "rect" in page.tags
    assert not {"img", "script", "link", "src", "href", "onerror"} & set(page.tags)
    assert all(text in page.text for text in (f"name{markup}", f"value{markup}", "note<script>"))


def overwrite(file):
    with open(file, "r+b") as opened:
        opened.seek(4)
        opened.write(b"\xff" * 40)


def log(version, kind="json"):
    return f"_delta_log/{version:020}.{kind}"


@pytest.mark.parametrize(
    ("pattern", "damage", "said"),
    [
        ("*.parquet", os.remove, "is gone"),
        ("*.parquet", lambda file: os.truncate(file, 10), "has 10 bytes"),
        ("*.parquet", overwrite, ".parquet"),
        ("deletion_vector*", os.remove, "deletion_vector"),
        (log(1), os.remove, "lacks version 1"),
        (log(1), overwrite, f"{1:020}.json"),
        (log(3), overwrite, f"{3:020}.json"),
        (log(2, "checkpoint.parquet"), lambda file: os.truncate(file, 10), "checkpoint"),
    ],
)
def test_verify_finds_damage(inspect, sql, warehouse, pattern, damage, said):
    sql(f"""CREATE TABLE t USING delta {VECTORS[:-1]}, 'delta.checkpointInterval' = '2')
        AS SELECT * FROM range(9); DELETE FROM t WHERE id = 1;
        INSERT INTO t VALUES (10); INSERT INTO t VALUES (11)""")
    assert inspect("t", "--verify")["rows"] == 10
    damage(next((warehouse / "t").glob(pattern)))
    assert said in inspect("t", "--verify", form="text", code=1)


def test_a_cleaned_up_log_is_whole_and_limits_time_travel(inspect, sql, warehouse):
    sql(f"""CREATE TABLE t (id INT) USING delta TBLPROPERTIES ('delta.checkpointInterval' = '2');
        {"INSERT INTO t VALUES (1);" * 3}""")
    os.remove(warehouse / "t" / log(0))
    assert inspect("t", "--verify")["sound"]
    assert inspect("t")["time_travel"]["oldest_version"] == 2
    stored(warehouse)[0].unlink()
    report = inspect("t")
    assert (report["missing_files"], report["time_travel"]["oldest_version"]) == (1, None)
    assert report["advice"] == []
