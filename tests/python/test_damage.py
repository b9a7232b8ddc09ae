"""Damage is reported, and never read as rows."""

import random
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from frames import load, save
from pyspark.errors import AnalysisException, PySparkException

ROWS = """SELECT id, id % 7 few, 'v' || id text, array(id, 1) list FROM range(3000)"""


def commit(path, version, extension="json"):
    return Path(path, "_delta_log", f"{version:020}.{extension}")


def flip(file, column, seed):
    """Flips a bit near the end of a column's last page."""
    chunk = pq.read_metadata(file).row_group(0).column(column)
    end = (chunk.dictionary_page_offset or chunk.data_page_offset) + chunk.total_compressed_size
    content, choose = bytearray(file.read_bytes()), random.Random(seed).randrange
    content[end - 1 - choose(8)] ^= 1 << choose(8)
    file.write_bytes(content)


@pytest.mark.parametrize("column", range(4))
def test_a_flipped_bit_stops_every_reader(sql, binary, path, column):
    table = f"delta.`{path}`"
    sql(f"CREATE TABLE {table} USING delta AS {ROWS} ORDER BY id")
    [file] = Path(path).glob("*.parquet")
    assert len(pq.read_table(file, page_checksum_verification=True)) == 3000
    flip(file, column, seed=column)

    with pytest.raises(OSError, match="CRC"):
        pq.read_table(file, page_checksum_verification=True)
    for statement in (
        f"SELECT * FROM {table}",
        f"SELECT * FROM {table} WHERE id = 2999",
        f"DELETE FROM {table} WHERE id = 5",
    ):
        assert "checksum" in sql(statement, error="FAILED_READ_FILE")
    done = subprocess.run([binary, "inspect", "--verify", path], capture_output=True, check=False)
    assert done.returncode == 1
    assert b"checksum" in done.stdout + done.stderr


def test_the_checksums_of_another_writer_are_verified(sql, tmp_path):
    file = tmp_path / "a.parquet"
    pq.write_table(pa.table({"n": range(99)}), file, compression="none", write_page_checksum=True)
    assert sql(f"SELECT sum(n) n FROM parquet.`{file}`") == [{"n": 4851}]
    flip(file, 0, seed=0)
    sql(f"SELECT sum(n) FROM parquet.`{file}`", error="FAILED_READ_FILE")


def test_a_checkpoint_has_checksums(sql, path):
    sql(f"""CREATE TABLE delta.`{path}` (id INT) USING delta
              TBLPROPERTIES (delta.checkpointInterval = 1);
            INSERT INTO delta.`{path}` VALUES (1)""")
    file = commit(path, 1, "checkpoint.parquet")
    flip(file, 0, seed=0)
    with pytest.raises(OSError, match="CRC"):
        pq.read_table(file, page_checksum_verification=True)


@pytest.mark.parametrize("damage", ["lost", "overwritten", "garbled"])
def test_a_damaged_newest_commit_is_no_analysis_error(spark, tmp_path, path, damage):
    for table, count in (path, 2), (f"{path}2", 500):
        for _ in range(2):
            save(spark.range(count), table)
    # The server has yet to see the table under this name.
    moved = Path(path).rename(tmp_path / "moved")
    if damage == "lost":
        commit(moved, 1).unlink()
    else:
        other = commit(f"{path}2", 1).read_text()
        commit(moved, 1).write_text(other if damage == "overwritten" else other[:-20])
    with pytest.raises(PySparkException) as caught:
        load(spark, str(moved)).count()
    assert not isinstance(caught.value, AnalysisException)


def test_a_rewrite_that_does_not_balance_is_not_committed(sql, path):
    table = f"delta.`{path}`"
    sql(f"CREATE TABLE {table} USING delta AS SELECT 1 id; INSERT INTO {table} VALUES (2)")
    text = commit(path, 1).read_text()
    commit(path, 1).write_text(text.replace(r"numRecords\":1", r"numRecords\":2"))
    sql(f"OPTIMIZE {table}", error="DELTA_NUM_RECORDS_MISMATCH")
    assert not commit(path, 2).exists()
