"""Times bayou beside its peers: `run.py DATA [--bayou BINARY] [--only a,b] [--runs N]`.

Each run is a new process on a fresh copy of the table. Engines take turns, and the median counts.
Bayou is timed as a whole process. Every table that an engine leaves behind is summed by an
independent reader, and all engines must agree. That reader also checks bayou's query answers.

`--peers spark` needs SPARK_PYTHON: a Python with the full pyspark package and delta-spark. Its
peak memory leaves out the JVM, so it means nothing.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable, QueryBuilder
from workloads import TARGETS, WORKLOADS

TIMEOUT_S = 300
LINEITEM_SUMS = (
    "sum(l_quantity), sum(l_orderkey % 97 * ascii(l_linestatus)), sum(length(l_comment))"
)


@dataclass
class Run:
    seconds: float
    peak_mb: float
    written_mb: float
    rows_per_group: int
    checksum: str


def command(engine: str, name: str, table: Path, data: Path, bayou: str) -> list[str]:
    if engine != "bayou":
        script = str(Path(__file__).with_name("peers.py"))
        python = os.environ["SPARK_PYTHON"] if engine == "spark" else sys.executable
        return [python, script, engine, name, str(table), str(data)]
    work = WORKLOADS[name]
    sql = work.sql.format(t=f"delta.`{table}`", s=f"parquet.`{data}/{work.source}`")
    warehouse = str(table.with_name("warehouse"))
    return [bayou, "sql", "--warehouse", warehouse, "--format", "arrow", "-e", sql]


def sorted_rows(result: pa.Table) -> list[tuple[object, ...]]:
    return sorted(zip(*(column.to_pylist() for column in result.columns), strict=True))


def reference(table: Path | str, sql: str) -> list[tuple[object, ...]]:
    reader = QueryBuilder().register("t", DeltaTable(table))
    return sorted_rows(pa.table(reader.execute(sql).read_all()))


def checksum(table: Path | str) -> str:
    columns = [field.name for field in DeltaTable(table).schema().fields]
    sums = LINEITEM_SUMS if "l_tax" in columns else "sum(x)"
    return str(reference(table, f"SELECT count(*), {sums} FROM t"))


def rows_per_group(files: list[Path]) -> int:
    """Tiny row groups are quick to write and slow to read, so they are reported."""
    footers = [pq.read_metadata(file) for file in files if file.match("table/*.parquet")]
    rows: int = sum(footer.num_rows for footer in footers)
    groups: int = sum(footer.num_row_groups for footer in footers)
    return rows // max(1, groups)


def run_once(engine: str, name: str, data: Path, bayou: str) -> Run | None:
    """Returns None where the engine cannot do the workload."""
    work = WORKLOADS[name]
    with tempfile.TemporaryDirectory(dir=data) as scratch:
        table, usage = Path(scratch, "table"), Path(scratch, "usage")
        if work.base:
            shutil.copytree(data / work.base, table, copy_function=os.link)
        before = set(table.rglob("*"))
        os.sync()  # so that nobody pays for the previous run's unflushed writes
        meter = ["/usr/bin/time", "-f", "%M", "-o", str(usage), "timeout", str(TIMEOUT_S)]
        started = time.perf_counter()
        done = subprocess.run(
            meter + command(engine, name, table, data, bayou), capture_output=True, check=False
        )
        elapsed = time.perf_counter() - started
        if done.returncode:
            errors = re.findall(
                r".*(?:Error|Exception|^\[[A-Z_]+).*", done.stderr.decode(), re.MULTILINE
            )
            print(f"{engine} could not run {name}: {(errors or [''])[-1]:.150}", file=sys.stderr)
            return None
        if work.kind == "query" and engine == "bayou":
            answer = sorted_rows(pa.ipc.open_stream(done.stdout).read_all())
            if answer != reference(table, work.sql.format(t="t")):
                sys.exit(f"{name}: wrong answer: {answer}")
        written = [file for file in set(table.rglob("*")) - before if file.is_file()]
        return Run(
            seconds=elapsed if engine == "bayou" else float(done.stdout.split()[-1]),
            peak_mb=int(usage.read_text()) / 1024,
            written_mb=sum(file.stat().st_size for file in written) / 1e6,
            rows_per_group=rows_per_group(written),
            checksum="" if work.kind == "query" else checksum(table),
        )


def measure(name: str, engines: list[str], runs: int, data: Path, bayou: str) -> dict[str, Run]:
    samples: dict[str, list[Run]] = {engine: [] for engine in engines}
    for _ in range(runs):
        for engine in list(samples):
            if run := run_once(engine, name, data, bayou):
                samples[engine].append(run)
            else:
                del samples[engine]
    checksums = {engine: {run.checksum for run in rs} for engine, rs in samples.items()}
    if len(set().union(*checksums.values())) > 1:
        sys.exit(f"{name}: the engines disagree: {checksums}")
    return {
        engine: replace(
            rs[0],
            seconds=statistics.median(run.seconds for run in rs),
            peak_mb=statistics.median(run.peak_mb for run in rs),
        )
        for engine, rs in samples.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--bayou", default="")
    parser.add_argument("--peers", default="deltalake,sail,polars")
    parser.add_argument("--only", default=",".join(WORKLOADS))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--json", type=Path)
    args = parser.parse_args()
    engines = (["bayou"] if args.bayou else []) + args.peers.split(",")
    report, missed = {}, []
    for name in args.only.split(","):
        results = measure(name, engines, args.runs, args.data.resolve(), args.bayou)
        report[name] = {engine: asdict(run) for engine, run in results.items()}
        print(name)
        for engine, run in results.items():
            sizes = f"{run.peak_mb:6.0f} MB peak {run.written_mb:5.0f} MB written"
            print(f"  {engine:10}{run.seconds:8.3f} s {sizes} {run.rows_per_group:8} rows a group")
        if args.bayou:
            ours = results.pop("bayou", None)
            best = min((run.seconds for run in results.values()), default=0)
            speedup = best / ours.seconds if ours else 0
            print(f"  {speedup:.2f}x the fastest peer, target {TARGETS[name]}x")
            if speedup < TARGETS[name]:
                missed.append(f"{name} {speedup:.1f}x of {TARGETS[name]}x")
        sys.stdout.flush()
    if args.json:
        args.json.write_text(json.dumps(report, indent=1))
    if args.bayou:
        print(f"{len(report) - len(missed)} of {len(report)} targets met.", ", ".join(missed))
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
