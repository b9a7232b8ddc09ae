"""Measures a long-running stream: `streaming.py --bayou BINARY [--batches 10000]`.

Each batch is one small commit to a Delta table, which a stream carries to another table on the
local disk. The next commit waits for that. deltalake checks the rows at the end.
"""

import argparse
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from deltalake import DeltaTable
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

ROWS = 10
REPORTS = 10
# A query remembers this many batches, and may report on an idle moment among them.
REMEMBERED = 90


def stateless(events: DataFrame) -> DataFrame:
    return events.where("id >= 0").select("id", (F.col("id") % 7).alias("kind"))


def stateful(events: DataFrame) -> DataFrame:
    """Its state is the ids of the last hundred batches."""
    timed = events.withColumn("at", F.timestamp_seconds(F.col("id") / ROWS))
    return stateless(timed.withWatermark("at", "100 seconds").dropDuplicates(["id", "at"]))


QUERIES: dict[str, Callable[[DataFrame], DataFrame]] = {
    "stateless": stateless,
    "stateful": stateful,
}


@contextmanager
def server(bayou: str, folder: Path) -> Iterator[tuple[SparkSession, int]]:
    """A session, and the id of its server's process."""
    command = [bayou, "serve", "--port", "0", "--warehouse", str(folder / "warehouse")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            spark = SparkSession.builder.remote(process.stdout.readline().split()[-1]).create()
            yield spark, process.pid
            spark.stop()
        finally:
            process.terminate()


def resident_megabytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) // 1024


def commit(table: Path, version: int) -> Path:
    return table / f"_delta_log/{version:020}.json"


class Sink:
    """Follows the sink's log. A batch that only moves the watermark adds no file."""

    def __init__(self, table: Path) -> None:
        self.table, self.version = table, 0

    def next_rows(self) -> Path | None:
        while (file := commit(self.table, self.version)).exists():
            self.version += 1
            if '{"add":' in file.read_text():
                return file
        return None


def measure(bayou: str, name: str, batches: int, folder: Path) -> None:
    source, sink, checkpoint = folder / "source", Sink(folder / "sink"), folder / "checkpoint"
    print(f"\n{name}\n")
    print("| Batches | Memory, MB | Batch, median ms | Delay, median ms | p95 ms | Checkpoint |")
    print("|--:|--:|--:|--:|--:|--:|")
    every: list[float] = []
    with server(bayou, folder) as (spark, pid):
        spark.sql(f"CREATE TABLE delta.`{source}` (id BIGINT) USING delta")
        writer = QUERIES[name](spark.readStream.format("delta").load(str(source))).writeStream
        writer = writer.format("delta").option("checkpointLocation", str(checkpoint))
        query = writer.start(str(sink.table))
        query.processAllAvailable()
        step = max(batches // REPORTS, 1)
        for batch in range(1, batches + 1):
            ids = f"range({(batch - 1) * ROWS}, {batch * ROWS})"
            spark.sql(f"INSERT INTO delta.`{source}` SELECT id FROM {ids}")
            waiting = time.monotonic()
            while not (written := sink.next_rows()):
                time.sleep(0.002)
                if time.monotonic() > waiting + 10:
                    query.processAllAvailable()
            every.append((written.stat().st_mtime - commit(source, batch).stat().st_mtime) * 1000)
            if batch % step == 0:
                query.processAllAvailable()
                recent = query.recentProgress[-min(step, REMEMBERED) :]
                took = statistics.median(it.batchDuration for it in recent if it.numInputRows)
                delays = sorted(every[-step:])
                files = [file.stat().st_size for file in checkpoint.rglob("*") if file.is_file()]
                print(
                    f"| {batch} | {resident_megabytes(pid)} | {took:.0f} "
                    f"| {statistics.median(delays):.0f} | {delays[step * 95 // 100]:.0f} "
                    f"| {len(files)} files, {sum(files) // 1024} KB |",
                    flush=True,
                )
        query.stop()
    found = DeltaTable(sink.table).to_pyarrow_table(engine="datafusion")["id"].to_pylist()
    assert sorted(found) == list(range(batches * ROWS)), "rows were lost or doubled"
    print(f"\nMedian delay from source commit to sink commit: {statistics.median(every):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bayou", required=True)
    parser.add_argument("--batches", type=int, default=10_000)
    parser.add_argument("--query", choices=QUERIES, action="append")
    arguments = parser.parse_args()
    for name in arguments.query or QUERIES:
        with tempfile.TemporaryDirectory() as folder:
            measure(os.path.abspath(arguments.bayou), name, arguments.batches, Path(folder))


if __name__ == "__main__":
    main()
