use std::fs;

use bayou_log::{Action, Add, Version};
use serde_json::{Value, json};

use crate::fixture::*;

const DAMAGED: &str = "DELTA_TXN_LOG_FAILED_INTEGRITY";

fn checksum(table: &Table, version: i64) -> Option<Value> {
    Some(serde_json::from_slice(&fs::read(table.file(version, "crc")).ok()?).unwrap())
}

#[tokio::test]
async fn every_checksum_matches_its_versions_files_whatever_the_commits_do() {
    let table = Table::create(&[
        ("delta.enableDeletionVectors", "true"),
        ("delta.checkpointInterval", "4"),
    ])
    .await;
    let fresh = |path| Add { modification_time: i64::MAX, size: 7, ..counted(path, 10) };
    let removal = |path| Action::Remove(fresh(path).remove(table.log.now(), true));
    table.commit(vec![Action::Add(fresh("a")), Action::Add(fresh("b"))]).await;
    table.mark(table.begin().await, "a", &[1]).await.unwrap();
    table.mark(table.begin().await, "a", &[1, 2, 3]).await.unwrap();
    table.append_rows("b", 10).await;
    table.commit(vec![Action::Add(fresh("c")), Action::Add(fresh("c"))]).await;
    table.commit(vec![removal("never added"), removal("c"), removal("c")]).await;
    table.set(&[("delta.enableRowTracking", "true")]).await.unwrap();
    table.replace(metadata(&[])).await.unwrap();
    for version in 0..=8 {
        let snapshot = table.log.snapshot_at(Version(version)).await.unwrap();
        let (files, logged) =
            (snapshot.files(None).await.unwrap(), checksum(&table, version).unwrap());
        let deleted =
            || files.iter().filter_map(|file| Some(file.deletion_vector.as_ref()?.cardinality));
        let expected = json!({
            "txnId": table.actions(version, "commitInfo")[0]["txnId"],
            "tableSizeBytes": files.iter().map(|file| file.size).sum::<i64>(),
            "numFiles": files.len(),
            "numDeletedRecordsOpt": deleted().sum::<i64>(),
            "numDeletionVectorsOpt": deleted().count(),
            "numMetadata": 1,
            "numProtocol": 1,
            "domainMetadata": snapshot.domains().collect::<Vec<_>>(),
            "metadata": snapshot.metadata(),
            "protocol": snapshot.protocol(),
        });
        assert_eq!(logged, expected, "{version}");
    }
}

#[tokio::test]
async fn a_commit_cut_at_a_line_end_fails_and_is_never_checkpointed() {
    let table = Table::create(&[("delta.checkpointInterval", "2")]).await;
    table.commit([file("a", "a"), file("b", "b")].map(Action::Add).into()).await;
    let lines = table.read(1);
    for kept in 1..lines.len() {
        table.write(1, &lines[..kept]);
        assert_eq!(
            class(table.reopen().await.unwrap().files(Some(&equals("p", "b"))).await),
            DAMAGED
        );
    }
    table.commit(vec![Action::Add(Add { modification_time: i64::MAX, ..file("c", "c") })]).await;
    assert!(!table.file(2, "checkpoint.parquet").exists());
    assert_eq!(class(table.reopen().await.unwrap().files(None).await), DAMAGED);
}

#[tokio::test]
async fn a_commit_that_lost_its_metadata_or_protocol_fails() {
    let table = Table::create(&[]).await;
    table.set(&[("delta.enableChangeDataFeed", "true")]).await.unwrap();
    let lines = table.read(1);
    for kept in 1..lines.len() {
        table.write(1, &lines[..kept]);
        assert_eq!(class(table.reopen().await), DAMAGED);
    }
}

#[tokio::test]
async fn a_garbled_checksum_is_ignored_and_a_checkpoint_restarts_the_chain() {
    let table = Table::create(&[("delta.checkpointInterval", "3")]).await;
    table.write(1, &[add("a")]);
    table.append("b").await;
    assert_eq!(checksum(&table, 2), None);
    table.append("c").await;
    table.append("d").await;
    assert_eq!(checksum(&table, 4).unwrap()["numFiles"], 4);
    fs::write(table.file(4, "crc"), "{\"numFiles\":").unwrap();
    assert_eq!(table.live().await.len(), 4);
}

#[tokio::test]
async fn another_engines_checksum_is_neither_believed_nor_built_on() {
    let table = Table::create(&[]).await;
    let mut wrong = checksum(&table, 0).unwrap();
    (wrong["txnId"], wrong["numFiles"]) = (json!("theirs"), json!(10));
    table.write(1, &[json!({ "commitInfo": { "txnId": "theirs" } }), add("a")]);
    fs::write(table.file(1, "crc"), wrong.to_string()).unwrap();
    assert_eq!(table.live().await, ["a"]);
    table.append("b").await;
    assert_eq!(checksum(&table, 2), None);
}
