"""Secrets stay out of what is stored and shown, and no safeguard is asked for in vain."""

from pathlib import Path

import pytest
from clouds import Proxy
from frames import save
from pyspark.errors import PySparkException
from servers import connected, serving

KEY = "0123456789abcdef"


def test_keys_and_bound_secrets_stay_out_of_the_log(spark, path):
    table = f"delta.`{path}`"
    spark.sql(f"CREATE TABLE {table} USING delta AS SELECT 'a' s, aes_encrypt('x', '{KEY}') b")
    spark.sql(f"UPDATE {table} SET s = 'b' WHERE string(aes_decrypt(b, '{KEY}')) = 'x'")
    spark.sql(f"DELETE FROM {table} WHERE s <> :password", {"password": KEY})
    row = spark.sql("SELECT 'c' s, binary(NULL) b")
    save(row, path, "overwrite", replaceWhere=f"aes_decrypt(b, '{KEY}') IS NULL")
    log = [file.read_text() for file in Path(path, "_delta_log").glob("*.json")]
    assert len(log) == 4
    assert not any(KEY in commit for commit in log)


def test_properties_that_hold_secrets_are_not_shown(sql):
    sql(f"CREATE TABLE t (id INT) USING delta TBLPROPERTIES (password '{KEY}', team 'sales')")
    kinds = "EXTENDED", "DETAIL", "HISTORY"
    for statement in "SHOW TBLPROPERTIES t", *(f"DESCRIBE {what} t" for what in kinds):
        shown = str(sql(statement))
        assert "sales" in shown
        assert KEY not in shown


def test_data_puts_no_terminal_code_in_a_message(sql):
    assert "\x1b" not in sql("SELECT int(chr(27) || '[2J')", error="CAST_INVALID_INPUT")


@pytest.mark.parametrize(
    "setting",
    [
        "spark.hadoop.parquet.encryption.footer.key=k",
        "spark.delta.logStore.s3a.impl=io.delta.storage.S3DynamoDBLogStore",
        "hive.metastore.uris=thrift://127.0.0.1:1",
    ],
)
def test_a_safeguard_that_bayou_lacks_is_refused(sql, spark, setting):
    sql("SELECT 1", conf=setting, error="UNSUPPORTED_FEATURE.SETTING")
    key, value = setting.split("=")
    sql(f"CREATE TABLE t (a INT) TBLPROPERTIES ('{key}' '{value}')", error="UNSUPPORTED_FEATURE")
    with pytest.raises(PySparkException, match=r"UNSUPPORTED_FEATURE.SETTING"):
        spark.conf.set(key, value)


def test_a_server_signs_nothing_for_an_endpoint_that_a_client_chose(s3, proxy, binary, warehouse):
    with serving(binary, warehouse) as url, connected(url) as spark, Proxy(s3.port) as other:
        spark.range(1).write.parquet(f"{s3.url}/t")
        spark.conf.set("fs.s3a.endpoint", other.url)
        with pytest.raises(PySparkException, match="STORAGE_ACCESS_DENIED"):
            spark.read.parquet(f"{s3.url}/t").collect()
        assert not other.requests

        keys = s3.environment()
        spark.conf.set("fs.s3a.access.key", keys["AWS_ACCESS_KEY_ID"])
        spark.conf.set("fs.s3a.secret.key", keys["AWS_SECRET_ACCESS_KEY"])
        assert spark.read.parquet(f"{s3.url}/t").count() == 1
        assert other.requests
