"""Times a cluster on loopback beside the embedded engine: `cluster.py DATA --bayou BINARY`.

Both work on a MinIO server that this script starts, so `minio` must be on the PATH. The cluster
is a scheduler and two executors of one core each. deltalake checks that both leave the same table.
"""

import argparse
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.request import urlopen

from pyarrow import fs
from run import checksum
from workloads import WORKLOADS

NAMES = ["load", "merge_scattered", "merge_half"]
KEY_ID, SECRET = "bayou-bench", "bayou-bench-secret"


@dataclass
class Site:
    """Processes that live until `stack` is closed, and log to one file."""

    stack: ExitStack
    folder: Path

    def start(self, *command: str) -> IO[str]:
        """Returns the process's output."""
        log = self.stack.enter_context((self.folder / "log").open("a"))
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        self.stack.enter_context(process)
        self.stack.callback(process.terminate)
        assert process.stdout
        return process.stdout

    def storage(self) -> fs.S3FileSystem:
        """Starts MinIO, and points this process and those that it starts there."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(MINIO_ROOT_USER=KEY_ID, MINIO_ROOT_PASSWORD=SECRET, MINIO_UPDATE="off")
        os.environ.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET)
        os.environ.update(AWS_ENDPOINT_URL=f"http://{address}", AWS_REGION="us-east-1")
        os.environ.update(AWS_ALLOW_HTTP="true", MINIO_BROWSER="off", NO_PROXY="127.0.0.1")
        self.start("minio", "server", f"--address={address}", str(self.folder / "s3"))
        for _ in range(100):
            with suppress(OSError), urlopen(f"http://{address}/minio/health/cluster", timeout=5):
                break
            time.sleep(0.1)
        files = fs.S3FileSystem(
            endpoint_override=f"http://{address}", region="us-east-1", allow_bucket_creation=True
        )
        files.create_dir("bench")
        return files

    def cluster(self, bayou: str) -> str:
        url = self.start(bayou, "cluster", "scheduler", "--port", "0").readline().split()[-1]
        for _ in range(2):
            options = ["--scheduler", url, "--cores", "1", "--log-level", "info"]
            self.start(bayou, "cluster", "executor", *options).readline()
        return url

    def shuffled(self) -> int:
        """The bytes that all tasks so far have given to other tasks or to a driver."""
        log = (self.folder / "log").read_text()
        return sum(map(int, re.findall(r"finished a task .* bytes=(\d+)", log)))


def upload(folder: Path, files: fs.S3FileSystem, to: str) -> None:
    fs.copy_files(str(folder), f"bench/{to}", destination_filesystem=files, use_threads=False)


def measure(name: str, data: Path, files: fs.S3FileSystem, command: list[str]) -> tuple[float, str]:
    """Returns the seconds of one run on a fresh table, and the sums of what it left."""
    work, table = WORKLOADS[name], "s3://bench/table"
    files.delete_dir_contents("bench/table", missing_dir_ok=True)
    if work.base:
        upload(data / work.base, files, "table")
    sql = work.sql.format(t=f"delta.`{table}`", s=f"parquet.`s3://bench/{work.source}`")
    os.sync()
    started = time.perf_counter()
    subprocess.run([*command, "-e", sql], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started, checksum(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--bayou", required=True)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.data) as scratch, ExitStack() as stack:
        site = Site(stack, Path(scratch))
        files = site.storage()
        embedded = [args.bayou, "sql", "--warehouse", f"{scratch}/warehouse"]
        commands = [embedded, [*embedded, "--cluster", site.cluster(args.bayou)]]
        for name in NAMES:
            source = str(WORKLOADS[name].source)
            upload(args.data / source, files, source)
            before = site.shuffled()
            runs = [measure(name, args.data, files, it) for it in commands * args.runs]
            if len({sums for _, sums in runs}) > 1:
                sys.exit(f"{name}: the tables differ: {runs}")
            alone, spread = (statistics.median(run[0] for run in runs[it::2]) for it in (0, 1))
            shuffled = (site.shuffled() - before) / args.runs / 1e6
            times = f"{alone:6.2f} s embedded {spread:6.2f} s on the cluster {spread / alone:.2f}x"
            print(f"{name:16}{times} {shuffled:8.2f} MB shuffled", flush=True)


if __name__ == "__main__":
    main()
