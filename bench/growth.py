"""Measures how bayou's costs grow: `growth.py DATA --bayou BINARY [--larger DATA10]`.

Both folders come from prepare.py. deltalake checks every table that is left behind.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from deltalake import DeltaTable
from run import Run, checksum, reference, run_once
from workloads import Q1, WORKLOADS

LIMIT = "256MB"
MERGES = 100
PARTITIONS = 10_000
PAUSE_SECONDS = 5


@dataclass
class Trial:
    bayou: str
    data: Path
    table: Path

    def run(self, sql: str, *options: str, source: str = "") -> tuple[float, int]:
        """Returns the seconds and the peak megabytes."""
        usage, warehouse = self.table.with_name("usage"), self.table.with_name("warehouse")
        source = source.replace("{data}", str(self.data))
        sql = sql.format(t=f"delta.`{self.table}`", s=source)
        meter = ["/usr/bin/time", "-f", "%M", "-o", str(usage)]
        command = [self.bayou, "sql", "--warehouse", str(warehouse), *options, "-e", sql]
        started = time.perf_counter()
        subprocess.run(meter + command, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started, int(usage.read_text()) // 1024

    def scan(self) -> float:
        return statistics.median(self.run(Q1)[0] for _ in range(5))


@contextmanager
def trial(bayou: str, data: Path, base: str | None) -> Iterator[Trial]:
    with tempfile.TemporaryDirectory(dir=data) as scratch:
        table = Path(scratch, "table")
        if base:
            shutil.copytree(data / base, table, copy_function=os.link)
        yield Trial(bayou, data, table)


def check(is_right: bool, what: str) -> None:
    if not is_right:
        sys.exit(f"{what}: wrong table")


def small_merges(bayou: str, data: Path, base: str) -> None:
    """Each MERGE updates about 500 recent rows and inserts about 60."""
    with trial(bayou, data, base) as it:
        before, seconds = it.scan(), []
        for turn in range(MERGES):
            source = (
                f"(SELECT * FROM parquet.`{{data}}/recent` WHERE l_partkey % {MERGES} = {turn})"
            )
            seconds.append(it.run(WORKLOADS["merge_recent"].sql, source=source)[0])
        first, last = statistics.median(seconds[:10]), statistics.median(seconds[-10:])
        print(f"{MERGES} small MERGEs into {base}: {first:.3f} s each at first, then {last:.3f} s;")
        print(f"  a scan {before:.3f} s before, {it.scan():.3f} s after")
        whole = run_once("bayou", "merge_recent", data, bayou)
        check(whole is not None and whole.checksum == checksum(it.table), "small MERGEs")


def many_partitions(bayou: str, data: Path) -> None:
    create = "CREATE TABLE {t} USING DELTA PARTITIONED BY (p) AS SELECT *, l_partkey % "
    with trial(bayou, data, None) as it:
        sql = f"{create}{PARTITIONS} AS p FROM {{s}}"
        seconds, peak = it.run(sql, "--memory-limit", LIMIT, source="parquet.`{data}/lineitem`")
        files = len(DeltaTable(it.table).file_uris())
        print(f"{PARTITIONS} partitions within {LIMIT}: {seconds:.1f} s, {peak} MB, {files} files")
        misplaced = f"SELECT count(*) FROM t WHERE p <> l_partkey % {PARTITIONS}"
        check(reference(it.table, misplaced) == [(0,)], "partitions")
        check(checksum(it.table) == checksum(data / "plain"), "partitions")


def large_source(bayou: str, data: Path) -> None:
    """The source is the whole table, about four times the limit in memory, changed in a column."""
    source = "(SELECT * EXCEPT (l_tax), l_tax + 1 AS l_tax FROM parquet.`{data}/lineitem`)"
    with trial(bayou, data, "plain") as it:
        sql = WORKLOADS["merge_half"].sql
        seconds, peak = it.run(sql, "--memory-limit", LIMIT, source=source)
        print(f"MERGE of every row within {LIMIT}: {seconds:.1f} s, {peak} MB")
        expected = reference(data / "plain", "SELECT count(*), sum(l_tax) + count(*) FROM t")
        check(reference(it.table, "SELECT count(*), sum(l_tax) FROM t") == expected, "large source")


def median_run(bayou: str, name: str, data: Path, pause: float) -> Run:
    runs = []
    for _ in range(3):
        time.sleep(pause)
        runs.append(run_once("bayou", name, data, bayou) or sys.exit(1))
    return sorted(runs, key=lambda run: run.seconds)[1]


def scale(bayou: str, data: Path, larger: Path) -> None:
    """A virtual machine may give free memory back to its host, and is then slow to use it again.

    A small run straight after another finds all of its memory ready, which a large run never does.
    So the small size is timed both ways.
    """
    print(f"{'':20}{'larger':>9}{'memory':>10}{'after a pause':>17}{'back to back':>17}")
    for name, work in WORKLOADS.items():
        if work.base in ("tiny", "million"):
            continue
        small = [median_run(bayou, name, data, pause).seconds for pause in (PAUSE_SECONDS, 0)]
        large = median_run(bayou, name, larger, PAUSE_SECONDS)
        ratios = "".join(f"{seconds:8.3f} s {large.seconds / seconds:5.1f}x" for seconds in small)
        print(f"{name:20}{large.seconds:7.3f} s {large.peak_mb:6.0f} MB{ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).resolve())
    parser.add_argument("--bayou", required=True)
    parser.add_argument("--larger", type=lambda path: Path(path).resolve())
    args = parser.parse_args()
    for base in ("plain", "vectors"):
        small_merges(args.bayou, args.data, base)
    many_partitions(args.bayou, args.data)
    large_source(args.bayou, args.data)
    if args.larger:
        scale(args.bayou, args.data, args.larger)


if __name__ == "__main__":
    main()
