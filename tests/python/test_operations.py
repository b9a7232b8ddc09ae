"""The protocol under the client: resuming, releasing, interrupting, and the limits."""

import os
import re
import time
import uuid

import grpc
import pyarrow as pa
import pytest
from pyspark.errors import PySparkException
from pyspark.sql.connect import proto
from servers import connected, serving
from tables import commits

ENDLESS = "SELECT sum(id % 7) FROM range(1000000000000000)"


class Raw:
    """Makes the calls of one session by hand."""

    def __init__(self, spark):
        self.client = spark.client
        self.metadata = self.client._builder.metadata()

    def call(self, method, request):
        request.session_id = self.client._session_id
        request.user_context.user_id = self.client._user_id or ""
        return getattr(self.client._stub, method)(request, metadata=self.metadata)

    def execute(self, sql, operation=None, tags=(), reattachable=True):
        request = proto.ExecutePlanRequest(operation_id=operation, tags=tags)
        request.plan.root.sql.query = sql
        request.request_options.add().reattach_options.reattachable = reattachable
        return self.call("ExecutePlan", request)

    def reattach(self, operation, last=None):
        request = proto.ReattachExecuteRequest(operation_id=operation, last_response_id=last)
        return self.call("ReattachExecute", request)

    def release(self, operation, **what):
        self.call("ReleaseExecute", proto.ReleaseExecuteRequest(operation_id=operation, **what))

    def send(self, method, data):
        path = f"/spark.connect.SparkConnectService/{method}"
        return self.client._channel.unary_unary(path)(data, metadata=self.metadata)


@pytest.fixture
def raw(spark):
    return Raw(spark)


@pytest.fixture
def operation():
    return str(uuid.uuid4())


def ids(responses):
    streams = [r.arrow_batch.data for r in responses if r.HasField("arrow_batch")]
    return [n for data in streams for n in pa.ipc.open_stream(data).read_all()[0].to_pylist()]


def fails(error):
    return pytest.raises(grpc.RpcError, match=re.escape(error))


def started(responses):
    """Waits until the server has begun the operation."""
    responses.initial_metadata()
    return responses


def field(tag, content):
    length, prefix = len(content), bytearray([tag << 3 | 2])
    while length > 127:
        prefix.append(length & 127 | 128)
        length >>= 7
    return bytes([*prefix, length]) + content


def schema_of_limits(spark, count):
    """A request for the schema of range(1) under `count` limits, too deep for Python to build."""
    relation = proto.Relation(range=proto.Range(end=1, step=1)).SerializeToString()
    for _ in range(count):
        relation = field(8, field(1, relation) + b"\x10\x01")
    return field(1, spark.session_id.encode()) + field(4, field(1, field(1, relation)))


def test_a_broken_stream_resumes_where_it_was(raw, operation):
    first = raw.execute("SELECT id FROM range(100000) ORDER BY id", operation)
    seen = [next(first), next(first)]
    first.cancel()
    rest = list(raw.reattach(operation, seen[-1].response_id))
    assert ids(seen + rest) == list(range(100000))
    assert rest[-1].HasField("result_complete")


def test_a_command_runs_once_however_often_it_is_asked_for(spark, raw, path, operation):
    spark.sql(f"CREATE TABLE delta.`{path}` (id INT) USING delta")
    insert = f"INSERT INTO delta.`{path}` VALUES (1)"
    assert list(raw.execute(insert, operation)) == list(raw.reattach(operation))
    with fails("OPERATION_ALREADY_EXISTS"):
        list(raw.execute(insert, operation))
    raw.release(operation, release_all={})
    with fails("OPERATION_ALREADY_EXISTS"):
        list(raw.execute(insert, operation))
    with fails("OPERATION_ABANDONED"):
        list(raw.reattach(operation))
    assert commits(path) == 2


def test_using_a_commands_result_does_not_run_it_again(spark, path):
    spark.sql(f"CREATE TABLE delta.`{path}` USING delta AS SELECT 1 AS n")
    result = spark.sql(f"UPDATE delta.`{path}` SET n = n + 1")
    assert result.columns == ["num_affected_rows"]
    assert result.collect() == result.limit(1).collect() == [(1,)]
    assert commits(path) == 2


def test_analysing_a_command_does_not_run_it(spark, raw, path):
    request = proto.AnalyzePlanRequest()
    request.schema.plan.root.sql.query = f"CREATE TABLE delta.`{path}` (id INT) USING delta"
    with fails("UNSUPPORTED_FEATURE"):
        raw.call("AnalyzePlan", request)
    assert commits(path) == 0


def test_released_responses_are_gone(raw, operation):
    responses = list(raw.execute("SELECT id FROM range(50000)", operation))
    raw.release(operation, release_until={"response_id": responses[1].response_id})
    assert list(raw.reattach(operation, responses[1].response_id)) == responses[2:]
    for lost in [None, responses[0].response_id, "999", "nonsense"]:
        with fails("POSITION_NOT_AVAILABLE"):
            list(raw.reattach(operation, lost))


def test_an_unknown_operation_is_not_found(raw, operation):
    with fails("INVALID_HANDLE.OPERATION_NOT_FOUND"):
        list(raw.reattach(operation))


def test_a_second_reader_replaces_the_first(spark, raw, operation):
    first = started(raw.execute(ENDLESS, operation))
    second = started(raw.reattach(operation))
    with fails("INVALID_CURSOR.DISCONNECTED"):
        list(first)
    assert spark.interruptOperation(operation) == [operation]
    with fails("OPERATION_CANCELED"):
        list(second)


def test_a_result_is_streamed_and_not_collected(spark):
    rows = spark.range(10**15).toLocalIterator()
    assert next(rows).id >= 0
    rows.close()


def test_without_reattachment_there_is_no_completion_message(raw):
    (response,) = raw.execute("SELECT 7", reattachable=False)
    assert ids([response]) == [7]


def test_interrupt_by_tag_and_all(server, spark, raw):
    red, blue = str(uuid.uuid4()), str(uuid.uuid4())
    streams = [started(raw.execute(ENDLESS, op, [tag])) for op, tag in [(red, "r"), (blue, "b")]]
    with connected(server) as other:
        assert other.interruptAll() == []
    assert spark.interruptTag("green") == []
    assert spark.interruptTag("r") == [red]
    assert spark.interruptAll() == [blue]
    for stream in streams:
        with fails("OPERATION_CANCELED"):
            list(stream)
    assert spark.sql("SELECT 1").collect() == [(1,)]


# Each is hours of work within one batch.
LONG_LOOPS = {
    "function": "SELECT sum(levenshtein(repeat('ab', 2000 + id), repeat('ba', 2000)))"
    " FROM (SELECT int(id % 2) id FROM range(8000000))",
    "forgiving function": "SELECT sum(try_divide(1, levenshtein(repeat('ab', 2000 + id), 'b'"
    " || repeat('ba', 2000)))) FROM (SELECT int(id % 2) id FROM range(8000000))",
    "frame": "SELECT max(m) FROM (SELECT median(id) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW"
    " AND UNBOUNDED FOLLOWING) m FROM range(300000))",
    "lambda": "SELECT aggregate(a, 0L, (s, x) -> s + aggregate(a, 0L, (t, y) -> t + x * y % 7))"
    " FROM (SELECT sequence(id, 90000) a FROM range(1))",
}


@pytest.mark.parametrize("query", LONG_LOOPS.values(), ids=LONG_LOOPS)
def test_a_long_loop_lets_others_run_and_stops_when_told(binary, tmp_path, query):
    """The server could not answer while such loops held all its threads, nor end before they do."""
    with serving(binary, tmp_path) as url, connected(url) as spark:
        streams = [started(Raw(spark).execute(query)) for _ in range(os.cpu_count() + 1)]
        assert spark.sql("SELECT 1").collect() == [(1,)]
        assert len(spark.interruptAll()) == len(streams)
        for stream in streams:
            with fails("OPERATION_CANCELED"):
                list(stream)


def test_an_interrupted_write_commits_nothing(spark, raw, path, operation):
    spark.sql(f"CREATE TABLE delta.`{path}` (n BIGINT) USING delta")
    stream = started(raw.execute(f"INSERT INTO delta.`{path}` {ENDLESS}", operation))
    assert spark.interruptOperation(operation) == [operation]
    with fails("OPERATION_CANCELED"):
        list(stream)
    assert commits(path) == 1


def test_releasing_a_session_ends_it_and_its_operations(spark, raw):
    stream = started(raw.execute(ENDLESS))
    spark.client.release_session()
    with fails("OPERATION_CANCELED"):
        list(stream)
    with pytest.raises(PySparkException, match="SESSION_CLOSED"):
        spark.sql("SELECT 1")


def test_a_session_that_the_server_has_lost_is_not_begun_again(spark):
    spark.client._server_session_id = str(uuid.uuid4())
    with pytest.raises(PySparkException, match="SESSION_CHANGED"):
        spark.conf.set("a", "b")


def test_an_idle_session_expires_and_a_busy_one_does_not(binary, warehouse):
    timeout = "spark.connect.session.manager.defaultSessionTimeout=2s"
    with (
        serving(binary, warehouse, "--conf", timeout) as url,
        connected(url) as busy,
        connected(url) as idle,
    ):
        stream = started(Raw(busy).execute("SELECT * FROM range(1000000000000000)"))
        with pytest.raises(PySparkException, match="SESSION_CLOSED"):  # noqa: PT012
            for pause in range(3, 30, 3):
                idle.conf.set("a", "b")
                time.sleep(pause)
        assert len(busy.interruptAll()) == 1
        stream.cancel()


def test_a_plan_at_the_depth_limit_is_answered(spark, raw):
    answer = proto.AnalyzePlanResponse.FromString(
        raw.send("AnalyzePlan", schema_of_limits(spark, 4990))
    )
    assert [column.name for column in answer.schema.schema.struct.fields] == ["id"]


def test_a_plan_past_the_depth_limit_is_refused(spark, raw):
    with fails("more than 10000 levels"):
        raw.send("AnalyzePlan", schema_of_limits(spark, 5001))


def test_a_type_past_the_depth_limit_is_refused(raw):
    request = proto.AnalyzePlanRequest()
    conform = request.schema.plan.root.to_schema
    conform.input.sql.query = "SELECT NULL AS a"
    deep = conform.schema.struct.fields.add(name="a").data_type
    for _ in range(100):
        deep = deep.array.element_type
    deep.integer.SetInParent()
    with fails("may nest 100 levels"):
        raw.call("AnalyzePlan", request)


def test_text_is_not_mistaken_for_nesting(spark):
    assert spark.sql(f"SELECT length('{'c' * 100000}') AS n").collect() == [(100000,)]


@pytest.mark.parametrize("data", [b"\xff" * 100, b"\x0a\x7f", b"{" * 20_000_000], ids=len)
def test_bytes_that_are_no_request_are_refused(spark, raw, data):
    with fails("CONNECT_INVALID_PLAN"):
        raw.send("AnalyzePlan", data)
    assert spark.sql("SELECT 1").collect() == [(1,)]


def test_a_request_past_the_size_limit_is_refused(server):
    address, _, token = server.removeprefix("sc://").partition("/;token=")
    with grpc.insecure_channel(address) as channel, fails(f"limit is: {128 << 20}"):
        call = channel.unary_unary("/spark.connect.SparkConnectService/AnalyzePlan")
        call(bytes((128 << 20) + 1), metadata=[("authorization", f"Bearer {token}")])


def test_a_damaged_upload_is_refused(spark, raw):
    request = proto.AddArtifactsRequest(session_id=spark.session_id)
    request.batch.artifacts.add(name="cache/abc", data={"data": b"rows", "crc": 1})
    with fails("checksum"):
        raw.send("AddArtifacts", request.SerializeToString())
