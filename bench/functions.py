"""Times every function beside DuckDB and Sail: `functions.py DIR --bayou BINARY [--only PATTERN]`.

functions.txt has a call of each. A peer is timed where it runs the same text and agrees with bayou
on a sample. Each engine reads one Parquet file and aggregates the results. The best run counts.
"""

import argparse
import math
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from sessions import bayou_session, duckdb_session, sail_session

Engine = Callable[[str], list[dict[str, Any]]]

SAMPLE_ROWS = 500
# In DuckDB's SQL. `r` is a hash of the row's number `n`. One row in 17 is NULL but for these two.
COLUMNS = {
    "big": "r % 900000000",
    "small": "(r % 20 + 1)::INT",
    "x": "r % 1000 / 1000",
    "y": "r % 1000003 / 1000",
    "money": "(r % 1000000 / 100)::DECIMAL(12, 2)",
    "flag": "r % 3 = 0",
    "word": "['alpha', 'beta', 'gamma', 'delta', 'lambda', 'sigma', 'omega'][r % 7 + 1]",
    "digits": "(r % 90000000 + 10000000)::TEXT",
    "email": "concat('user', r % 1000000, '@', word, '.example')",
    "line": "concat(' The ', word, ' sample ', r % 100000, ' of ', email)",
    "url": "concat('https://', word, '.example/a%20b/', r % 1000, '?q=', digits)",
    "bytes": "email::BLOB",
    "ts": "to_timestamp(1500000000 + r % 300000000)",
    "d": "ts::DATE",
    "stamp": "strftime(ts, '%Y-%m-%d %H:%M:%S')",
    "numbers": "[small, r % 7, r % 30, r % 11, r % 5]::INT[]",
    "others": "[r % 6, r % 13, r % 17, 3, 4]::INT[]",
    "words": "[word, digits, 'last']",
    "pairs": "MAP {'a': small, 'b': (r % 30)::INT}",
    "doc": "json_object('n', big, 'tags', words, 'user', json_object('name', word))::TEXT",
}
SHAPES = {
    "rows": "SELECT {call} AS v FROM {table}",
    "pairs": "SELECT {call} AS (u, v) FROM {table}",
    "groups": "SELECT {call} AS v FROM {table} GROUP BY n % 1000",
}


@dataclass(frozen=True)
class Call:
    section: str
    text: str

    def sql(self, table: str) -> str:
        return SHAPES[self.section].format(call=self.text, table=table)


def calls() -> dict[str, Call]:
    found: dict[str, Call] = {}
    section = ""
    for line in Path(__file__).with_suffix(".txt").read_text().splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        elif line and not line.startswith("#"):
            names, text = line.split(": ", 1)
            found |= {name: Call(section, text.replace("{}", name)) for name in names.split()}
    return found


def duckdb_engine(files: dict[str, Path], rows: int) -> Engine:
    """Also writes the files."""
    connection = duckdb_session()
    values = ", ".join(f"{sql} AS {name}" for name, sql in COLUMNS.items())
    nullable = ", ".join(f"if(r % 17 = 0, NULL, {name}) AS {name}" for name in COLUMNS)
    for (table, file), count in zip(files.items(), (SAMPLE_ROWS, rows), strict=True):
        numbers = f"SELECT range AS n, (hash(range) >> 2)::BIGINT AS r FROM range({count})"
        query = f"SELECT n, {nullable} FROM (SELECT n, r, {values} FROM ({numbers}))"
        connection.sql(query).write_parquet(str(file))
        connection.read_parquet(str(file)).create_view(table)
    return lambda sql: connection.sql(sql).to_arrow_table().to_pylist()


def spark_engine(spark: Any, files: dict[str, Path]) -> Engine:
    for table, file in files.items():
        spark.read.parquet(str(file)).createOrReplaceTempView(table)
    return lambda sql: spark.sql(sql).toArrow().to_pylist()


def sample(engine: Engine, call: Call) -> list[str]:
    """The engines differ in the types of numbers, and in a double's last digits."""
    values = (row["v"] for row in engine(call.sql("few")))
    return sorted(f"{v:.9g}" if isinstance(v, int | float | Decimal) else str(v) for v in values)


def agrees(peer: Engine, call: Call, wanted: list[str]) -> bool:
    try:
        return sample(peer, call) == wanted
    except Exception:
        return False


def seconds(engine: Engine, call: Call, runs: int) -> float:
    """`count` would not do, as engines can count some results without computing them."""
    best = math.inf
    for _ in range(runs):
        started = time.perf_counter()
        engine(f"SELECT any_value(v) FROM ({call.sql('many')})")
        best = min(best, time.perf_counter() - started)
    return best


def report(name: str, times: dict[str, float]) -> float | None:
    """Prints a function's line, and returns the fastest peer's time over bayou's."""
    ratio = min((times[it] / times["bayou"] for it in times if it != "bayou"), default=None)
    cells = (f"{times[it]:8.3f}" if it in times else " " * 8 for it in ("bayou", "duckdb", "sail"))
    print(f"{name:24}", *cells, f"{ratio:6.2f}x" if ratio else "", flush=True)
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--bayou", required=True)
    parser.add_argument("--only", default=".*", help="a pattern for whole names")
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--runs", type=int, default=2)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    files = {table: args.folder.resolve() / f"{table}.parquet" for table in ("few", "many")}
    peers = {"duckdb": duckdb_engine(files, args.rows), "sail": spark_engine(sail_session(), files)}
    ratios, known = [], calls()
    with bayou_session(args.bayou, args.folder / "warehouse") as spark:
        bayou = spark_engine(spark, files)
        if missing := {row["function"] for row in bayou("SHOW FUNCTIONS")} - known.keys():
            sys.exit(f"functions.txt has no call of {', '.join(sorted(missing))}")
        print(f"{'seconds':24}", *(f"{it:>8}" for it in ("bayou", *peers)))
        for name, call in known.items():
            if call.section in SHAPES and re.fullmatch(args.only, name):
                wanted = sample(bayou, call)
                engines = {it: peer for it, peer in peers.items() if agrees(peer, call, wanted)}
                times = {
                    it: seconds(engine, call, args.runs)
                    for it, engine in {"bayou": bayou, **engines}.items()
                }
                ratios.append(report(name, times))
    if compared := [ratio for ratio in ratios if ratio]:
        print(
            f"{len(ratios)} functions, {len(compared)} beside a peer:",
            f"geometric mean {statistics.geometric_mean(compared):.2f}x,",
            f"{sum(ratio < 1 for ratio in compared)} slower,",
            f"{sum(ratio < 0.5 for ratio in compared)} under half as fast",
        )


if __name__ == "__main__":
    main()
