"""The jobs of shapes.py. `pick(n, salt, count)` is a number below `count` that looks random."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from deltalake import DeltaTable, write_deltalake


def parquet(reader: Any, folder: str) -> Any:
    return reader.parquet(f"{folder}/s.parquet")


@dataclass(frozen=True)
class Job:
    data: str
    """DuckDB's statements that write the files into {dir}."""
    sql: str
    """A query on the source `s`, or after a write on the table `t`."""
    duckdb: str = ""
    read: Callable[[Any, str], Any] = parquet
    write: Callable[[Any, str], object] | None = None
    deltalake: Callable[[Any, str], object] | None = None


def each(template: str, count: int) -> str:
    return ", ".join(template.replace("#", str(number)) for number in range(count))


def copy(columns: str, rows: int, file: str = "s.parquet", options: str = "") -> str:
    return f"COPY (SELECT {columns} FROM range({rows}) r(n)) TO '{{dir}}/{file}' {options};"


def same_sql(data: str, sql: str, source: str = "'{dir}/s.parquet'", **fields: Any) -> Job:
    return Job(data, sql, f"WITH s AS (FROM {source}) FROM ({sql})", **fields)


def merge_on_spark(spark: Any, table: str) -> None:
    actions = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
    spark.sql(f"MERGE INTO delta.`{table}` t USING s ON {ACCOUNT_KEY} {actions}").collect()


def merge_on_deltalake(rows: Any, table: str) -> None:
    merger = DeltaTable(table).merge(rows, ACCOUNT_KEY, source_alias="s", target_alias="t")
    merger.when_matched_update_all().when_not_matched_insert_all().execute()


def accounts(number: str, salt: int) -> str:
    features = each(f"if(pick(n, #, 3) = 0, pick(n, # + {salt}, 5000) / 8, NULL) AS f#", 150)
    return f"'tenant-' || {number} % 50 AS tenant, 'account-' || {number} AS account, {features}"


ACCOUNT_KEY = "t.tenant = s.tenant AND t.account = s.account"
WORD = (
    "['Über', 'naïve', 'Дом', '東京', 'the', 'Data', 'río'][pick(n, i, 7) + 1] || pick(n, -i, 900)"
)
TIME = "TIMESTAMP '2024-01-01' + to_seconds(n // 4)"
REQUEST = r'^(\S+) - - \[([^]]+)\] "(\w+) (\S+) [^"]*" (\d+) (\d+)'
VISITS = """SELECT count(*), max(visit), sum(visit) FROM (
    SELECT sum(is_new) OVER (PARTITION BY person ORDER BY second) AS visit FROM (
      SELECT *, CASE WHEN second - lag(second) OVER (PARTITION BY person ORDER BY second) < 90000
        THEN 0 ELSE 1 END AS is_new FROM s))"""


def requests(pattern: str, parse: str, source: str) -> str:
    part = f"regexp_extract(value, '{pattern}', {{}})".format
    return f"""SELECT hour({parse.format(part(2))}) AS h, {part(3)} AS verb, count(*),
        sum(CAST({part(6)} AS BIGINT)) FROM {source} WHERE {part(5)} <> '404'
        GROUP BY 1, 2 ORDER BY 1, 2"""


JOBS = {
    "wide_csv": same_sql(
        copy(each("pick(n, #, 1000000) / 1000 AS c#", 300), 60_000, "s.csv"),
        f"SELECT {each('sum(c#)', 300)} FROM s",
        "'{dir}/s.csv'",
        read=lambda reader, folder: reader.csv(f"{folder}/s.csv", header=True, inferSchema=True),
    ),
    "multiline_csv": same_sql(
        copy(
            f"""n, [{WORD} for i in range(12)].array_to_string(' ')
                || chr(10) || 'said "' || n || '"; end' AS note""",
            800_000,
            "s.csv",
            "(DELIMITER ';')",
        ),
        "SELECT count(*), sum(n), sum(length(note)) FROM s",
        "'{dir}/s.csv'",
        read=lambda reader, folder: reader.csv(
            f"{folder}/s.csv", "n LONG, note STRING", ";", header=True, multiLine=True, escape='"'
        ),
    ),
    "small_jsons": same_sql(
        copy(
            """n, n // 100 AS part,
                {'kind': 'k' || pick(n, 1, 9), 'level': pick(n, 2, 99)} AS reading""",
            300_000,
            "s",
            "(FORMAT json, PARTITION_BY part)",
        ),
        "SELECT reading.kind, count(*), sum(reading.level) FROM s GROUP BY 1 ORDER BY 1",
        "read_json('{dir}/s/*/*.json')",
        read=lambda reader, folder: reader.json(f"{folder}/s"),
    ),
    "access_log": Job(
        copy(
            f"""format('10.{{}}.{{}}.7 - - [{{}}] "{{}} /items/{{}} HTTP/1.1" {{}} {{}}',
                pick(n, 1, 250), pick(n, 2, 250), strftime({TIME}, '%d/%b/%Y:%H:%M:%S'),
                ['GET', 'PUT', 'POST'][pick(n, 3, 3) + 1], pick(n, 4, 99999),
                [200, 200, 304, 404][pick(n, 5, 4) + 1], pick(n, 6, 50000))""",
            1_000_000,
            "s.log",
            "(FORMAT csv, HEADER false, QUOTE '')",
        ),
        requests(REQUEST.replace("\\", "\\\\"), "to_timestamp({}, 'dd/MMM/yyyy:HH:mm:ss')", "s"),
        requests(
            REQUEST,
            "strptime({}, '%d/%b/%Y:%H:%M:%S')",
            "read_csv('{dir}/s.log', header = false, quote = '', columns = {value: 'TEXT'})",
        ),
        read=lambda reader, folder: reader.text(f"{folder}/s.log"),
    ),
    "sensors": same_sql(
        copy(f"pick(n, 1, 500) AS sensor, {TIME} AS ts, sin(n) * 40 AS level", 12_000_000),
        """SELECT count(*), sum(low), sum(mean), sum(spread) FROM (
            SELECT min(level) AS low, avg(level * level) AS mean, stddev_pop(level) AS spread
            FROM s GROUP BY sensor, date_trunc('hour', ts))""",
    ),
    "embeddings": Job(
        copy("n, [(pick(n, i, 2000) / 1000 - 1)::FLOAT for i in range(128)] AS v", 150_000),
        """SELECT n FROM s ORDER BY aggregate(
            zip_with(v, reverse(v), (a, b) -> double(a) * b), 0D, (sum, x) -> sum + x) LIMIT 10""",
        """SELECT n FROM '{dir}/s.parquet'
            ORDER BY list_dot_product(v::DOUBLE[], list_reverse(v)::DOUBLE[]) LIMIT 10""",
    ),
    "word_count": Job(
        copy(f"[{WORD} for i in range(200)].array_to_string(' ') AS body", 50_000),
        """SELECT word, count(*) FROM (SELECT explode(split(lower(body), ' ')) AS word FROM s)
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20""",
        """SELECT word, count(*) FROM (
            SELECT unnest(split(lower(body), ' ')) AS word FROM '{dir}/s.parquet')
            GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 20""",
    ),
    "attributes": same_sql(
        copy(
            """map_from_entries([('key' || i, 'value' || pick(n, i, 40))
                for i in range(12) if pick(n, -i, 3) > 0]) AS tags""",
            1_500_000,
        ),
        """SELECT tags['key3'], count(*), count(tags['key9']) FROM s
            WHERE tags['key3'] > tags['key7'] GROUP BY 1 ORDER BY 1""",
    ),
    "visits": same_sql(
        copy("md5(pick(n, 1, 60000)::TEXT) AS person, n AS second", 3_000_000), VISITS
    ),
    "wide_merge": Job(
        copy(accounts("n", 200), 300_000, "base.parquet") + copy(accounts("(n * 21)", 400), 15_000),
        f"SELECT count(*), {each('sum(f#)', 150)} FROM t",
        write=merge_on_spark,
        deltalake=merge_on_deltalake,
    ),
    "blobs": Job(
        copy(
            "n, unhex([md5(n || '-' || i) for i in range(1000)].array_to_string('')) AS b", 12_000
        ),
        "SELECT count(*), bit_xor(hash(n, b)) FROM t",
        write=lambda spark, table: spark.table("s").write.format("delta").save(table),
        deltalake=lambda rows, table: write_deltalake(table, rows),
    ),
}
