//! What SQL text cannot say: several sessions at once, and plans given as values.

use std::sync::Arc;

use arrow::datatypes::DataType;
use bayou_session::{Session, Warehouse};
use bayou_types::ErrorKind;
use futures::future::join_all;

use crate::fixture::{Fixture, json_rows, run};

async fn rows(session: &Session, script: &str) -> Vec<String> {
    json_rows(session.sql(script).await.unwrap()).await.unwrap()
}

#[test]
fn sessions_share_tables_and_nothing_else() {
    run(async {
        let fixture = Fixture::new();
        let (one, other) = (fixture.session(), fixture.session());
        let script = "CREATE DATABASE d; USE d; SET k=v; CREATE TEMP VIEW v AS SELECT 1 AS a;
                      CREATE TABLE t USING delta AS SELECT * FROM v";
        rows(&one, script).await;

        assert_eq!(rows(&other, "SELECT * FROM d.t").await, [r#"{"a":1}"#]);
        assert_eq!(rows(&other, "SHOW TABLES").await, [""; 0]);
        assert_eq!((one.setting("k"), other.setting("k")), (Some("v".into()), None));
    });
}

#[test]
fn a_schema_is_known_without_running_the_query() {
    run(async {
        let session = Fixture::new().session();
        let query =
            bayou_spark::parse_query("SELECT id AS a, 1 DIV id AS a FROM range(2)").unwrap();

        let schema = session.schema(&query).await.unwrap();
        let columns =
            schema.fields().iter().map(|field| (field.name().as_str(), field.data_type()));
        assert_eq!(columns.collect::<Vec<_>>(), [("a", &DataType::Int64); 2]);

        let error = session.query(&query).await.unwrap().discard().await.unwrap_err();
        assert_eq!((error.kind, &*error.class), (ErrorKind::Invalid, "DIVIDE_BY_ZERO"));
    });
}

#[test]
fn rows_come_from_the_version_at_which_the_query_began() {
    run(async {
        let fixture = Fixture::new();
        let session = fixture.session();
        rows(&session, "CREATE TABLE t USING delta AS SELECT 1 AS a").await;
        let begun = session.sql("SELECT * FROM t").await.unwrap();
        rows(&session, "UPDATE t SET a = 2").await;

        assert_eq!(json_rows(begun).await.unwrap(), [r#"{"a":1}"#]);
    });
}

#[test]
fn a_table_that_another_process_recreated_is_read_afresh() {
    run(async {
        let fixture = Fixture::new();
        let folder = fixture.folder.path().join("warehouse");
        let (session, elsewhere) =
            (fixture.session(), Warehouse::open(folder.to_str().unwrap(), None));
        rows(&session, "CREATE TABLE t USING delta AS SELECT 1 AS a; SELECT * FROM t").await;
        let script = "DROP TABLE t; CREATE TABLE t USING delta AS SELECT 'x' AS b";
        rows(&Session::new(&elsewhere.unwrap()), script).await;

        assert_eq!(rows(&session, "SELECT * FROM t").await, [r#"{"b":"x"}"#]);
    });
}

#[test]
fn concurrent_updates_of_one_row_all_count() {
    run(async {
        let fixture = Fixture::new();
        let session = Arc::new(fixture.session());
        rows(&session, "CREATE TABLE t USING delta AS SELECT 0 AS n").await;
        let updates = (0..4).map(|_| Arc::clone(&session)).map(|session| {
            tokio::spawn(async move { rows(&session, "UPDATE t SET n = n + 1").await })
        });
        for outcome in join_all(updates).await {
            assert_eq!(outcome.unwrap(), [r#"{"num_affected_rows":1}"#]);
        }

        assert_eq!(rows(&session, "SELECT n FROM t").await, [r#"{"n":4}"#]);
    });
}
