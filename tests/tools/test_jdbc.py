"""Spark's Connect JDBC driver, which is built on its client for Scala and Java."""

import os
import subprocess
from pathlib import Path

OPENS = [f"--add-opens=java.base/{it}=ALL-UNNAMED" for it in ("java.nio", "sun.util.calendar")]


def test_statements_and_queries(binary, tmp_path):
    folder = Path(os.environ["CLIENTS"], "4.1/pyspark/jars")
    jars = [*folder.glob("connect-repl/spark-connect-client-*.jar"), folder / "*"]
    statements = [
        "CREATE TABLE stock (id INT, name STRING, price DECIMAL(5, 2)) USING delta",
        "INSERT INTO stock VALUES (1, 'oar', 12.5), (2, 'net', NULL)",
        "UPDATE stock SET price = 3 WHERE id = 2",
        "SELECT *, DATE '2026-03-01' FROM stock ORDER BY id",
    ]
    serve = [binary, "serve", "--port=0", "--until-input-ends"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(serve, cwd=tmp_path, text=True, **pipes) as server:
        # With a token, the driver uses TLS for any host but this.
        url = server.stdout.readline().split()[-1].replace("127.0.0.1", "localhost")
        java = ["java", *OPENS, "-XX:TieredStopAtLevel=1", "-cp", os.pathsep.join(map(str, jars))]
        query = [Path(__file__).with_name("Query.java"), f"jdbc:{url}", *statements]
        done = subprocess.run(
            [*java, *query],
            capture_output=True,
            text=True,
            timeout=200,
            env={**os.environ, "SPARK_LOCAL_IP": "127.0.0.1"},
        )
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [
        "1|",
        "1|oar|12.50|2026-03-01|",
        "2|net|3.00|2026-03-01|",
        "stock",
    ]
