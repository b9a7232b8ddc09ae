//! The newer files that stand in for commits: V2 checkpoints and compactions.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::TimeUnit;
use bayou_log::{Action, Add, Version};
use serde_json::{Value, json};

use crate::fixture::*;

const MANIFEST: &str = "checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11";

async fn v2_table(last: i64) -> Table {
    let table =
        Table::create(&[("delta.checkpointPolicy", "v2"), ("delta.checkpointInterval", "2")]).await;
    for n in 1..=last {
        table.append(&format!("f{n}")).await;
    }
    table
}

/// The files in a folder of the log whose names have `part` in them, sorted.
fn named(table: &Table, folder: &str, part: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(table.log_file(folder)).unwrap().map(|entry| entry.unwrap());
    let entries = entries.filter(|entry| entry.file_name().to_str().unwrap().contains(part));
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Deletes the table's one manifest, and returns its lines.
fn take_manifest(table: &Table) -> Vec<Value> {
    let [path] = &named(table, "", ".checkpoint.")[..] else { panic!("one manifest") };
    let text = fs::read_to_string(path).unwrap();
    fs::remove_file(path).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn text(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn as_rows(lines: &[Value]) -> RecordBatch {
    let structure = |fields: &[(&str, DataType)]| Struct(schema(fields).fields);
    let list = DataType::new_list(Utf8, true);
    let columns = schema(&[
        ("checkpointMetadata", structure(&[("version", Int64)])),
        ("sidecar", structure(&[("path", Utf8)])),
        (
            "metaData",
            structure(&[("id", Utf8), ("schemaString", Utf8), ("partitionColumns", list)]),
        ),
        ("protocol", structure(&[("minReaderVersion", Int32), ("minWriterVersion", Int32)])),
    ]);
    let reader = arrow::json::ReaderBuilder::new(Arc::new(columns));
    reader.build(text(lines).as_bytes()).unwrap().next().unwrap().unwrap()
}

#[tokio::test]
async fn the_v2_policy_writes_a_manifest_and_a_sidecar_that_replace_the_commits() {
    let table = v2_table(3).await;
    table.delete_commits(0..=2);
    assert_eq!(table.live().await, ["f1", "f2", "f3"]);
    let lines = take_manifest(&table);
    assert_eq!(lines[0], json!({ "checkpointMetadata": { "version": 2 } }));
    let sidecar = table.log_file("_sidecars").join(lines[1]["sidecar"]["path"].as_str().unwrap());
    assert_eq!(lines[1]["sidecar"]["sizeInBytes"], fs::metadata(sidecar).unwrap().len());
}

#[tokio::test]
async fn sidecars_are_read_by_the_path_in_any_kind_of_manifest() {
    for (suffix, logged) in [
        (format!("{MANIFEST}.json"), "no%20version.parquet"),
        (format!("{MANIFEST}.parquet"), "file:/moved/_delta_log/_sidecars/no%20version.parquet"),
        ("checkpoint.parquet".into(), "no%20version.parquet"),
    ] {
        let table = v2_table(2).await;
        fs::rename(
            &named(&table, "_sidecars", "")[0],
            table.log_file("_sidecars/no version.parquet"),
        )
        .unwrap();
        fs::write(table.log_file("_sidecars/00000000000000000002.stray.parquet"), "").unwrap();
        let mut lines = take_manifest(&table);
        lines[1]["sidecar"]["path"] = logged.into();
        if suffix.ends_with("json") {
            fs::write(table.file(2, &suffix), text(&lines)).unwrap();
        } else {
            table.write_parquet(2, &suffix, &as_rows(&lines));
        }
        table.delete_commits(0..=2);
        table.write(3, &[remove("f1")]);
        assert_eq!(table.live().await, ["f2"], "{suffix}");
    }
}

#[tokio::test]
async fn a_json_manifest_may_hold_the_files_itself() {
    let table = v2_table(2).await;
    let mut lines = take_manifest(&table);
    lines.splice(1..2, [add("f1"), add("f2"), remove("f0")]);
    fs::write(table.file(2, &format!("{MANIFEST}.json")), text(&lines)).unwrap();
    table.delete_commits(0..=2);
    table.write(3, &[remove("f1")]);
    assert_eq!(table.live().await, ["f2"]);
}

#[tokio::test]
async fn a_lost_sidecar_or_cut_manifest_never_gives_a_partial_table() {
    let table = v2_table(4).await;
    fs::remove_file(&named(&table, "_sidecars", "")[1]).unwrap();
    assert_eq!(table.live().await, ["f1", "f2", "f3", "f4"]);
    table.delete_commits([3]);
    assert_eq!(class(table.reopen().await), "DELTA_CHECKPOINT_DAMAGED");

    let table = v2_table(2).await;
    let whole = text(&take_manifest(&table));
    table.delete_commits([0]);
    for length in
        (0..whole.len() - 1).step_by(7).chain(whole.match_indices("\n{").map(|(at, _)| at))
    {
        fs::write(table.file(2, &format!("{MANIFEST}.json")), &whole[..length]).unwrap();
        assert!(table.reopen().await.is_err(), "{length}");
    }
}

#[tokio::test]
async fn clean_up_takes_checksums_compactions_and_unused_sidecars_with_the_commits() {
    let mut table = v2_table(3).await;
    fs::write(table.file(1, "00000000000000000002.compacted.json"), text(&[add("f1"), add("f2")]))
        .unwrap();
    table.wait(40 * DAY);
    table.append("f4").await;
    assert_eq!(named(&table, "", "0.crc").len() + named(&table, "", "compacted").len(), 0);
    assert_eq!((named(&table, "", ".crc").len(), named(&table, "_sidecars", "").len()), (1, 1));
    assert_eq!(table.live().await, ["f1", "f2", "f3", "f4"]);
}

#[tokio::test]
async fn a_compaction_replaces_exactly_its_commits() {
    let table = Table::create(&[]).await;
    let commits = [add("a"), add("b"), remove("a"), add("c"), remove("b")];
    (1..).zip(commits).for_each(|(version, action)| table.write(version, &[action]));
    let compaction = |first, last: i64| table.file(first, &format!("{last:020}.compacted.json"));
    fs::write(compaction(2, 4), text(&[add("b"), add("c"), remove("a")])).unwrap();
    fs::write(compaction(3, 5), text(&[add("c"), remove("a"), remove("b")])).unwrap();
    fs::write(compaction(1, 5), "{\"add\":{\"path\":").unwrap();
    assert_eq!(paths(&table.log.snapshot_at(Version(3)).await.unwrap(), None).await, ["b"]);
    assert_eq!(table.log.changes(Version(4), Version(4)).await.unwrap()[0].actions.len(), 1);

    (2..=4).for_each(|version| fs::write(table.file(version, "json"), "not read").unwrap());
    assert_eq!(table.live().await, ["c"]);
    table.append("d").await;
    assert_eq!(table.live().await, ["c", "d"]);
}

#[tokio::test]
async fn a_compaction_that_only_strings_commits_together_is_passed_over() {
    let txn = |version| json!({ "txn": { "appId": "app", "version": version } });
    let note = |text| json!({ "metaData": metadata(&[("note", text)]) });
    for [first, second] in [[add("a"), remove("a")], [txn(1), txn(2)], [note("old"), note("new")]] {
        let table = Table::create(&[]).await;
        table.write(1, std::slice::from_ref(&first));
        table.write(2, std::slice::from_ref(&second));
        let lines = text(&[second, first, add("shows that it was read")]);
        fs::write(table.file(1, "00000000000000000002.compacted.json"), lines).unwrap();
        assert!(table.live().await.is_empty());
    }
}

#[tokio::test]
async fn statistics_are_checkpointed_in_the_forms_that_the_table_asks_for() {
    let instant = Timestamp(TimeUnit::Microsecond, Some("UTC".into()));
    let inner = Struct(schema(&[("d", Decimal128(30, 2)), ("t", instant)]).fields);
    let columns = schema(&[("f", Float64), ("s", inner), ("x", Utf8), ("b", Binary), ("p", Utf8)]);
    let bounds =
        r#"{"f":1.5,"s":{"d":123456789012345678901.25,"t":"2024-01-31T01:02:03.004Z"},"x":"é\""}"#;
    let stats = format!(
        r#"{{"numRecords":3,"minValues":{bounds},"maxValues":{bounds},"nullCount":{{"f":0,"s":{{"d":1}},"b":3}},"tightBounds":false}}"#
    );
    for (as_json, as_struct) in [(true, false), (true, true), (false, true), (false, false)] {
        let (json, parsed) = (as_json.to_string(), as_struct.to_string());
        let properties = [
            ("delta.checkpoint.writeStatsAsJson", json.as_str()),
            ("delta.checkpoint.writeStatsAsStruct", parsed.as_str()),
            ("delta.checkpointInterval", "1"),
        ];
        let table = Table::absent();
        table.create_with(metadata(&properties).with_schema(&columns)).await.unwrap();
        table.commit(vec![Action::Add(Add { stats: Some(stats.clone()), ..file("a", "a") })]).await;
        table.append("without statistics").await;
        let rows = table.read_checkpoint(2);
        let has = |name| rows["add"].as_struct().column_by_name(name).is_some();
        assert_eq!(
            [has("stats"), has("stats_parsed"), has("partitionValues_parsed")],
            [as_json, as_struct, as_struct]
        );
        let files = table.reopen().await.unwrap().files(None).await.unwrap();
        assert_eq!(
            (files[0].stats.as_ref(), &files[1].stats),
            ((as_json || as_struct).then_some(&stats), &None)
        );
    }
}
