"""Runs statements on a bayou server and on DuckDB, and gives rows in a form that compares."""

import re
import threading
import uuid

import duckdb
import grpc
import pyarrow as pa
from pyspark.sql.connect import proto

SECONDS = 120


class Failure(Exception):
    """An engine gave an error in place of rows."""

    def name(self):
        found = re.match(r"\[([A-Z_.]+)\]", str(self))
        return found[1] if found else str(self)[:40]


def plain(value):
    if isinstance(value, list):
        return tuple(map(plain, value))
    if isinstance(value, dict):
        return tuple(map(plain, value.values()))
    return "NaN" if value != value else value


def rows_of(table):
    columns = (
        list(map(plain, column.to_pylist()))
        if pa.types.is_nested(column.type) or pa.types.is_floating(column.type)
        else column.to_pylist()
        for column in table.columns
    )
    return list(zip(*columns, strict=True))


class Bayou:
    """A session that speaks Spark Connect itself, since PySpark's client is the slow part."""

    def __init__(self, url):
        address, _, token = url.removeprefix("sc://").partition("/;token=")
        self.call = {"timeout": SECONDS, "metadata": [("authorization", f"Bearer {token}")]}
        channel = grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])
        self.stub = proto.SparkConnectServiceStub(channel)
        self.session = {"session_id": str(uuid.uuid4()), "user_context": {"user_id": "generator"}}

    def configure(self, settings):
        pairs = [{"key": key, "value": str(value)} for key, value in settings.items()]
        request = proto.ConfigRequest(**self.session, operation={"set": {"pairs": pairs}})
        try:
            self.stub.Config(request, **self.call)
        except grpc.RpcError as error:
            raise Failure(error.details()) from None

    def rewrites(self):
        """The names of the optional rewrites, which the error for an unknown one lists."""
        try:
            self.configure({"bayou.engine.excludedRewrites": "?"})
        except Failure as error:
            return [name for name in re.findall(r"`(\w+)`", str(error)) if name != "all"]
        raise AssertionError("an unknown rewrite was accepted")

    def execute(self, plan):
        request = proto.ExecutePlanRequest(**self.session, plan=plan)
        try:
            replies = list(self.stub.ExecutePlan(request, **self.call))
        except grpc.RpcError as error:
            raise Failure(error.details()) from None
        return [reply.arrow_batch.data for reply in replies if reply.HasField("arrow_batch")]

    def run(self, text):
        self.execute({"command": {"sql_command": {"input": {"sql": {"query": text}}}}})

    def rows(self, text):
        batches = self.execute({"root": {"sql": {"query": text}}})
        return rows_of(pa.concat_tables(pa.ipc.open_stream(data).read_all() for data in batches))


class DuckDB:
    def __init__(self):
        offline = {"autoinstall_known_extensions": False, "enable_external_access": False}
        self.connection = duckdb.connect(config={"threads": 1, "memory_limit": "2GB", **offline})

    def run(self, text):
        self.connection.execute(text)

    def rows(self, text, is_optimized=True):
        timer = threading.Timer(SECONDS / 20, self.connection.interrupt)
        timer.start()
        try:
            self.run(f"PRAGMA {'enable' if is_optimized else 'disable'}_optimizer")
            return rows_of(self.connection.sql(text).to_arrow_table())
        except duckdb.Error as error:
            raise Failure(str(error)) from None
        finally:
            timer.cancel()
