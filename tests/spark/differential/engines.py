"""The two engines, each asked in SQL."""

import json
import re
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import grpc
import pyarrow as pa
from pyspark.sql.connect import proto
from pyspark.sql.connect.proto.base_pb2_grpc import SparkConnectServiceStub

OPENED = ["java.lang", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar"]
JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx1500m", "-Duser.timezone=UTC"]


def spark_answers(venv, cache, questions):
    """Spark's answer to each (settings, sql). Only those that `cache` lacks start a JVM."""
    keys = [json.dumps({"settings": settings, "sql": sql}) for settings, sql in questions]
    lines = cache.read_text().split("\n") if cache.exists() else []
    known = dict(line.split("\t", 1) for line in lines if line)
    if missing := [key for key in dict.fromkeys(keys) if key not in known]:
        jars = next(Path(venv).glob("lib/python*/site-packages/pyspark/jars")).resolve()
        opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
        command = [
            "java",
            *JVM,
            *opens,
            "-cp",
            f"{jars}/*",
            Path(__file__).with_name("Oracle.java"),
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        with (
            tempfile.TemporaryDirectory() as folder,
            subprocess.Popen(command, cwd=folder, **pipes) as jvm,
            cache.open("a") as kept,
        ):
            for key in missing:
                print(key, file=jvm.stdin, flush=True)
                known[key] = jvm.stdout.readline().rstrip("\n")
                if not known[key]:
                    raise RuntimeError(f"Spark stopped at {key}")
                print(key, known[key], sep="\t", file=kept, flush=True)
    return [json.loads(known[key]) for key in keys]


class Failure(Exception):
    def __init__(self, message):
        super().__init__(message)
        self.name = (re.findall(r"^\[([\w.]+)]", message) or ["INTERNAL_ERROR"])[0]


class Bayou:
    """One call for each query. The DataFrame API would make three, and convert every value."""

    def __init__(self, url):
        port, token = re.search(r":(\d+)/;token=(\S+)", url).groups()
        self.stub = SparkConnectServiceStub(grpc.insecure_channel(f"127.0.0.1:{port}"))
        self.headers = [("authorization", f"Bearer {token}")]
        self.sessions = {}

    def session(self, settings):
        key = json.dumps(settings)
        if key not in self.sessions:
            request = proto.ConfigRequest(session_id=str(uuid.uuid4()))
            for name, value in settings.items():
                request.operation.set.pairs.add(key=name, value=value)
            self.stub.Config(request, metadata=self.headers)
            self.sessions[key] = request.session_id
        return self.sessions[key]

    def table(self, settings, sql):
        request = proto.ExecutePlanRequest(session_id=self.session(settings))
        request.plan.root.sql.query = sql
        try:
            replies = list(self.stub.ExecutePlan(request, metadata=self.headers, timeout=120))
        except grpc.RpcError as error:
            raise Failure(error.details()) from None
        streams = [reply.arrow_batch.data for reply in replies if reply.HasField("arrow_batch")]
        return pa.concat_tables(pa.ipc.open_stream(data).read_all() for data in streams)


@contextmanager
def serving(binary):
    with tempfile.TemporaryDirectory() as folder:
        command = [binary, "serve", "--port", "0", "--warehouse", folder]
        quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with subprocess.Popen(command, **quiet) as server:
            try:
                yield Bayou(server.stdout.readline())
            finally:
                server.terminate()
