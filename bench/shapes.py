"""Times jobs on data of unusual shapes: `shapes.py DIR --bayou BINARY [--only PATTERN]`.

Bayou and Sail run the same Spark SQL on servers that are already running. DuckDB makes the data,
and runs each query in its own SQL. deltalake runs the writes. All answers must agree.
"""

import argparse
import math
import re
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow.dataset as ds
from deltalake import DeltaTable, write_deltalake
from sessions import bayou_session, duckdb_session, sail_session
from shape_jobs import JOBS, Job

Rows = list[tuple[Any, ...]]
Engine = Callable[[Job, Path, Path], Rows]


def prepare(duckdb: Any, job: Job, folder: Path) -> None:
    folder.mkdir(parents=True)
    duckdb.sql("CREATE OR REPLACE MACRO pick(n, salt, count) AS (hash(n, salt) % count)::BIGINT")
    duckdb.sql(job.data.replace("{dir}", str(folder)))
    if (folder / "base.parquet").exists():
        write_deltalake(folder / "base", ds.dataset(folder / "base.parquet").to_table())


def on_spark(spark: Any, job: Job, folder: Path, table: Path) -> Rows:
    job.read(spark.read, str(folder)).createOrReplaceTempView("s")
    if job.write:
        job.write(spark, str(table))
        return []
    return [tuple(row) for row in spark.sql(job.sql).collect()]


def on_duckdb(duckdb: Any, job: Job, folder: Path, table: Path) -> Rows:
    return list(duckdb.sql(job.duckdb.replace("{dir}", str(folder))).fetchall())


def on_deltalake(job: Job, folder: Path, table: Path) -> Rows:
    assert job.deltalake
    job.deltalake(ds.dataset(folder / "s.parquet").scanner().to_reader(), str(table))
    return []


def timed(engine: Engine, job: Job, folder: Path) -> tuple[float, Rows]:
    """The answer of a write is `job.sql` on the table that it leaves."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        table = Path(scratch, "table")
        if (folder / "base").exists():
            shutil.copytree(folder / "base", table)
        started = time.perf_counter()
        rows = engine(job, folder, table)
        seconds = time.perf_counter() - started
        if job.write:
            checker = duckdb_session().register("t", DeltaTable(table).to_pyarrow_dataset())
            rows = checker.sql(job.sql).fetchall()
        return seconds, rows


def agree(left: Rows, right: Rows) -> bool:
    cells = (pair for rows in zip(left, right, strict=True) for pair in zip(*rows, strict=True))
    return len(left) == len(right) and all(
        math.isclose(a, b, rel_tol=1e-6) if isinstance(a, float) else a == b for a, b in cells
    )


def measure(engines: dict[str, Engine], job: Job, folder: Path, runs: int) -> dict[str, float]:
    """Each engine's median. A peer that fails, or answers otherwise than bayou, has none."""
    medians, wanted = {}, None
    for name, engine in engines.items():
        try:
            results = [timed(engine, job, folder) for _ in range(runs)]
        except Exception as error:
            if name == "bayou":
                raise
            print(f"  {name} fails: {str(error).splitlines()[0][:100]}", file=sys.stderr)
            continue
        wanted = wanted or results[0][1]
        if agree(wanted, results[0][1]):
            medians[name] = statistics.median(seconds for seconds, _ in results)
        else:
            print(f"  {name} answers {results[0][1][:2]}, bayou {wanted[:2]}", file=sys.stderr)
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--bayou", required=True)
    parser.add_argument("--only", default=".*", help="a pattern for whole names")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    duckdb, sail, ratios = duckdb_session(), sail_session(), []
    with bayou_session(args.bayou, args.folder / "warehouse") as bayou:
        for name, job in JOBS.items():
            if not re.fullmatch(args.only, name):
                continue
            folder = args.folder.resolve() / name
            if not folder.exists():
                prepare(duckdb, job, folder)
            engines: dict[str, Engine] = {
                "bayou": partial(on_spark, bayou),
                "sail": partial(on_spark, sail),
            }
            if job.write:
                engines["deltalake"] = on_deltalake
            else:
                engines["duckdb"] = partial(on_duckdb, duckdb)
            times = measure(engines, job, folder, args.runs)
            peers = [seconds for engine, seconds in times.items() if engine != "bayou"]
            if not peers:
                sys.exit(f"{name}: no peer agrees with bayou")
            ratios.append(min(peers) / times["bayou"])
            cells = (f"{engine} {seconds:.3f} s" for engine, seconds in times.items())
            print(f"{name:14} {ratios[-1]:5.2f}x ", *cells, sep="  ", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}x")


if __name__ == "__main__":
    main()
