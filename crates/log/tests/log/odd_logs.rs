use std::fs;
use std::sync::Arc;

use arrow::array::StringArray;
use arrow::datatypes::DataType;
use bayou_log::{Action, Add, Version, partition};
use bayou_types::ErrorKind;
use serde_json::json;

use crate::fixture::*;

fn plain() -> Table {
    Table::by_hand(legacy(1, 2), &metadata(&[]))
}

#[tokio::test]
async fn a_bad_last_checkpoint_changes_nothing() {
    let table = Table::with_versions(5).await;
    table.delete_commits(0..4);
    for hint in [
        "",
        "{\"version\":4,\"si",
        "[]",
        r#"{"version":2}"#,
        r#"{"version":5}"#,
        r#"{"version":99}"#,
        r#"{"version":-1}"#,
    ] {
        fs::write(table.log_file("_last_checkpoint"), hint).unwrap();
        assert_eq!(table.live().await, ["f1", "f2", "f3", "f4", "f5"], "{hint}");
    }
    fs::remove_file(table.log_file("_last_checkpoint")).unwrap();
    assert_eq!(table.reopen().await.unwrap().version(), Version(5));
}

#[tokio::test]
async fn a_multi_part_checkpoint_counts_only_when_whole() {
    let table = Table::with_versions(4).await;
    let rows = table.read_checkpoint(4);
    fs::remove_file(table.file(4, "checkpoint.parquet")).unwrap();
    table.write_parquet(4, "checkpoint.0000000001.0000000002.parquet", &rows.slice(0, 3));
    // A part of another checkpoint does not complete it.
    table.write_parquet(4, "checkpoint.0000000002.0000000003.parquet", &rows.slice(3, 1));
    assert_eq!(table.live().await, ["f1", "f2", "f3", "f4"]);

    table.write_parquet(4, "checkpoint.0000000002.0000000002.parquet", &rows.slice(3, 3));
    table.delete_commits(0..=4);
    assert_eq!(table.live().await, ["f1", "f2", "f3", "f4"]);

    table.write_parquet(4, "checkpoint.parquet", &rows);
    assert_eq!(table.live().await, ["f1", "f2", "f3", "f4"]);
}

#[tokio::test]
async fn a_corrupt_checkpoint_gives_way_to_older_files_or_fails() {
    for content in ["", "PAR1 this is not Parquet PAR1"] {
        let table = Table::with_versions(5).await;
        table.delete_commits(0..2);
        fs::write(table.file(4, "checkpoint.parquet"), content).unwrap();
        assert_eq!(table.live().await, ["f1", "f2", "f3", "f4", "f5"]);
        table.delete_commits([3]);
        assert_eq!(class(table.reopen().await), "DELTA_CHECKPOINT_DAMAGED");
    }
}

#[tokio::test]
async fn damage_in_a_checkpoints_file_columns_is_survived_too() {
    let table = Table::with_versions(5).await;
    let path = table.file(4, "checkpoint.parquet");
    let footer = parquet::file::metadata::ParquetMetaDataReader::new()
        .parse_and_finish(&fs::File::open(&path).unwrap())
        .unwrap();
    let chunk =
        footer.row_group(0).columns().iter().find(|c| c.column_path().string() == "add.path");
    let (start, length) = chunk.unwrap().byte_range();
    let mut bytes = fs::read(&path).unwrap();
    bytes[start as usize..][..length as usize].fill(0);
    fs::write(&path, bytes).unwrap();

    assert_eq!(table.live().await, ["f1", "f2", "f3", "f4", "f5"]);
    table.delete_commits([3]);
    assert_eq!(class(table.reopen().await.unwrap().files(None).await), "DELTA_CHECKPOINT_DAMAGED");
}

#[tokio::test]
async fn a_checkpoint_without_metadata_fails_and_an_empty_one_is_passed_over() {
    let table = Table::with_versions(2).await;
    let rows = table.read_checkpoint(2);
    table.write_parquet(2, "checkpoint.parquet", &rows.slice(0, 1));
    assert_eq!(class(table.reopen().await), "DELTA_STATE_RECOVER_ERROR");
    table.write_parquet(2, "checkpoint.parquet", &rows.slice(0, 0));
    assert_eq!(table.live().await, ["f1", "f2"]);
}

#[tokio::test]
async fn a_gap_or_a_lost_start_fails() {
    let table = plain();
    table.write(1, &[add("a")]);
    table.write(3, &[add("c")]);
    assert_eq!(class(table.reopen().await), "DELTA_VERSIONS_NOT_CONTIGUOUS");
    table.write(2, &[add("b")]);
    table.log.snapshot().await.unwrap();
    table.delete_commits([0]);
    assert_eq!(class(table.log.snapshot().await), "DELTA_TRUNCATED_TRANSACTION_LOG");
}

#[tokio::test]
async fn an_empty_or_cut_newest_commit_fails() {
    let table = plain();
    table.log.snapshot().await.unwrap();
    let whole = format!("{}\n{}", add("a"), add("é")).into_bytes();
    let first_line = whole.iter().position(|byte| *byte == b'\n').unwrap();
    for length in (0..whole.len()).filter(|n| ![first_line, first_line + 1].contains(n)) {
        fs::write(table.file(1, "json"), &whole[..length]).unwrap();
        assert_eq!(table.log.snapshot().await.unwrap_err().kind, ErrorKind::Corrupt, "{length}");
    }
}

#[tokio::test]
async fn a_garbled_file_action_fails_the_read() {
    for line in [
        r#"{"add":{"path":"a","#,
        r#"{"add":{"size":1}}"#,
        r#"{"add":{"path":"a","size":"big"}}"#,
        r#"{"add":7}"#,
    ] {
        let table = plain();
        fs::write(table.file(1, "json"), format!("{line}\n{}\n", add("b"))).unwrap();
        let files = table.reopen().await.unwrap().files(None).await;
        assert_eq!(files.unwrap_err().kind, ErrorKind::Corrupt, "{line}");
    }
}

#[tokio::test]
async fn commits_that_a_checkpoint_covers_are_not_read() {
    let table = Table::with_versions(3).await;
    (0..=2).for_each(|version| fs::write(table.file(version, "json"), "garbage").unwrap());
    assert_eq!(table.live().await, ["f1", "f2", "f3"]);
}

#[tokio::test]
async fn nothing_cached_survives_recreating_the_table() {
    for versions in [1, 3, 5] {
        let table = Table::with_versions(3).await;
        assert_eq!(paths(&table.log.snapshot().await.unwrap(), None).await.len(), 3);
        let other = Table::create(&[("delta.checkpointInterval", "2")]).await;
        for n in 1..=versions {
            other.append(&format!("g{n}")).await;
        }
        let expected = other.live().await;
        fs::remove_dir_all(table.log_file("")).unwrap();
        fs::rename(other.log_file(""), table.log_file("")).unwrap();
        assert_eq!(paths(&table.log.snapshot().await.unwrap(), None).await, expected);
    }
}

#[tokio::test]
async fn an_unchanged_log_gives_the_same_snapshot() {
    let table = Table::with_versions(3).await;
    let first = table.log.snapshot().await.unwrap();
    assert!(Arc::ptr_eq(&first, &table.log.snapshot().await.unwrap()));
    table.write(4, &[remove("f1")]);
    assert_eq!(paths(&table.log.snapshot().await.unwrap(), None).await, ["f2", "f3"]);
    assert_eq!(paths(&first, None).await, ["f1", "f2", "f3"]);
}

#[tokio::test]
async fn unknown_fields_actions_and_files_are_ignored() {
    let table = plain();
    let mut odd = add("a");
    odd["add"]["future"] = json!({ "x": [1, null] });
    odd["beside"] = json!([1]);
    let cdc = json!({ "cdc": { "path": "c" } });
    table.write(1, &[json!({ "future": { "path": "x" } }), odd, cdc, json!({ "commitInfo": 7 })]);
    table.write(2, &[add("b")]);
    for name in [
        "00000000000000000001.00000000000000000009.compacted.json",
        "00000000000000000002.crc",
        "9.json",
        "notes",
    ] {
        fs::write(table.log_file(name), add("z").to_string()).unwrap();
    }
    fs::create_dir(table.log_file("_staged_commits")).unwrap();
    fs::write(table.log_file("_staged_commits/00000000000000000003.json"), add("z").to_string())
        .unwrap();
    assert_eq!(table.live().await, ["a", "b"]);
}

#[tokio::test]
async fn every_spelling_of_a_path_names_one_file() {
    let table = Table::create(&[("delta.checkpointInterval", "2")]).await;
    let inside = format!("file://{}/d", table.folder.path().display());
    table.write(1, &[add("/x/a"), add("file:/x/b%20c"), add("d"), add("p=1%3A2/e"), add("g%2541")]);
    table.append("kept").await;
    table.write(
        3,
        &[
            remove("file:///x/a"),
            remove("/x/b%20c"),
            remove(&inside),
            remove("./p=1:2/e"),
            remove("gA"),
        ],
    );
    assert_eq!(table.live().await, ["g%2541", "kept"]);
}

#[tokio::test]
async fn files_are_keyed_by_path_and_deletion_vector() {
    let table = Table::create(&[("delta.checkpointInterval", "3")]).await;
    let vector = json!({ "storageType": "u", "pathOrInlineDv": "v", "offset": 1, "sizeInBytes": 2, "cardinality": 3 });
    let (mut added, mut removed) = (add("a"), remove("a"));
    added["add"]["deletionVector"] = vector.clone();
    removed["remove"]["deletionVector"] = vector;
    table.write(1, &[added]);

    table.write(2, &[add("a"), removed]);
    assert_eq!(table.live().await, ["a"]);
    table.append("b").await;
    table.delete_commits(0..=3);
    assert_eq!(table.live().await, ["a", "b"]);
    let tombstones = table.reopen().await.unwrap().tombstones().await.unwrap();
    assert_eq!(tombstones[0].deletion_vector.as_ref().unwrap().unique_id(), "uv@1");
}

#[tokio::test]
async fn the_newest_action_on_a_file_wins() {
    let table = Table::with_versions(2).await;
    table.write(3, &[remove("f1"), json!({ "add": file("f2", "moved") })]);
    table.write(4, &[add("f1"), add("f3")]);
    table.write(5, &[remove("f3")]);
    let snapshot = table.reopen().await.unwrap();
    assert_eq!(paths(&snapshot, Some(&equals("p", "a"))).await, ["f1"]);
    assert_eq!(snapshot.num_files().await.unwrap(), 2);
    assert_eq!(
        snapshot.tombstones().await.unwrap().iter().map(|t| &t.path).collect::<Vec<_>>(),
        ["f3"]
    );
}

#[tokio::test]
async fn a_removed_files_partition_value_need_not_fit_the_new_schema() {
    let table = Table::with_versions(2).await;
    let numbered =
        metadata(&[]).with_schema(&schema(&[("id", DataType::Int64), ("p", DataType::Int32)]));
    table.write(
        3,
        &[
            json!({ "metaData": numbered }),
            remove("f1"),
            remove("f2"),
            json!({ "add": file("n", "7") }),
        ],
    );
    assert_eq!(paths(&table.reopen().await.unwrap(), Some(&equals("p", "7"))).await, ["n"]);
}

#[tokio::test]
async fn a_folder_without_commits_is_not_a_table() {
    let table = Table::absent();
    assert!(!table.log.exists().await.unwrap());
    assert_eq!(class(table.log.snapshot().await), "DELTA_TABLE_NOT_FOUND");
    fs::remove_dir(table.folder.path()).unwrap();
    assert_eq!(class(table.log.snapshot().await), "PATH_NOT_FOUND");
    table.write(0, &[json!({ "metaData": metadata(&[]) })]);
    assert_eq!(class(table.log.snapshot().await), "DELTA_STATE_RECOVER_ERROR");
}

#[tokio::test]
async fn the_log_and_not_the_folder_says_which_partition_a_file_is_in() {
    let table = plain();
    let empty = Add { path: "p=x/empty".into(), ..counted("", 0) };
    table.write(1, &[json!({ "add": file("p=a/f", "b") }), json!({ "add": empty })]);
    let snapshot = table.reopen().await.unwrap();
    assert_eq!(paths(&snapshot, Some(&equals("p", "b"))).await, ["p=a/f"]);
    // A file without rows is listed with its partition, so deleting the partition removes it.
    assert_eq!(paths(&snapshot, Some(&equals("p", "a"))).await, ["p=x/empty"]);
}

#[tokio::test]
async fn a_null_partition_is_logged_as_null_and_its_path_is_encoded_once() {
    let table = Table::create(&[("delta.checkpointInterval", "1")]).await;
    let (location, nulls) = (table.log.location(), StringArray::from(vec![None::<&str>]));
    let value = partition::format(&nulls, 0).unwrap();
    let stored = location.child(&partition::folder("p", value.as_deref())).child("a %.parquet");
    let path = location.logged_path(stored.root());
    assert_eq!(path, "p=__HIVE_DEFAULT_PARTITION__/a%20%25.parquet");
    let added = Add {
        partition_values: [("p".into(), value)].into(),
        data_change: false,
        ..file(&path, "")
    };
    table.commit(vec![Action::Add(added.clone())]).await;
    assert_eq!(table.actions(1, "add")[0]["partitionValues"], json!({ "p": null }));
    table.delete_commits(0..=1);
    assert_eq!(table.reopen().await.unwrap().files(None).await.unwrap(), [added]);
}

#[tokio::test]
async fn statistics_that_are_not_tight_still_skip_files() {
    let table = plain();
    let stats = r#"{"numRecords":9,"minValues":{"id":1},"maxValues":{"id":5},"tightBounds":false}"#;
    table.write(1, &[json!({ "add": Add { stats: Some(stats.into()), ..file("a", "a") } })]);
    let snapshot = table.reopen().await.unwrap();
    assert_eq!(paths(&snapshot, Some(&equals("id", "5"))).await, ["a"]);
    assert!(paths(&snapshot, Some(&equals("id", "6"))).await.is_empty());
}

#[tokio::test]
async fn small_commits_that_are_decoded_together_keep_their_order_and_their_names() {
    let table = plain();
    for version in 1..=300 {
        let (new, old) = (format!("f{}", version % 7), format!("f{}", (version + 5) % 7));
        table.write(version, &[add(&new), remove(&old)]);
    }
    assert_eq!(table.live().await, ["f5", "f6"]);

    table.write(150, &[json!({"add": {"path": "f", "size": "large"}}), add("f3")]);
    let error = table.reopen().await.unwrap().files(None).await.unwrap_err();
    assert!(error.message.contains("00000000000000000150.json"), "{error}");
}
