"""Looks at tables and results from outside bayou."""

from pathlib import Path

import deltalake


def values(records):
    return sorted(tuple(record.values()) for record in records)


def cross_read(path):
    """A Delta table's rows, as delta-rs reads them."""
    return values(deltalake.DeltaTable(path).to_pyarrow_table(engine="datafusion").to_pylist())


def commits(path):
    return len(list(Path(path, "_delta_log").glob("?" * 20 + ".json")))


def data_files(path):
    """The names of the Parquet data files on disk, whether or not the table still uses them."""
    return {f.name for f in Path(path).rglob("*.parquet") if "_delta_log" not in f.parts}
