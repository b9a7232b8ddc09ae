//! Domain metadata, and the two features that keep their state in it: row tracking and clustering.

use arrow::datatypes::DataType;
use bayou_log::{Action, Add, Metadata, Transaction, Version};
use bayou_types::Result;
use serde_json::json;

use crate::fixture::*;

const TRACKED: (&str, &str) = ("delta.enableRowTracking", "true");

async fn set(mut txn: Transaction, domain: &str, value: Option<&str>) -> Result<Version> {
    txn.set_domain(domain, value.map(str::to_owned));
    txn.commit(operation("WRITE"), Vec::new()).await
}

/// Each live file's base row id and commit version.
async fn ids(table: &Table) -> Vec<Option<(i64, i64)>> {
    let mut files = table.reopen().await.unwrap().files(None).await.unwrap();
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files.iter().map(|file| file.base_row_id.zip(file.default_row_commit_version)).collect()
}

async fn mark(table: &Table) -> Option<i64> {
    let snapshot = table.reopen().await.unwrap();
    let domain: serde_json::Value =
        serde_json::from_str(snapshot.domain("delta.rowTracking")?).unwrap();
    domain["rowIdHighWaterMark"].as_i64()
}

#[tokio::test]
async fn writers_conflict_only_over_the_same_domain_and_a_removal_repeats_it() {
    let refusal = class(set(Table::create(&[]).await.begin().await, "a", Some("1")).await);
    assert_eq!(refusal, "DELTA_DOMAIN_METADATA_NOT_SUPPORTED");
    let table = Table::create(&[("delta.feature.domainMetadata", "supported")]).await;
    let (t1, t2, t3) = (table.begin().await, table.begin().await, table.begin().await);
    set(t1, "a", Some("1")).await.unwrap();
    set(t2, "b", Some("2")).await.unwrap();
    assert_eq!(class(set(t3, "a", Some("3")).await), "DELTA_CONCURRENT_TRANSACTION");
    set(table.begin().await, "a", None).await.unwrap();
    assert_eq!(
        table.actions(3, "domainMetadata"),
        [json!({ "domain": "a", "configuration": "1", "removed": true })]
    );
    let snapshot = table.reopen().await.unwrap();
    assert_eq!((snapshot.domain("a"), snapshot.domain("b")), (None, Some("2")));
}

#[tokio::test]
async fn the_loser_of_a_race_numbers_its_rows_again() {
    let table = Table::create(&[TRACKED, ("delta.checkpointInterval", "2")]).await;
    let loser = table.begin().await;
    table.append_rows("a", 10).await;
    let files = [counted("b", 0), counted("c", 5)].map(Action::Add).into();
    loser.commit(operation("WRITE"), files).await.unwrap();
    assert_eq!(table.actions(2, "commitInfo")[0]["tags"]["delta.rowTracking.preserved"], "true");
    table.delete_commits(0..=2);
    assert_eq!(ids(&table).await, [Some((0, 1)), Some((10, 2)), Some((10, 2))]);
    assert_eq!(mark(&table).await, Some(14));
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_writers_never_share_a_row_id_or_a_timestamp() {
    let table = Table::create(&[TRACKED, ("delta.enableInCommitTimestamps", "true")]).await;
    let paths: Vec<_> = (0..12).map(|n| format!("f{n}")).collect();
    futures::future::join_all(paths.iter().map(|path| table.append_rows(path, 3))).await;
    let mut found = ids(&table).await;
    found.sort();
    assert_eq!(found, (0..12).map(|n| Some((3 * n, n + 1))).collect::<Vec<_>>());
    assert!(
        table.log.history(None).await.unwrap().is_sorted_by(|a, b| a.1.timestamp > b.1.timestamp)
    );
}

#[tokio::test]
async fn a_file_that_is_added_again_keeps_its_ids_and_new_ones_stay_above_them() {
    let table = Table::create(&[TRACKED, ("delta.enableDeletionVectors", "true")]).await;
    table.append_rows("a", 10).await;
    table.mark(table.begin().await, "a", &[1]).await.unwrap();
    assert_eq!(table.actions(2, "remove")[0]["baseRowId"], 0);
    assert!(table.actions(2, "domainMetadata").is_empty());
    let cloned =
        Add { base_row_id: Some(100), default_row_commit_version: Some(0), ..counted("c", 5) };
    table.commit(vec![Action::Add(counted("b", 1)), Action::Add(cloned)]).await;
    assert_eq!(ids(&table).await, [Some((0, 1)), Some((105, 3)), Some((100, 0))]);
}

#[tokio::test]
async fn enabling_row_tracking_numbers_the_files_that_are_there() {
    let table = Table::create(&[("delta.appendOnly", "true")]).await;
    table.append_rows("a", 10).await;
    let mut overtaken = table.begin().await;
    overtaken.update_metadata(with_properties(table.metadata().await, &[TRACKED])).unwrap();
    table.append_rows("b", 5).await;
    assert!(overtaken.commit(operation("ALTER"), Vec::new()).await.unwrap_err().is_file_conflict());

    table.set(&[("delta.feature.rowTracking", "supported")]).await.unwrap();
    table.append_rows("c", 1).await;
    assert_eq!(table.metadata().await.row_id_columns(), None);
    table.set(&[TRACKED]).await.unwrap();
    assert_eq!(ids(&table).await, [Some((1, 5)), Some((11, 5)), Some((0, 4))]);
    assert!(table.actions(5, "add").iter().all(|add| add["dataChange"] == false));

    let columns = table.metadata().await.row_id_columns().unwrap();
    table.set(&[("delta.appendOnly", "false")]).await.unwrap();
    table.replace(metadata(&[])).await.unwrap();
    assert_eq!(
        (table.metadata().await.row_id_columns(), mark(&table).await),
        (Some(columns), Some(15))
    );
}

#[tokio::test]
async fn rows_need_a_count_to_be_numbered_unless_tracking_is_suspended() {
    let table = Table::create(&[TRACKED]).await;
    let uncounted =
        table.begin().await.commit(operation("WRITE"), vec![Action::Add(file("a", "a"))]).await;
    assert_eq!(class(uncounted), "DELTA_ROW_ID_ASSIGNMENT_WITHOUT_STATS");
    let suspended = ("delta.rowTrackingSuspended", "true");
    assert_eq!(
        class(table.set(&[suspended]).await),
        "DELTA_ROW_TRACKING_ILLEGAL_PROPERTY_COMBINATION"
    );
    table.set(&[suspended, (TRACKED.0, "false")]).await.unwrap();
    table.append("a").await;
    assert_eq!((ids(&table).await, mark(&table).await), (vec![None], None));
}

async fn cluster(table: &Table, columns: &[&str]) -> Result<Version> {
    let mut txn = table.begin().await;
    txn.set_clustering(&columns.iter().map(|name| names(&[name])).collect::<Vec<_>>())?;
    txn.commit(operation("CLUSTER BY"), Vec::new()).await
}

async fn clusterable() -> Table {
    let columns =
        schema(&[("a", DataType::Int32), ("flag", DataType::Boolean), ("late", DataType::Utf8)]);
    let properties =
        [("delta.columnMapping.mode", "name"), ("delta.dataSkippingNumIndexedCols", "2")];
    let table = Table::absent();
    table.create_with(with_properties(unpartitioned(&columns), &properties)).await.unwrap();
    table
}

#[tokio::test]
async fn clustering_columns_are_logged_physically_and_guarded() {
    let table = clusterable().await;
    assert_eq!(table.reopen().await.unwrap().clustering_columns().unwrap(), None);
    cluster(&table, &["A"]).await.unwrap();
    let snapshot = table.reopen().await.unwrap();
    assert!(
        snapshot.supports("domainMetadata")
            && snapshot.domain("delta.clustering").unwrap().contains("[[\"col-")
    );
    assert_eq!(snapshot.clustering_columns().unwrap().unwrap(), [["a"]]);

    let without = |m: Metadata| m.with_schema(&m.schema().unwrap().project(&[1, 2]).unwrap());
    assert_eq!(class(table.alter(without).await), "DELTA_UNSUPPORTED_DROP_CLUSTERING_COLUMN");
    assert_eq!(
        class(table.set(&[("delta.dataSkippingNumIndexedCols", "0")]).await),
        "DELTA_CLUSTERING_COLUMN_MISSING_STATS"
    );
    assert_eq!(
        class(table.replace(metadata(&[])).await),
        "DELTA_CLUSTERING_REPLACE_TABLE_WITH_PARTITIONED_TABLE"
    );
    table.replace(unpartitioned(&schema(&[("z", DataType::Int32)]))).await.unwrap();
    assert_eq!(table.reopen().await.unwrap().clustering_columns().unwrap(), Some(Vec::new()));
}

#[tokio::test]
async fn a_table_is_clustered_only_by_a_few_columns_with_bounds() {
    let table = clusterable().await;
    for (columns, refusal) in [
        (&["nowhere"][..], "DELTA_COLUMN_NOT_FOUND_IN_SCHEMA"),
        (&["flag"], "DELTA_CLUSTERING_COLUMNS_DATATYPE_NOT_SUPPORTED"),
        (&["late"], "DELTA_CLUSTERING_COLUMN_MISSING_STATS"),
        (&["a", "A"], "COLUMN_ALREADY_EXISTS"),
        (&["a"; 5], "DELTA_CLUSTER_BY_INVALID_NUM_COLUMNS"),
    ] {
        assert_eq!(class(cluster(&table, columns).await), refusal);
    }
    assert!(
        class(cluster(&Table::create(&[]).await, &["id"]).await).contains("ON_PARTITIONED_TABLE")
    );
    assert!(
        class(table.set(&[("delta.feature.clustering", "supported")]).await)
            .contains("SET_CLUSTERING")
    );
}
