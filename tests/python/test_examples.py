"""Every example, run as its docstring says, with its table read back by deltalake."""

import os
import subprocess
import sys
from pathlib import Path

import deltalake
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
TABLES = {
    "nightly_upsert": [
        "00417|Fern, hanging|9|14.50|2026-03-03|True",
        "00958|Ivy|40|6.25|2026-03-02|True",
        '01203|Moss 6" tray|7|3.75|2026-03-01|True',
        "02210|Café lime tree|2|1099.00|2026-03-03|True",
        "03340|Reed|1500|0.80|2026-03-03|True",
    ],
    "cdc_late_events": [
        "501|shipped|29.00|2026-03-02 15:30:00+00:00|7|False",
        "502|None|None|2026-03-02 16:00:00+00:00|8|True",
        "503|paid|1099.00|2026-03-02 11:45:00+00:00|6|False",
        "504|paid|3.75|2026-03-03 08:12:00+00:00|10|False",
    ],
    "scd_type_2": [
        "1|Reedbed Nursery|Norwich|30|2026-01-01|None",
        "2|Saltmarsh Seeds|Harwich|14|2026-01-01|2026-02-01",
        "2|Saltmarsh Seeds|Ipswich|14|2026-02-01|2026-03-01",
        "2|Saltmarsh Seeds|Ipswich|45|2026-03-01|None",
        "3|Tidewater Pots|Ely|60|2026-02-01|2026-03-01",
        "3|Tidewater Pots|Ely|None|2026-01-01|2026-02-01",
        "4|Fenland Compost|March|30|2026-02-01|None",
    ],
    "recover_bad_load": [
        "00417|Fern, hanging|12|15.00|2026-03-02|True",
        "00958|Ivy|40|6.50|2026-03-02|True",
        '01203|Moss 6" tray|7|3.99|2026-03-01|True',
        "02210|Café lime tree|2|1249.00|2026-02-27|False",
    ],
}


@pytest.mark.parametrize("name", TABLES)
def test_an_example_gives_its_table_and_can_be_repeated(binary, tmp_path, name):
    environment = {**os.environ, "PYSPARK_DRIVER_PYTHON": sys.executable}
    command = [binary, "run", EXAMPLES / f"{name}.py"]
    for _ in range(2):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        assert b"WARN" not in done.stderr
        rows = deltalake.DeltaTable(tmp_path / "spark-warehouse" / name).to_pyarrow_table(
            engine="datafusion"
        )
        assert sorted("|".join(map(str, row.values())) for row in rows.to_pylist()) == TABLES[name]


def test_no_example_is_left_out():
    """The tests of the launcher and the command line run the two quickstarts."""
    scripts = {file.stem for file in EXAMPLES.iterdir() if file.suffix in (".py", ".sql")}
    assert scripts == {*TABLES, "quickstart"}
