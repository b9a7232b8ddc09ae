//! Which of two writers fails, and which races both win.

use super::{Race, class};
use crate::fixture::run;

const NO_RERUNS: &str = "SET bayou.conflicts.rerunSeconds = 0";

#[test]
fn the_later_overwrite_fails_and_takes_its_files_back() {
    run(async {
        let race = Race::new().await;
        let overwrite = |n| format!("INSERT OVERWRITE t PARTITION (p = 'a') VALUES (1, {n})");
        assert_eq!(
            class(race.losing_to(&overwrite(11), &overwrite(12)).await),
            "DELTA_CONCURRENT_APPEND"
        );
        assert_eq!(race.table().await, "1:11 2:20");
        assert_eq!(race.files("t").await.len(), 3);
    });
}

#[test]
fn merges_into_different_partitions_do_not_conflict() {
    run(async {
        let race = Race::new().await;
        let merge = |p| {
            format!(
                "{NO_RERUNS}; MERGE INTO t USING range(3) s ON t.id = s.id AND t.p = '{p}' \
                 WHEN MATCHED THEN UPDATE SET n = n + 1"
            )
        };
        race.losing_to(&merge("a"), &merge("b")).await.unwrap();
        assert_eq!(race.table().await, "1:11 2:21");
    });
}

#[test]
fn optimize_lands_beside_an_append_and_never_brings_a_deleted_row_back() {
    run(async {
        let race = Race::new().await;
        race.rows("INSERT INTO t VALUES (3, 30, 'a')").await;
        let optimize = format!("{NO_RERUNS}; OPTIMIZE t");
        race.losing_to("INSERT INTO t VALUES (4, 40, 'a')", &optimize).await.unwrap();
        race.losing_to("DELETE FROM t WHERE id = 3", "RESET; OPTIMIZE t").await.unwrap();
        assert_eq!(race.table().await, "1:10 2:20 4:40");
        assert_eq!(race.rows("SELECT numFiles FROM (DESCRIBE DETAIL t)").await, "2");
    });
}

#[test]
fn a_new_schema_constraint_or_protocol_fails_every_write() {
    run(async {
        for (change, write, error) in [
            ("ADD COLUMN c INT", "INSERT INTO t VALUES (3, -1, 'a')", "DELTA_METADATA_CHANGED"),
            ("ADD CONSTRAINT c CHECK (n > 0)", "UPDATE t SET n = -1", "DELTA_PROTOCOL_CHANGED"),
            (
                "SET TBLPROPERTIES (delta.minWriterVersion = 4)",
                "DELETE FROM t",
                "DELTA_PROTOCOL_CHANGED",
            ),
        ] {
            let race = Race::new().await;
            // The clash over files, which comes first, would have had the write run again.
            let rival = format!("UPDATE t SET n = n + 1; ALTER TABLE t {change}");
            assert_eq!(class(race.losing_to(&rival, write).await), error);
            assert_eq!(race.table().await, "1:11 2:21");
        }
    });
}

#[test]
fn no_identity_value_is_drawn_twice() {
    run(async {
        let race = Race::new().await;
        race.rows("CREATE TABLE i (id BIGINT GENERATED ALWAYS AS IDENTITY, n INT) USING delta")
            .await;
        let insert = |n| format!("INSERT INTO i (n) VALUES ({n})");
        assert_eq!(class(race.losing_to(&insert(1), &insert(2)).await), "DELTA_METADATA_CHANGED");
        race.ours.sql(&insert(3)).await.unwrap();
        assert_eq!(race.rows("SELECT count(DISTINCT id), sum(n) FROM i").await, "2:4");
    });
}

#[test]
fn a_racing_duplicate_of_a_batch_is_skipped() {
    run(async {
        let race = Race::new().await;
        let merge = "MERGE INTO t USING range(1) ON t.n = 11 WHEN MATCHED THEN UPDATE SET n = 12";
        for (version, write, answer) in [
            (1, "INSERT INTO t VALUES (3, 30, 'a')", ""),
            (2, "UPDATE t SET n = n + 1", "0"),
            (3, merge, "0:0:0:0"),
            (4, "DELETE FROM t WHERE id = 2", "0"),
            (5, "REPLACE TABLE t USING delta AS SELECT id, n + 1 AS n FROM t", ""),
        ] {
            let batch = format!(
                "{NO_RERUNS}; SET spark.databricks.delta.write.txnAppId = job; \
                 SET spark.databricks.delta.write.txnVersion = {version}; {write}"
            );
            assert_eq!(race.losing_to(&batch, &batch).await.unwrap(), answer);
        }
        assert_eq!(race.table().await, "1:13 3:32");
        assert_eq!(race.rows("SELECT count(*) FROM (DESCRIBE HISTORY t)").await, "6");
    });
}

#[test]
fn a_write_from_its_own_table_fails_rather_than_lose_a_rival_row() {
    run(async {
        for write in [
            "INSERT INTO t SELECT * FROM t",
            "CREATE OR REPLACE TABLE t USING delta AS SELECT * FROM t",
        ] {
            let race = Race::new().await;
            let outcome = race.losing_to("INSERT INTO t VALUES (3, 30, 'a')", write).await;
            assert_eq!(class(outcome), "DELTA_CONCURRENT_APPEND");
            assert_eq!(race.table().await, "1:10 2:20 3:30");
        }
    });
}
