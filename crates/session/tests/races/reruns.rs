//! What a command sees when it runs again.

use super::{Race, class};
use crate::fixture::run;

const ADD_ONE: &str = "UPDATE t SET n = n + 1";

#[test]
fn two_merges_insert_a_new_key_once() {
    run(async {
        let race = Race::new().await;
        let upsert = "MERGE INTO t USING (SELECT 3 AS id, 30 AS n, 'c' AS p) s ON t.id = s.id \
                      WHEN MATCHED THEN UPDATE SET n = t.n + 1 WHEN NOT MATCHED THEN INSERT *";
        assert_eq!(race.losing_to(upsert, upsert).await.unwrap(), "1:1:0:0");
        assert_eq!(race.table().await, "1:10 2:20 3:31");
    });
}

#[test]
fn a_merge_keeps_the_rows_of_a_source_that_is_gone() {
    run(async {
        let race = Race::new().await;
        race.rows("CREATE TABLE s USING delta AS SELECT 1 AS id, 100 AS n").await;
        let merge =
            "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = t.n + s.n";
        race.losing_to(&format!("{ADD_ONE}; DROP TABLE s"), merge).await.unwrap();
        assert_eq!(race.table().await, "1:111 2:21");
    });
}

#[test]
fn a_subquery_of_another_table_keeps_its_rows() {
    run(async {
        for format in ["delta", "parquet"] {
            let race = Race::new().await;
            race.rows(&format!("CREATE TABLE s USING {format} AS SELECT 1 AS id")).await;
            let rival = format!("{ADD_ONE}; INSERT INTO s VALUES (2)");
            race.losing_to(&rival, "DELETE FROM t WHERE id IN (SELECT id FROM s)").await.unwrap();
            assert_eq!(race.table().await, "2:21", "{format}");
        }
    });
}

/// The rival changes only partition `b`, which the statement reads only through the query.
#[test]
fn a_query_of_the_target_conflicts_and_is_evaluated_again_by_any_route() {
    run(async {
        let race = Race::new().await;
        let link = race.path("link");
        std::os::unix::fs::symlink(race.path("t"), &link).unwrap();
        race.rows("ALTER TABLE t SET TBLPROPERTIES (delta.enableChangeDataFeed = true)").await;
        race.rows("CREATE VIEW v AS SELECT * FROM t; UPDATE t SET n = 20 WHERE id = 2").await;
        let mut n = 20;
        for query in [
            "SELECT max(n) AS n FROM v WHERE p = 'b'",
            "WITH a AS (SELECT n FROM t WHERE p = 'b' LIMIT 9) SELECT max(a.n) AS n FROM a, a b",
            "SELECT max(n) AS n FROM table_changes('t', 2) WHERE p = 'b'",
            &format!("SELECT max(n) AS n FROM delta.`{}` WHERE p = 'b'", link.display()),
        ] {
            for write in [
                format!("UPDATE t SET n = ({query}) WHERE p = 'a'"),
                format!(
                    "MERGE INTO t USING ({query}) s ON p = 'a' WHEN MATCHED THEN UPDATE SET n = s.n"
                ),
            ] {
                race.losing_to(&format!("{ADD_ONE} WHERE p = 'b'"), &write).await.unwrap();
                n += 1;
                assert_eq!(race.table().await, format!("1:{n} 2:{n}"), "{write}");
            }
        }
    });
}

#[test]
fn past_its_deadline_a_statement_reports_the_conflict() {
    run(async {
        let race = Race::new().await;
        let update = format!("SET bayou.conflicts.rerunSeconds = 0; {ADD_ONE}");
        assert_eq!(class(race.losing_to(ADD_ONE, &update).await), "DELTA_CONCURRENT_APPEND");
        assert_eq!(race.table().await, "1:11 2:21");
    });
}

/// The columns change places while the loser deletes the files of its first attempt.
#[test]
fn a_statement_does_not_run_again_past_a_change_of_definition() {
    run(async {
        let race = Race::new().await;
        let rival = race.rival.clone();
        race.store.before_deletion(async move {
            drop(rival.sql("ALTER TABLE t ALTER COLUMN n FIRST").await.unwrap());
        });
        assert_eq!(class(race.losing_to(ADD_ONE, ADD_ONE).await), "DELTA_METADATA_CHANGED");
        assert_eq!(race.table().await, "1:11 2:21");
    });
}
