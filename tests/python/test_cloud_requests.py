"""What statements ask of S3, and what they do when it answers badly. MinIO is behind a proxy."""

import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clouds import Proxy, export, refusal
from servers import connected, eventually, serving

LARGE = "SELECT concat(id, repeat('x', 4000)) v FROM range(6000)"
UNCOMPRESSED = "spark.sql.parquet.compression.codec=uncompressed"


def kind(request):
    if ".bayou-upload" in request.path or b".bayou-upload" in request.body:
        return "probe"
    if "list-type" in request.target:
        return "LIST"
    names = {"_last_checkpoint": "hint", "checkpoint": "checkpoint", ".crc": "checksum"}
    names |= {".json": "commit", ".parquet": "data"}
    name = next((name for part, name in names.items() if part in request.path), "")
    return f"{request.method} {name}"


def cost(proxy, action):
    proxy.requests.clear()
    action()
    return Counter(map(kind, proxy.requests))


@pytest.fixture
def table(s3, proxy, sql):
    name = f"delta.`{s3.url}/t`"
    sql(f"CREATE TABLE {name} USING delta AS SELECT 0 id")
    return name


def test_an_append_and_a_point_query_cost_what_the_docs_say(s3, proxy, sql, binary, warehouse):
    table = f"delta.`{s3.url}/t`"
    rows = "SELECT id, id + 1 a, id + 2 b FROM range({0}00, {0}99)"
    append = f"INSERT INTO {table} {rows}"
    query = f"SELECT * FROM {table} WHERE id = 250"
    sql(f"""CREATE TABLE {table} (id LONG, a LONG, b LONG) USING delta
              TBLPROPERTIES (delta.checkpointInterval = 10);
            {";".join(append.format(n) for n in range(1, 13))}""")
    opening = {"GET hint": 1, "LIST": 1, "GET checkpoint": 1, "GET commit": 2, "GET checksum": 1}
    writing = {"LIST": 2, "PUT data": 1, "PUT commit": 1, "PUT checksum": 1}

    assert cost(proxy, lambda: sql(query)) == opening | {"GET data": 1}
    [listing] = [request for request in proxy.requests if kind(request) == "LIST"]
    assert re.search(rf"start-after=[^&]*{10:020}", listing.target)
    assert cost(proxy, lambda: sql(append.format(13))) == opening | writing | {"probe": 3}

    with serving(binary, warehouse) as url, connected(url) as spark:
        spark.sql(append.format(14))
        assert cost(proxy, lambda: spark.sql(append.format(15))) == writing
        frame = spark.sql(query)
        assert cost(proxy, frame.collect) == {"LIST": 1, "GET data": 1}
        assert cost(proxy, frame.collect) == {"LIST": 1}
        assert cost(proxy, lambda: spark.sql(query)) == {"LIST": 1}
        sql(append.format(16))
        catching_up = {"LIST": 1, "GET commit": 1, "GET checksum": 1}
        assert cost(proxy, lambda: spark.sql(query)) == catching_up


def test_a_plain_file_that_is_replaced_is_read_anew(s3, proxy, binary, warehouse):
    with serving(binary, warehouse) as url, connected(url) as spark:
        for value in range(3):
            file = pa.BufferOutputStream()
            pq.write_table(pa.table({"n": [value] * 9}), file)
            s3.write("f/rows.parquet", file.getvalue().to_pybytes())
            found = spark.read.parquet(f"{s3.url}/f").where(f"n = {value}")
            assert found.count() == 9


def test_a_text_file_is_fetched_ahead_of_its_reader(s3, proxy, sql):
    """No range after the first is answered until three are under way."""
    s3.write("f/rows.csv", b"".join(b"%d,%s\n" % (n, b"x" * 999) for n in range(40_000)))
    under_way, gate = [], threading.Event()

    def answer(request):
        if re.match("bytes=[1-9]", request.headers.get("range", "")):
            under_way.append(request)
            if len(under_way) >= 3:
                gate.set()
            assert gate.wait(30)
        return proxy.forward(request)

    proxy.answer = answer
    view = f"CREATE TEMP VIEW v (n LONG, text STRING) USING csv OPTIONS (path '{s3.url}/f')"
    assert sql(f"{view}; SELECT sum(n) n FROM v") == [{"n": sum(range(40_000))}]
    assert gate.is_set()


def test_a_writer_lists_the_whole_log_for_its_first_clean_up_only(s3, proxy, sql, table):
    sql(f"ALTER TABLE {table} SET TBLPROPERTIES (delta.checkpointInterval = 1)")
    append = f"INSERT INTO {table} VALUES (1);"

    def whole_listings(script):
        cost(proxy, lambda: sql(script))
        listings = [request for request in proxy.requests if kind(request) == "LIST"]
        return sum("start-after" not in request.target for request in listings)

    assert whole_listings(append * 4) == whole_listings(append) == 1


def test_vacuum_and_drop_delete_in_bulk(s3, proxy, sql):
    sql(f"""CREATE DATABASE d LOCATION '{s3.url}/d';
        CREATE TABLE d.t USING delta PARTITIONED BY (p) AS SELECT id, id p FROM range(40);
        DELETE FROM d.t WHERE p < 20""")
    unchecked = "spark.databricks.delta.retentionDurationCheck.enabled=false"
    for statement, left in [("VACUUM d.t RETAIN 0 HOURS", 20), ("DROP TABLE d.t", 0)]:
        asked = cost(proxy, lambda: sql(statement, conf=unchecked))  # noqa: B023
        assert (asked["POST "], asked["DELETE data"]) == (1, 0)
        assert len(s3.names("d/t/p=")) == left


def test_a_large_file_goes_up_in_parts(cloud, sql):
    sql(f"CREATE TABLE delta.`{cloud.url}/t` USING delta AS {LARGE}", conf=UNCOMPRESSED)
    assert cloud.rows("t") == sorted((f"{n}{'x' * 4000}",) for n in range(6000))


@pytest.mark.parametrize("step", ["PUT.*partNumber=2", "POST.*uploadId"])
def test_an_upload_that_fails_is_aborted(s3, proxy, sql, step):
    def answer(request):
        fails = re.match(step, request.method + request.target)
        return refusal(400, "InvalidPart") if fails else proxy.forward(request)

    proxy.answer = answer
    create = f"CREATE TABLE delta.`{s3.url}/t` USING delta AS {LARGE}"
    assert "InvalidPart" in sql(create, conf=UNCOMPRESSED, error="STORAGE_ERROR")
    begun = [r.path for r in proxy.requests if r.method == "POST" and "?uploads" in r.target]
    aborted = [r.path for r in proxy.requests if r.method == "DELETE" and r.status == 204]
    assert begun
    assert set(begun) == set(aborted)
    assert s3.names() == []


@pytest.mark.parametrize("manner", ["ignores", "rejects"])
def test_a_store_without_conditional_writes_is_only_read(s3, proxy, sql, table, manner):
    def answer(request):
        if request.method == "PUT" and "if-none-match" in request.headers:
            if manner == "rejects":
                return refusal(501, "NotImplemented")
            return 200, [("ETag", '"1"')], b""
        return proxy.forward(request)

    proxy.answer, before = answer, s3.names()
    proxy.requests.clear()
    refused = "UNSUPPORTED_FILE_SYSTEM.CONDITIONAL_WRITE"
    message = sql(f"INSERT INTO {table} VALUES (1)", "fs.s3a.attempts.maximum=1", refused)
    assert s3.url in message
    assert proxy.url in message
    assert not any(request.is_commit for request in proxy.requests)
    assert s3.names() == before
    assert sql(f"TABLE {table}") == [{"id": 0}]


@pytest.mark.parametrize(
    "replies",
    [["lost"], ["lost", (403, "ExpiredToken")], [(409, "Conflict")], [(503, "SlowDown")] * 2],
    ids=["lost", "lost then denied", "conflict", "throttled"],
)
def test_a_commit_lands_once_whatever_the_reply(s3, proxy, sql, table, replies):
    replies = list(replies)

    def answer(request):
        if not (request.is_commit and replies):
            return proxy.forward(request)
        if (reply := replies.pop(0)) != "lost":
            return refusal(*reply)
        proxy.forward(request)
        return refusal(500, "InternalError")

    proxy.answer = answer
    sql(f"INSERT INTO {table} VALUES (1)")
    assert not replies
    assert (s3.rows("t"), s3.table("t").version()) == ([(0,), (1,)], 1)


def test_a_catalog_change_whose_reply_is_lost_is_made_once(s3, proxy, bayou):
    def answer(request):
        reply = proxy.forward(request)
        is_lost = "if-none-match" in request.headers and reply[0] == 200
        return refusal(500, "InternalError") if is_lost else reply

    proxy.answer = answer
    script = "CREATE TABLE a USING delta AS SELECT 1 n; ALTER TABLE a RENAME TO b; TABLE b"
    assert bayou("--format=csv", "-e", script, warehouse=f"{s3.url}/w").stdout == "n\n1\n"


def test_every_page_of_a_listing_is_read(proxy, sql, table):
    sql(f"INSERT INTO {table} VALUES (1); INSERT INTO {table} VALUES (2)")
    pages = []

    def answer(request):
        if kind(request) != "LIST":
            return proxy.forward(request)
        if "continuation-token" not in request.target:
            files = re.findall(b"<Contents>.*?</Contents>", proxy.forward(request)[2])
            pages.extend([files[0], b"", *files[1:]])
        page = pages.pop(0)
        more = b"<NextContinuationToken>t</NextContinuationToken>" if pages else b""
        return 200, [], b"<ListBucketResult>%s%s</ListBucketResult>" % (page, more)

    proxy.answer = answer
    assert sql(f"SELECT sum(id) n FROM {table}") == [{"n": 3}]


def test_azure_is_not_asked_for_a_commit_of_our_own(azure, sql, monkeypatch):
    table = f"delta.`{azure.url}/t`"
    with Proxy(azure.port) as proxy:
        endpoint = azure.endpoint.replace(str(azure.port), str(proxy.port))
        export(monkeypatch, azure.environment() | {"AZURE_STORAGE_ENDPOINT": endpoint})
        script = f"CREATE TABLE {table} USING delta AS SELECT 1 id; TABLE {table}; TABLE {table}"
        assert cost(proxy, lambda: sql(script))["GET commit"] == 0


def test_a_commit_that_cannot_be_fetched_is_not_the_end_of_the_log(proxy, sql, table):
    sql(f"INSERT INTO {table} VALUES (1)")
    proxy.answer = lambda r: refusal(503, "SlowDown") if "1.json" in r.path else proxy.forward(r)
    assert "SlowDown" in sql(f"TABLE {table}", "fs.s3a.attempts.maximum=1", "STORAGE_ERROR")


def test_files_are_fetched_together_but_only_so_many(s3, proxy, sql, binary, warehouse):
    """Eighty queries ask for files at once, and none is answered until no more requests come."""
    sql(f"""CREATE TABLE f USING parquet LOCATION '{s3.url}/f' AS SELECT id FROM range(70)""")
    under_way, counts, gate = [], [0], threading.Event()

    def answer(request):
        under_way.append(request)
        counts.append(len(under_way))
        gate.wait()
        reply = proxy.forward(request)
        under_way.pop()
        return reply

    with serving(binary, warehouse) as url, connected(url) as spark, ThreadPoolExecutor(80) as pool:
        total = spark.sql(f"SELECT sum(id) FROM parquet.`{s3.url}/f`")
        proxy.answer = lambda it: answer(it) if kind(it) == "GET data" else proxy.forward(it)
        try:
            answers = [pool.submit(total.first) for _ in range(80)]
            eventually(lambda: max(counts) >= 64)
            time.sleep(2)
        finally:
            gate.set()
        assert {answer.result()[0] for answer in answers} == {2415}
    assert max(counts) == 64


def test_a_store_that_is_busy_for_long_is_waited_for(proxy, sql, table):
    refusals = iter([refusal(503, "SlowDown")] * 4)
    proxy.answer = lambda request: next(refusals, None) or proxy.forward(request)
    assert sql(f"SELECT * FROM {table}") == [{"id": 0}]


def test_files_that_a_bulk_delete_was_too_busy_for_are_sent_again(s3, proxy, sql, table):
    def answer(request):
        if b".parquet</Key>" not in request.body:
            return proxy.forward(request)
        proxy.answer = proxy.forward
        key = re.search(rb"<Key>.*?</Key>", request.body)[0]
        error = b"<Error>%s<Code>SlowDown</Code><Message>No.</Message></Error>" % key
        return 200, [], b"<DeleteResult>%s</DeleteResult>" % error

    sql(f"DELETE FROM {table}")
    proxy.answer = answer
    no_check = "spark.databricks.delta.retentionDurationCheck.enabled=false"
    sql(f"VACUUM {table} RETAIN 0 HOURS", conf=no_check)
    assert proxy.answer == proxy.forward
    assert not [name for name in s3.names() if name.endswith(".parquet")]


def test_the_requester_pays_as_the_tools_of_aws_spell_it(proxy, sql, table, monkeypatch):
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    proxy.requests.clear()
    assert sql(f"SELECT * FROM {table}") == [{"id": 0}]
    assert {request.headers["x-amz-request-payer"] for request in proxy.requests} == {"requester"}
