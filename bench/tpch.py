"""Times the 22 TPC-H queries on Delta tables: `tpch.py DIR --bayou BINARY [--peers sail]`.

deltalake writes the tables, and DuckDB checks every answer. Bayou is timed as a whole process for
each query, and Sail on a server that is already running. The median of the runs counts.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import write_deltalake
from sessions import sail_session

TABLES = ("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier")
Engine = Callable[[str], pa.Table]


def prepare(root: Path) -> None:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([generator, "parquet", "-s1", f"-o{root}"], check=True)
    for name in TABLES:
        rows = pq.read_table(root / f"{name}.parquet")
        write_deltalake(root / name, rows.cast(pa.schema([(f.name, f.type) for f in rows.schema])))


def registrations(root: Path) -> list[str]:
    create = "CREATE TABLE IF NOT EXISTS {0} USING delta LOCATION '{1}/{0}'"
    return [create.format(name, root) for name in TABLES]


def bayou(binary: str, root: Path) -> Engine:
    def run(sql: str) -> pa.Table:
        command = [binary, "sql", "--warehouse", f"{root}/warehouse", "--format", "arrow"]
        done = subprocess.run([*command, "-e", sql], stdout=subprocess.PIPE, check=True)
        return pa.ipc.open_stream(done.stdout).read_all()

    run(";".join([*registrations(root), "SELECT 1"]))
    return run


def sail(root: Path) -> Engine:
    spark = sail_session()
    for statement in registrations(root):
        spark.sql(statement).collect()
    return lambda sql: spark.sql(sql).toArrow()


def agrees(found: pa.Table, expected: list[tuple[object, ...]]) -> bool:
    """Spark rounds quotients of decimals to six places or more, where DuckDB uses doubles."""

    def same(a: object, b: object) -> bool:
        if isinstance(a, Decimal) and isinstance(b, float):
            return math.isclose(a, b, rel_tol=1e-12, abs_tol=1e-6)
        return a == b

    rows = list(zip(*(column.to_pylist() for column in found.columns), strict=True))
    pairs = zip(rows, expected, strict=False)
    return len(rows) == len(expected) and all(all(map(same, a, b)) for a, b in pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--bayou", required=True)
    parser.add_argument("--peers", choices=["sail", "none"], default="sail")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    if not (args.data / TABLES[-1]).exists():
        prepare(args.data)
    reference = duckdb.connect()
    for name in TABLES:
        reference.execute(f"CREATE VIEW {name} AS FROM '{args.data}/{name}.parquet'")
    engines = {"bayou": bayou(args.bayou, args.data)}
    if args.peers == "sail":
        engines["sail"] = sail(args.data)

    totals = dict.fromkeys(engines, 0.0)
    script = Path(__file__).with_name("tpch.sql").read_text().partition("\n\n")[2]
    for number, sql in enumerate(script.split(";")[:-1], start=1):
        expected, line = reference.execute(sql).fetchall(), f"Q{number:<3}"
        for name, engine in engines.items():
            seconds = []
            for _ in range(args.runs):
                started = time.perf_counter()
                found = engine(sql)
                seconds.append(time.perf_counter() - started)
                if name == "bayou" and not agrees(found, expected):
                    sys.exit(f"Q{number}: wrong answer: {found}")
            totals[name] += statistics.median(seconds)
            line += f"  {name} {statistics.median(seconds):7.3f} s"
        print(line, flush=True)
    print("total", *(f" {name} {seconds:.2f} s" for name, seconds in totals.items()))
    if args.json:
        args.json.write_text(json.dumps(totals))


if __name__ == "__main__":
    main()
