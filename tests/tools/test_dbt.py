"""A dbt project with `method: session`, built twice."""

import json
import shutil
import sys
from pathlib import Path

DBT = Path(sys.executable).with_name("dbt")
DAYS = ["--event-time-start", "2026-03-01", "--event-time-end", "2026-03-04"]
SINCE = ["--vars", "since: '2026-03-02'"]
SECOND_DAY = """id,day,status,amount,updated_at
1,2026-03-01,open,10.5,2026-03-01 08:00:00
2,2026-03-01,paid,20.0,2026-03-01 09:00:00
3,2026-03-02,paid,5.25,2026-03-03 07:00:00
4,2026-03-03,open,8.0,2026-03-03 11:00:00
"""


def test_seeds_models_snapshots_tests_and_docs(run, rows, tmp_path):
    shutil.copytree(Path(__file__).with_name("shop_dbt"), tmp_path, dirs_exist_ok=True)
    assert "ERROR=0 SKIP=0" in run(DBT, "build", *DAYS)
    (tmp_path / "seeds/orders.csv").write_text(SECOND_DAY)
    assert "ERROR=0 SKIP=0" in run(DBT, "build", *DAYS, *SINCE)

    latest = [(1, "open"), (2, "paid"), (3, "paid"), (4, "open")]
    for table in ("merged", "overwritten", "batched"):
        assert rows(f"shop.db/{table}", "id", "status") == latest, table
    assert rows("shop.db/appended", "id", "status") == sorted([*latest, (3, "open")])
    assert rows("shop.db/merged", "id", "amount") == [(1, None), (2, None), (3, 5.25), (4, 8.0)]
    assert [count for _, count in rows("shop.db/by_day", "day", "orders")] == [2, 1, 1]
    history = rows("shop.db/history", "id", "status", "dbt_valid_to")
    assert [row[:2] for row in history if row[2] is None] == latest
    assert [row[:2] for row in history if row[2]] == [(3, "open")]
    assert len(list(tmp_path.glob("spark-warehouse/shop.db/overwritten_parquet/day=*"))) == 3

    run(DBT, "docs", "generate")
    nodes = json.loads((tmp_path / "target/catalog.json").read_text())["nodes"]
    assert list(nodes["model.shop.merged"]["columns"]) == ["id", "status", "amount"]
    assert nodes["model.shop.recent"]["metadata"]["type"] == "view"

    (tmp_path / "seeds/orders.csv").write_text(SECOND_DAY.replace("open", "lost"))
    assert "FAIL 1" in run(DBT, "build", "--select", "+merged", *SINCE, code=1)
