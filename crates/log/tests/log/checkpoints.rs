use std::fs;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::json::ReaderBuilder;
use bayou_log::{Action, Add, DomainMetadata, Version};
use serde_json::{Value, json};

use crate::fixture::*;

#[tokio::test]
async fn a_checkpoint_is_written_every_tenth_version() {
    let table = Table::create(&[]).await;
    for n in 1..=11 {
        table.append(&format!("f{n}")).await;
    }
    let written: Vec<_> =
        (0..=11).filter(|n| table.file(*n, "checkpoint.parquet").exists()).collect();
    assert_eq!(written, [10]);
    let hint: Value =
        serde_json::from_slice(&fs::read(table.log_file("_last_checkpoint")).unwrap()).unwrap();
    assert_eq!(
        (&hint["version"], &hint["size"], &hint["numOfAddFiles"]),
        (&json!(10), &json!(12), &json!(10))
    );
}

#[tokio::test]
async fn a_checkpoint_keeps_the_whole_state() {
    let table = Table::create(&[
        ("delta.checkpointInterval", "1"),
        ("owner", "me"),
        ("delta.feature.domainMetadata", "supported"),
    ])
    .await;
    let full = Add {
        partition_values: [("p".into(), None)].into(),
        modification_time: 5,
        data_change: false,
        stats: Some(r#"{"numRecords":3}"#.into()),
        tags: Some([("k".into(), Some("v".into()))].into()),
        base_row_id: Some(6),
        default_row_commit_version: Some(7),
        clustering_provider: Some("liquid".into()),
        ..file("full", "")
    };
    let domain = |name: &str, removed| {
        Action::DomainMetadata(DomainMetadata {
            domain: name.into(),
            configuration: "{}".into(),
            removed,
        })
    };
    let before = table.log.snapshot().await.unwrap();
    let mut txn = table.begin().await;
    txn.set_app_version("stream", 41);
    txn.commit(
        operation("WRITE"),
        vec![Action::Add(full.clone()), domain("kept", false), domain("gone", false)],
    )
    .await
    .unwrap();
    table.commit(vec![domain("gone", true)]).await;
    table.delete_commits(0..=2);

    let after = table.reopen().await.unwrap();
    assert_eq!((after.metadata(), after.protocol()), (before.metadata(), before.protocol()));
    assert_eq!(after.files(None).await.unwrap(), [full]);
    assert_eq!((after.app_version("stream"), after.app_version("other")), (Some(41), None));
    let rows = table.read_checkpoint(2);
    let domains = rows["domainMetadata"].as_struct()["domain"].as_string::<i32>();
    assert_eq!(domains.iter().flatten().collect::<Vec<_>>(), ["kept"]);
}

#[tokio::test]
async fn a_checkpoint_drops_only_what_has_expired() {
    let mut table = Table::create(&[
        ("delta.checkpointInterval", "2"),
        ("delta.setTransactionRetentionDuration", "1 day"),
    ])
    .await;
    table.log = table.log.with_clock(|| 100 * DAY);
    let app = |id, day| json!({ "txn": { "appId": id, "version": 1, "lastUpdated": day * DAY } });
    table.write(1, &[app("idle", 98), app("busy", 100)]);
    let removed = |path, day| Action::Remove(file(path, "a").remove(day * DAY, true));
    table.commit(vec![removed("old", 92), removed("recent", 94)]).await;
    let snapshot = table.reopen().await.unwrap();
    assert_eq!(
        snapshot.tombstones().await.unwrap().iter().map(|t| &t.path).collect::<Vec<_>>(),
        ["recent"]
    );
    assert_eq!((snapshot.app_version("idle"), snapshot.app_version("busy")), (None, Some(1)));
}

#[tokio::test]
async fn statistics_kept_only_as_a_struct_prune_and_survive_our_checkpoint() {
    let table = Table::with_versions(2).await;
    let ours = table.read_checkpoint(2).schema();
    let bounds =
        |name| Field::new_struct(name, vec![Field::new("id", DataType::Int64, true)], true);
    let parsed = vec![
        Field::new("numRecords", DataType::Int64, true),
        bounds("minValues"),
        bounds("maxValues"),
    ];
    let add_fields = vec![
        Field::new("path", DataType::LargeUtf8, true),
        Field::new("size", DataType::Int64, true),
        Field::new_struct("stats_parsed", parsed, true),
    ];
    let field = |name| ours.field_with_name(name).unwrap().clone();
    let theirs = Schema::new(vec![
        field("protocol"),
        field("metaData"),
        Field::new_struct("add", add_fields, true),
    ]);
    let added = |path, id: i64| {
        let stats =
            json!({ "numRecords": 1, "minValues": { "id": id }, "maxValues": { "id": id } });
        json!({ "add": { "path": path, "size": 1, "stats_parsed": stats } })
    };
    let rows = [table.read(0), vec![added("low", 1), added("high", i64::MAX - 1)]].concat();
    let text: String = rows.iter().map(Value::to_string).collect();
    let mut batches = ReaderBuilder::new(Arc::new(theirs)).build(text.as_bytes()).unwrap();
    table.write_parquet(2, "checkpoint.parquet", &batches.next().unwrap().unwrap());

    for _ in 0..3 {
        let snapshot = table.reopen().await.unwrap();
        assert_eq!(paths(&snapshot, Some(&equals("id", "9223372036854775806"))).await, ["high"]);
        assert_eq!(snapshot.files(None).await.unwrap()[0].num_records(), Some(1));
        table.commit(Vec::new()).await;
    }
}

#[tokio::test]
async fn a_log_of_many_slices_prunes_and_reconciles_as_a_small_one() {
    let table = Table::create(&[("delta.checkpointInterval", "2")]).await;
    let count = bayou_log::limits::CHECKPOINT_SLICE_ROWS + 10;
    let line = |n: usize| {
        let stats = json!({ "minValues": { "id": n }, "maxValues": { "id": n } }).to_string();
        let (path, values) = (n.to_string(), json!({ "p": n.to_string() }));
        let add = json!({ "path": path, "size": 1, "partitionValues": values, "stats": stats });
        format!("{}\n", json!({ "add": add }))
    };
    fs::write(table.file(1, "json"), (0..count).map(line).collect::<String>()).unwrap();
    table.commit(Vec::new()).await;
    // Other writers put everything in one row group.
    table.write_parquet(2, "checkpoint.parquet", &table.read_checkpoint(2));
    table.delete_commits(0..=2);
    table.write(3, &[remove("131075")]);

    let snapshot = table.reopen().await.unwrap();
    for (column, value) in [("id", "70000"), ("p", "70000"), ("id", "131074"), ("p", "131074")] {
        assert_eq!(paths(&snapshot, Some(&equals(column, value))).await, [value]);
    }
    assert!(paths(&snapshot, Some(&equals("id", "131075"))).await.is_empty());
    assert_eq!(snapshot.num_files().await.unwrap(), count - 1);
}

#[tokio::test]
async fn a_large_slice_prunes_by_statistics_in_either_form() {
    let count = 3 * bayou_log::limits::GATHERED_ROWS;
    let table = Table::create(&[]).await;
    let bounds =
        |name| Field::new_struct(name, vec![Field::new("id", DataType::Int64, true)], true);
    let fields = vec![
        Field::new("path", DataType::Utf8, true),
        Field::new("size", DataType::Int64, true),
        Field::new("stats", DataType::Utf8, true),
        Field::new_struct("stats_parsed", vec![bounds("minValues"), bounds("maxValues")], true),
    ];
    let added = |n: usize| {
        // One value is in files that lie far apart, and the later files have only the struct.
        let id = if n % 4000 == 7 { 7 } else { n / 2 };
        let stats = json!({ "minValues": { "id": id }, "maxValues": { "id": id } });
        let text = (n < count / 2).then(|| stats.to_string());
        json!({ "add": { "path": n.to_string(), "size": 1, "stats": text, "stats_parsed": stats } })
    };
    let ours = Table::with_versions(2).await.read_checkpoint(2).schema();
    let head = ["protocol", "metaData"].map(|name| ours.field_with_name(name).unwrap().clone());
    let schema = Schema::new([&head[..], &[Field::new_struct("add", fields, true)]].concat());
    let rows = table.read(0).into_iter().chain((0..count).map(added));
    let text: String = rows.map(|row| row.to_string()).collect();
    let reader = ReaderBuilder::new(Arc::new(schema)).with_batch_size(2 * count);
    let rows = reader.build(text.as_bytes()).unwrap().next().unwrap().unwrap();
    table.write_parquet(1, "checkpoint.parquet", &rows);
    table.write(2, &[remove("4007"), remove("101")]);

    let spread = ["7", "14", "15", "8007", "12007", "16007", "20007", "24007"];
    for (id, expected) in [("50", &["100"][..]), ("10000", &["20000", "20001"]), ("7", &spread)] {
        let mut found = paths(&table.reopen().await.unwrap(), Some(&equals("id", id))).await;
        found.sort_by_key(|path| path.parse::<usize>().unwrap());
        assert_eq!(found, expected);
    }
}

async fn cleaned_up_after(
    properties: &[(&str, &str)],
    old_versions: i64,
    damage: impl Fn(&Table),
) -> Table {
    let table = Table::create(&[&[("delta.checkpointInterval", "2")], properties].concat()).await;
    for n in 1..=7 {
        table.append(&format!("f{n}")).await;
    }
    (0..old_versions).for_each(|version| table.set_time(version, DAY + version));
    damage(&table);
    table.append("f8").await;
    table
}

fn commits(table: &Table) -> Vec<i64> {
    (0..=8).filter(|version| table.file(*version, "json").exists()).collect()
}

#[tokio::test]
async fn clean_up_keeps_the_checkpoint_that_unexpired_versions_need() {
    let table = cleaned_up_after(&[], 6, |_| ()).await;
    assert_eq!(commits(&table), [4, 5, 6, 7, 8]);
    assert!(!table.file(2, "checkpoint.parquet").exists());
    assert_eq!(paths(&table.log.snapshot_at(Version(5)).await.unwrap(), None).await.len(), 5);
    let error = table.log.snapshot_at(Version(3)).await.unwrap_err();
    assert!(
        error.class == "DELTA_VERSION_NOT_FOUND" && error.message.contains("[4, 8]"),
        "{error}"
    );
}

#[tokio::test]
async fn clean_up_with_no_retention_keeps_the_newest_checkpoint() {
    let none = [
        ("delta.logRetentionDuration", "0 days"),
        ("delta.deletedFileRetentionDuration", "0 days"),
    ];
    let mut table = cleaned_up_after(&none, 0, |_| ()).await;
    let next_week = table.log.now() + 7 * DAY;
    table.log = table.log.with_clock(move || next_week);
    table.append("f9").await;
    table.append("f10").await;
    assert!(commits(&table).is_empty() && table.file(10, "json").exists());
    assert_eq!(table.live().await.len(), 10);
}

#[tokio::test]
async fn clean_up_deletes_nothing_when_off_or_when_the_checkpoint_is_damaged() {
    let off = cleaned_up_after(&[("delta.enableExpiredLogCleanup", "false")], 6, |_| ()).await;
    assert_eq!(commits(&off).len(), 9);
    let damage = |table: &Table| fs::write(table.file(4, "checkpoint.parquet"), "").unwrap();
    assert_eq!(commits(&cleaned_up_after(&[], 6, damage).await).len(), 9);
}
