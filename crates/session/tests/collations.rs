//! Collated columns, which only another engine can create.

use bayou_session::Session;
use bayou_types::Result;

use crate::fixture::{self, Fixture, json_rows};

async fn rows(session: &Session, sql: &str) -> Result<Vec<String>> {
    json_rows(session.sql(sql).await?).await
}

/// A session with a table `t`, in which `c` and `s.inner` ignore case.
async fn collated(fixture: &Fixture) -> Session {
    let (session, folder) = (fixture.session(), fixture.folder.path().join("t"));
    let create = format!(
        "CREATE TABLE t (id INT, c STRING COMMENT 'c', s STRUCT<inner: STRING COMMENT 'inner', \
         other: STRING>) USING delta LOCATION '{}'",
        folder.display()
    );
    rows(&session, &create).await.unwrap();
    rows(&session, "INSERT INTO t VALUES (1, 'A', struct('B', 'c'))").await.unwrap();
    let first = std::fs::read_to_string(folder.join(format!("_delta_log/{:020}.json", 0))).unwrap();
    let metadata = first.lines().find(|line| line.starts_with(r#"{"metaData""#)).unwrap();
    let metadata = ["c", "inner"].iter().fold(metadata.to_owned(), |json, name| {
        let collation = format!(r#"\"__COLLATIONS\":{{\"{name}\":\"spark.UTF8_LCASE\"}}"#);
        json.replace(&format!(r#"\"comment\":\"{name}\""#), &collation)
    });
    std::fs::write(folder.join(format!("_delta_log/{:020}.json", 2)), metadata).unwrap();
    session
}

#[test]
fn a_collated_column_can_be_passed_along_or_cast() {
    fixture::run(async {
        let fixture = Fixture::new();
        let session = collated(&fixture).await;
        let sql = "SELECT c, s.inner FROM (SELECT * FROM t UNION ALL SELECT * FROM t) \
                   WHERE c IS NOT NULL AND s.other = 'c' AND CAST(c AS STRING) = 'A' ORDER BY id";
        assert_eq!(rows(&session, sql).await.unwrap(), [r#"{"c":"A","inner":"B"}"#; 2]);
    });
}

#[test]
fn whatever_depends_on_a_collation_is_refused() {
    fixture::run(async {
        let fixture = Fixture::new();
        let session = collated(&fixture).await;
        for sql in [
            "SELECT id FROM t WHERE c = 'a'",
            "SELECT id FROM t WHERE s.inner LIKE 'b'",
            "SELECT id FROM t WHERE c BETWEEN 'a' AND 'b'",
            "SELECT id FROM t WHERE 'a' IN (SELECT c FROM t)",
            "SELECT id FROM t WHERE (SELECT c FROM t) = 'a'",
            "SELECT id FROM t WHERE EXISTS (SELECT 1 WHERE c = 'a')",
            "SELECT id FROM (SELECT id, c AS renamed FROM t) WHERE renamed > 'a'",
            "SELECT id FROM (SELECT id, s.* FROM t) WHERE `inner` = 'b'",
            "SELECT * FROM (SELECT 'x' AS c UNION ALL SELECT c FROM t) WHERE c = 'a'",
            "SELECT * FROM t JOIN t AS u USING (c)",
            "SELECT * FROM t ORDER BY 2",
            "SELECT * FROM t ORDER BY s",
            "SELECT DISTINCT * FROM t",
            "SELECT count(*) FROM t GROUP BY c",
            "SELECT 'a' EXCEPT SELECT c FROM t",
            "SELECT max(c) FROM t",
            "SELECT rank() OVER (ORDER BY c) FROM t",
            "SELECT count(*) OVER (PARTITION BY c) FROM t",
            "SELECT contains(c, 'a') FROM t",
            "SELECT transform(array(1), x -> c) FROM t",
            "SELECT * FROM (SELECT id, c FROM t) UNPIVOT (v FOR k IN (c)) WHERE v = 'a'",
            "SELECT * FROM (SELECT id, c FROM t) PIVOT (count(*) FOR c IN ('a'))",
        ] {
            let class = rows(&session, sql).await.map_err(|error| error.class);
            assert_eq!(class, Err("UNSUPPORTED_FEATURE.COLLATION".into()), "{sql}");
        }
    });
}
