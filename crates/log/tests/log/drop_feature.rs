use bayou_log::{Action, Metadata, Version};
use serde_json::json;

use crate::fixture::*;

const VECTORS: (&str, &str) = ("delta.enableDeletionVectors", "true");

/// A table whose one file had a deletion vector, and has been rewritten without it.
async fn purged() -> Table {
    let table = Table::create(&[VECTORS]).await;
    table.append_rows("a", 10).await;
    table.mark(table.begin().await, "a", &[1]).await.unwrap();
    let refusal = class(table.log.drop_feature("deletionVectors", false).await);
    assert_eq!(refusal, "DELTA_FEATURE_DROP_CONFLICT_REVALIDATION_FAIL");
    let marked = table.log.snapshot().await.unwrap().files(None).await.unwrap().remove(0);
    let removed = Action::Remove(marked.remove(table.log.now(), false));
    assert_eq!(table.commit(vec![removed, Action::Add(counted("b", 9))]).await, Version(3));
    table
}

#[tokio::test]
async fn a_writer_feature_goes_in_one_commit_with_all_that_it_kept() {
    let table = Table::create(&[
        ("delta.enableRowTracking", "true"),
        ("delta.enableInCommitTimestamps", "true"),
    ])
    .await;
    table.append_rows("a", 10).await;
    assert_eq!(
        class(table.log.drop_feature("domainMetadata", false).await),
        "DELTA_FEATURE_DROP_DEPENDENT_FEATURE"
    );
    for (version, name) in (2..).zip(["rowTracking", "domainMetadata", "inCommitTimestamp"]) {
        assert_eq!(table.log.drop_feature(name, false).await.unwrap(), Version(version));
    }
    let snapshot = table.reopen().await.unwrap();
    assert_eq!(json!(snapshot.protocol()), legacy(1, 2));
    assert!(snapshot.metadata().configuration.is_empty() && snapshot.domains().next().is_none());
    assert_eq!(snapshot.files(None).await.unwrap()[0].base_row_id, None);
}

#[tokio::test]
async fn what_cannot_be_dropped_is_refused_before_anything_is_committed() {
    let table = Table::create(&[
        ("delta.constraints.positive", "id > 0"),
        ("delta.columnMapping.mode", "name"),
    ])
    .await;
    for (name, truncate, refusal) in [
        ("nonsense", false, "DELTA_FEATURE_DROP_UNSUPPORTED_CLIENT_FEATURE"),
        ("v2Checkpoint", false, "DELTA_FEATURE_DROP_FEATURE_NOT_PRESENT"),
        ("appendOnly", false, "DELTA_FEATURE_DROP_NONREMOVABLE_FEATURE"),
        ("checkConstraints", true, "DELTA_FEATURE_DROP_HISTORY_TRUNCATION_NOT_ALLOWED"),
        ("checkConstraints", false, "DELTA_CANNOT_DROP_CHECK_CONSTRAINT_FEATURE"),
        ("columnMapping", false, "DELTA_FEATURE_DROP_CONFLICT_REVALIDATION_FAIL"),
    ] {
        assert_eq!(class(table.log.drop_feature(name, truncate).await), refusal);
    }
    assert_eq!(table.reopen().await.unwrap().version(), Version(0));
}

#[tokio::test]
async fn a_reader_feature_goes_behind_checkpoints_that_clean_up_respects() {
    let mut table = purged().await;
    assert_eq!(table.log.drop_feature("deletionVectors", false).await.unwrap(), Version(8));
    let snapshot = table.reopen().await.unwrap();
    assert_eq!(snapshot.features(), ["appendOnly", "checkpointProtection", "invariants"]);
    assert_eq!(
        json!(snapshot.metadata().configuration),
        json!({ "delta.requireCheckpointProtectionBeforeVersion": "8" })
    );
    assert!((5..=8).all(|version| table.file(version, "checkpoint.parquet").exists()));
    assert!(
        snapshot
            .tombstones()
            .await
            .unwrap()
            .iter()
            .any(|file| file.path.starts_with("deletion_vector_"))
    );

    (0..=7).for_each(|version| table.set_time(version, version));
    table.append("c").await;
    let mut restore = table.begin().await;
    restore
        .adopt_metadata(Metadata { id: snapshot.metadata().id.clone(), ..metadata(&[]) })
        .unwrap();
    restore.commit(operation("RESTORE"), vec![Action::Add(file("d", "a"))]).await.unwrap();
    assert!(table.file(10, "checkpoint.parquet").exists() && table.file(0, "json").exists());
    assert!(
        class(table.log.drop_feature("checkpointProtection", true).await)
            .contains("WAIT_FOR_RETENTION")
    );

    table.wait(2 * DAY);
    table.log.drop_feature("checkpointProtection", true).await.unwrap();
    assert!(!table.file(7, "json").exists() && !table.file(7, "checkpoint.parquet").exists());
    assert_eq!(json!(table.reopen().await.unwrap().protocol()), legacy(1, 2));
    assert_eq!(table.live().await, ["b", "c", "d"]);
}

#[tokio::test]
async fn truncating_history_waits_until_no_version_uses_the_feature() {
    let mut table = purged().await;
    for _ in 0..2 {
        let refusal = class(table.log.drop_feature("deletionVectors", true).await);
        assert_eq!(refusal, "DELTA_FEATURE_DROP_WAIT_FOR_RETENTION_PERIOD");
    }
    table.wait(2 * DAY);
    table.log.drop_feature("deletionVectors", true).await.unwrap();
    assert_eq!(json!(table.reopen().await.unwrap().protocol()), legacy(1, 2));
    assert_eq!(class(table.log.snapshot_at(Version(2)).await), "DELTA_VERSION_NOT_FOUND");
    assert_eq!(table.live().await, ["b"]);
}

#[tokio::test]
async fn dropping_v2_checkpoints_leaves_classic_ones() {
    let table =
        Table::create(&[("delta.checkpointPolicy", "v2"), ("delta.checkpointInterval", "1")]).await;
    table.append("a").await;
    let Version(last) = table.log.drop_feature("v2Checkpoint", false).await.unwrap();
    assert_eq!(table.read_checkpoint(last).num_rows(), 3);
    assert_eq!(table.reopen().await.unwrap().protocol().min_reader_version, 1);
}
