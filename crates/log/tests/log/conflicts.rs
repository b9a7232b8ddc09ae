//! Two transactions start from one version. `t1` commits first, and the rule says what `t2` gets.

use std::sync::Arc;

use bayou_log::{Action, Add, Log, Transaction, Version};
use bayou_types::Result;

use crate::fixture::*;

/// A table with the file `a` in the partition p=a and `b` in p=b, and two transactions on it.
async fn race() -> (Table, Transaction, Transaction) {
    let table = Table::create(&[]).await;
    table.commit(vec![Action::Add(file("a", "a")), Action::Add(file("b", "b"))]).await;
    let (t1, t2) = (table.begin().await, table.begin().await);
    (table, t1, t2)
}

async fn append(txn: Transaction, path: &str, partition: &str) -> Result<Version> {
    txn.commit(operation("WRITE"), vec![Action::Add(file(path, partition))]).await
}

async fn read(txn: &mut Transaction, partition: &'static str) -> Vec<Add> {
    txn.files_matching(Some(Arc::new(equals("p", partition)))).await.unwrap()
}

/// Replaces a partition's files with the file `path`, or with nothing.
async fn rewrite(
    mut txn: Transaction,
    partition: &'static str,
    path: Option<&str>,
    data_change: bool,
) -> Result<Version> {
    let removed = read(&mut txn, partition)
        .await
        .into_iter()
        .map(|f| Action::Remove(f.remove(0, data_change)));
    let added = path.map(|path| Action::Add(Add { data_change, ..file(path, partition) }));
    txn.commit(operation("REWRITE"), removed.chain(added).collect()).await
}

async fn overwrite(txn: Transaction, partition: &'static str, path: &str) -> Result<Version> {
    rewrite(txn, partition, Some(path), true).await
}

async fn delete(txn: Transaction, partition: &'static str) -> Result<Version> {
    rewrite(txn, partition, None, true).await
}

async fn optimize(txn: Transaction, partition: &'static str) -> Result<Version> {
    rewrite(txn, partition, Some("compacted"), false).await
}

#[tokio::test]
async fn two_appends_both_land() {
    let (table, t1, t2) = race().await;
    assert_eq!(append(t1, "x", "a").await.unwrap(), Version(2));
    assert_eq!(append(t2, "y", "a").await.unwrap(), Version(3));
    assert_eq!(table.live().await, ["a", "b", "x", "y"]);
}

#[tokio::test]
async fn the_later_overwrite_of_a_partition_fails() {
    let (table, t1, t2) = race().await;
    overwrite(t1, "a", "x").await.unwrap();
    let error = overwrite(t2, "a", "y").await.unwrap_err();
    assert!(error.class == "DELTA_CONCURRENT_APPEND" && error.is_file_conflict());
    assert_eq!(table.live().await, ["b", "x"]);
}

#[tokio::test]
async fn changes_to_different_partitions_both_land() {
    let (table, t1, t2) = race().await;
    overwrite(t1, "a", "x").await.unwrap();
    overwrite(t2, "b", "y").await.unwrap();
    assert_eq!(table.live().await, ["x", "y"]);
}

#[tokio::test]
async fn a_key_that_both_found_absent_is_inserted_once() {
    let (_table, mut t1, mut t2) = race().await;
    assert!(read(&mut t1, "new").await.is_empty() && read(&mut t2, "new").await.is_empty());
    append(t1, "x", "new").await.unwrap();
    assert_eq!(class(append(t2, "y", "new").await), "DELTA_CONCURRENT_APPEND");
}

#[tokio::test]
async fn a_read_of_the_whole_table_conflicts_with_any_append() {
    let (_table, t1, mut t2) = race().await;
    t2.files_matching(None).await.unwrap();
    append(t1, "x", "c").await.unwrap();
    assert_eq!(class(append(t2, "y", "d").await), "DELTA_CONCURRENT_APPEND");
}

#[tokio::test]
async fn a_file_is_removed_only_once() {
    let (_table, t1, t2) = race().await;
    delete(t1, "a").await.unwrap();
    let unread = vec![Action::Remove(file("./a", "a").remove(0, true))];
    assert_eq!(
        class(t2.commit(operation("DELETE"), unread).await),
        "DELTA_CONCURRENT_DELETE_DELETE"
    );
}

#[tokio::test]
async fn optimize_and_an_append_both_land() {
    let (table, t1, t2) = race().await;
    append(t1, "x", "a").await.unwrap();
    optimize(t2, "a").await.unwrap();
    assert_eq!(table.live().await, ["b", "x", "compacted"]);
    assert_eq!(table.read(3)[0]["commitInfo"]["isolationLevel"], "SnapshotIsolation");
}

#[tokio::test]
async fn optimize_and_a_delete_never_bring_rows_back() {
    let (_table, t1, t2) = race().await;
    delete(t1, "a").await.unwrap();
    assert_eq!(class(optimize(t2, "a").await), "DELTA_CONCURRENT_DELETE_READ");

    let (_table, t1, t2) = race().await;
    optimize(t1, "a").await.unwrap();
    assert!(delete(t2, "a").await.unwrap_err().is_file_conflict());
}

#[tokio::test]
async fn every_winner_is_checked_even_behind_a_checkpoint() {
    let (table, t1, t2) = race().await;
    delete(t1, "a").await.unwrap();
    for n in 0..10 {
        append(table.begin().await, &format!("x{n}"), "b").await.unwrap();
    }
    assert_eq!(class(overwrite(t2, "a", "y").await), "DELTA_CONCURRENT_DELETE_READ");
}

#[tokio::test]
async fn winners_that_have_left_the_log_count_as_a_conflict() {
    let table = Table::with_versions(1).await;
    let slow = table.begin().await;
    for path in ["x", "y", "z"] {
        table.append(path).await;
    }
    table.delete_commits(0..4);
    assert_eq!(class(append(slow, "lost", "a").await), "DELTA_CONCURRENT_WRITE");
    assert!(!table.file(2, "json").exists());
}

#[tokio::test]
async fn a_change_of_metadata_or_protocol_fails_even_an_append() {
    let changes = [
        ("owner", "me", "DELTA_METADATA_CHANGED"),
        ("delta.minWriterVersion", "3", "DELTA_PROTOCOL_CHANGED"),
    ];
    for (name, value, expected) in changes {
        let (_table, mut t1, t2) = race().await;
        let mut metadata = t1.metadata().unwrap().clone();
        metadata.configuration.insert(name.into(), value.into());
        t1.update_metadata(metadata).unwrap();
        t1.commit(operation("SET TBLPROPERTIES"), Vec::new()).await.unwrap();
        let error = append(t2, "x", "a").await.unwrap_err();
        assert!(error.class == expected && !error.is_file_conflict(), "{error}");
    }
}

#[tokio::test]
async fn one_application_commits_a_batch_once() {
    let (table, mut t1, mut t2) = race().await;
    let (mut t3, mut t4) = (table.begin().await, table.begin().await);
    t4.set_app_version("stream", 8);
    t1.set_app_version("stream", 7);
    t2.set_app_version("stream", 7);
    t3.set_app_version("another", 7);
    append(t1, "x", "a").await.unwrap();
    assert!(append(t2, "y", "a").await.unwrap_err().class == bayou_types::Error::ALREADY_WRITTEN);
    assert_eq!(class(append(t4, "y", "a").await), "DELTA_CONCURRENT_TRANSACTION");
    append(t3, "z", "a").await.unwrap();
}

#[tokio::test]
async fn a_batch_that_creates_its_table_is_written_once() {
    let table = Table::absent();
    let [t1, t2] = [(); 2].map(|()| {
        let mut txn = Transaction::new(&table.log, None).unwrap();
        txn.update_metadata(metadata(&[])).unwrap();
        txn.set_app_version("stream", 7);
        txn
    });
    append(t1, "x", "a").await.unwrap();
    assert!(append(t2, "y", "a").await.unwrap_err().class == bayou_types::Error::ALREADY_WRITTEN);
}

#[tokio::test]
async fn a_table_is_created_once() {
    let table = Table::with_versions(2).await;
    table.delete_commits(0..2);
    assert_eq!(class(table.create_with(metadata(&[])).await), "DELTA_PROTOCOL_CHANGED");
}

#[tokio::test]
async fn a_write_to_a_dropped_or_recreated_table_fails() {
    let (table, t1, t2) = race().await;
    std::fs::remove_dir_all(table.log_file("")).unwrap();
    assert_eq!(class(append(t1, "x", "a").await), "DELTA_METADATA_CHANGED");
    table.create_with(metadata(&[])).await.unwrap();
    table.append("new").await;
    assert_eq!(class(append(t2, "x", "a").await), "DELTA_METADATA_CHANGED");
}

#[tokio::test(flavor = "multi_thread")]
async fn many_writers_each_land_every_append_once() {
    let table = Table::create(&[]).await;
    let writer = |writer| {
        let log = Log::new(table.log.location().clone());
        tokio::spawn(async move {
            for n in 0..8 {
                let txn = Transaction::new(&log, Some(log.snapshot().await.unwrap())).unwrap();
                append(txn, &format!("{writer}-{n}"), "a").await.unwrap();
            }
        })
    };
    futures::future::try_join_all((0..6).map(writer)).await.unwrap();
    assert_eq!(
        (table.reopen().await.unwrap().version(), table.live().await.len()),
        (Version(48), 48)
    );
}

#[tokio::test]
async fn an_append_only_table_may_be_rearranged_but_not_changed() {
    let table = Table::create(&[("delta.appendOnly", "TRUE")]).await;
    table.append("a").await;
    assert_eq!(class(delete(table.begin().await, "a").await), "DELTA_CANNOT_MODIFY_APPEND_ONLY");
    optimize(table.begin().await, "a").await.unwrap();
}
