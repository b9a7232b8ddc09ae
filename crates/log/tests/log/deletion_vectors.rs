use std::fs;

use bayou_log::{Action, Add, DeletionVector, Version};
use bayou_storage::Location;
use bayou_types::{ErrorKind, Result};
use roaring::RoaringTreemap;
use serde_json::{Value, json};

use crate::fixture::*;

const ENABLED: (&str, &str) = ("delta.enableDeletionVectors", "true");

fn inline(bitmap: &[u8], cardinality: i64) -> DeletionVector {
    let mut padded = bitmap.to_vec();
    padded.resize(bitmap.len().next_multiple_of(4), 0);
    DeletionVector {
        storage_type: "i".into(),
        path_or_inline_dv: z85::encode(padded),
        offset: None,
        size_in_bytes: bitmap.len() as i32,
        cardinality,
    }
}

/// The Roaring bitmap of rows 3, 4 and 7: a cookie, one container, its key, size and offset.
const BUCKET: [u8; 22] = [0x3A, 0x30, 0, 0, 1, 0, 0, 0, 0, 0, 2, 0, 16, 0, 0, 0, 3, 0, 4, 0, 7, 0];

fn portable(count: u64, key: u32) -> Vec<u8> {
    [&1_681_511_377_u32.to_le_bytes()[..], &count.to_le_bytes(), &key.to_le_bytes(), &BUCKET]
        .concat()
}

async fn rows(vector: &DeletionVector, table: &Table) -> Result<Vec<u64>> {
    Ok(vector.read(table.log.location()).await?.into_iter().collect())
}

#[tokio::test]
async fn vectors_share_a_file_and_are_read_from_any_table_by_absolute_path() {
    let (table, other) = (Table::absent(), Table::absent());
    let home = table.log.location().child("a b%");
    let vectors: [RoaringTreemap; 3] =
        [[0, 9, 1 << 33].into(), (5..200_000).collect(), (0..90_000).step_by(3).collect()];
    let (name, bytes, descriptors) =
        DeletionVector::encode(uuid::Uuid::new_v4(), &vectors).unwrap();
    fs::create_dir(home.local_path().unwrap()).unwrap();
    fs::write(home.child(&name).local_path().unwrap(), bytes).unwrap();
    for (vector, descriptor) in vectors.iter().zip(descriptors) {
        assert_eq!(descriptor.read(&home).await.unwrap(), *vector);
        let absolute = descriptor.made_absolute(&home).unwrap();
        assert!(absolute.path_or_inline_dv.ends_with(&format!("/a%20b%25/{name}")));
        assert_eq!(absolute.read(other.log.location()).await.unwrap(), *vector);
    }
}

#[test]
fn a_relative_vector_is_a_prefix_and_a_uuid() {
    let text = "ab^-aqEH.-t@S}K{vb[*k^".to_owned();
    let vector =
        DeletionVector { storage_type: "u".into(), path_or_inline_dv: text, ..Default::default() };
    assert_eq!(
        vector.file(&Location::parse("/t").unwrap()).unwrap().unwrap().as_ref(),
        "t/ab/deletion_vector_d2c639aa-8816-431a-aaf6-d3fe2512ff61.bin"
    );
}

#[tokio::test]
async fn inline_vectors_are_read_in_both_formats() {
    let table = Table::absent();
    assert_eq!(rows(&inline(&portable(1, 0), 3), &table).await.unwrap(), [3, 4, 7]);
    assert_eq!(rows(&inline(&portable(1, 2), 3), &table).await.unwrap()[0], (2 << 32) + 3);
    let native = [1_681_511_376_u32, 1, 22].map(u32::to_le_bytes).concat();
    assert_eq!(
        rows(&inline(&[&native[..], &BUCKET].concat(), 3), &table).await.unwrap(),
        [3, 4, 7]
    );
}

#[tokio::test]
async fn every_flipped_or_lost_byte_of_a_file_is_an_error() {
    let table = Table::absent();
    let (name, bytes, descriptors) =
        DeletionVector::encode(uuid::Uuid::new_v4(), &[[1, 2, 70_000].into()]).unwrap();
    for at in 0..bytes.len() {
        let mut flipped = bytes.to_vec();
        flipped[at] ^= 0x40;
        for damaged in [&flipped[..], &bytes[..at]] {
            fs::write(table.folder.path().join(&name), damaged).unwrap();
            assert!(rows(&descriptors[0], &table).await.is_err(), "{at}");
        }
    }
}

#[tokio::test]
async fn a_descriptor_that_lies_is_an_error() {
    let table = Table::absent();
    let stored = table.store_vector(&[1, 2]);
    let text = |kind: &str, text: &str| DeletionVector {
        storage_type: kind.into(),
        path_or_inline_dv: text.into(),
        ..stored.clone()
    };
    let lies = [
        DeletionVector { size_in_bytes: i32::MAX, ..stored.clone() },
        DeletionVector { size_in_bytes: 400 << 20, ..stored.clone() },
        DeletionVector { size_in_bytes: -1, ..stored.clone() },
        DeletionVector { offset: Some(-1), ..stored.clone() },
        DeletionVector { cardinality: 1, ..stored.clone() },
        text("x", ""),
        text("u", "short"),
        text("u", "ééééééééééx"),
        text("u", &"#".repeat(20)),
        text("i", "#####"),
        text("i", "%%%%%"),
        inline(&portable(u64::MAX, 0), 3),
        inline(&portable(u32::MAX.into(), 0), 3),
        inline(&portable(1, u32::MAX), 3),
        inline(&portable(1, 0)[1..], 3),
    ];
    for lie in lies {
        assert_eq!(rows(&lie, &table).await.unwrap_err().kind, ErrorKind::Corrupt, "{lie:?}");
    }
}

#[test]
fn a_file_with_a_vector_keeps_its_bounds_as_text_and_says_they_are_not_tight() {
    let vector = DeletionVector { cardinality: 2, ..Default::default() };
    let bounds = r#""minValues":{"d":12345678901234567890.10}"#;
    for (stats, expected) in [
        (
            Some(format!(r#"{{"tightBounds":true,{bounds}}}"#)),
            format!(r#"{{"tightBounds":false,{bounds},"numRecords":5}}"#),
        ),
        (
            Some(r#"{"minValues":{"x":Infinity}}"#.into()),
            r#"{"numRecords":5,"tightBounds":false}"#.into(),
        ),
        (None, r#"{"numRecords":5,"tightBounds":false}"#.into()),
    ] {
        let marked = Add { stats, ..file("a", "a") }.with_deletion_vector(vector.clone(), 5);
        assert_eq!((marked.num_records(), marked.live_records()), (Some(5), Some(3)));
        assert_eq!(marked.stats, Some(expected));
    }
}

#[tokio::test]
async fn a_remove_repeats_the_vector_that_it_cancels_in_commits_and_checkpoints() {
    let table = Table::create(&[ENABLED, ("delta.checkpointInterval", "3")]).await;
    table.append_rows("a", 10).await;
    table.mark(table.begin().await, "a", &[1]).await.unwrap();
    table.mark(table.begin().await, "a", &[1, 2]).await.unwrap();
    let vector = |version, action| table.actions(version, action)[0]["deletionVector"].clone();
    assert_eq!(vector(2, "remove"), Value::Null);
    assert_eq!(
        (vector(3, "remove"), &vector(3, "add")["cardinality"]),
        (vector(2, "add"), &json!(2))
    );

    table.delete_commits(0..=3);
    let snapshot = table.reopen().await.unwrap();
    let [live] = &snapshot.files(None).await.unwrap()[..] else { panic!("one file is live") };
    assert_eq!(rows(live.deletion_vector.as_ref().unwrap(), &table).await.unwrap(), [1, 2]);
    assert_eq!(snapshot.tombstones().await.unwrap().len(), 2);
}

#[tokio::test]
async fn two_writers_never_both_change_one_files_vector() {
    let table = Table::create(&[ENABLED]).await;
    table.append_rows("a", 10).await;
    let (first, second) = (table.begin().await, table.begin().await);
    assert_eq!(table.mark(first, "a", &[1]).await.unwrap(), Version(2));
    assert!(table.mark(second, "a", &[2]).await.unwrap_err().is_file_conflict());
    assert_eq!(table.live().await, ["a"]);
}

#[tokio::test]
async fn a_vector_needs_the_feature_a_row_count_and_a_table_that_may_lose_rows() {
    for (properties, refusal) in [
        (&[][..], "DELTA_ADDING_DELETION_VECTORS_DISALLOWED"),
        (&[ENABLED, ("delta.appendOnly", "true")], "DELTA_CANNOT_MODIFY_APPEND_ONLY"),
    ] {
        let table = Table::create(properties).await;
        table.append_rows("a", 10).await;
        assert_eq!(class(table.mark(table.begin().await, "a", &[1]).await), refusal);
    }
    let table = Table::create(&[ENABLED]).await;
    let uncounted =
        Add { deletion_vector: Some(table.store_vector(&[1]).into()), ..file("a", "a") };
    let commit =
        table.begin().await.commit(operation("DELETE"), vec![Action::Add(uncounted)]).await;
    assert_eq!(class(commit), "DELTA_DELETION_VECTOR_MISSING_NUM_RECORDS");
}

#[tokio::test]
async fn vectors_are_written_only_while_enabled_and_never_beside_a_manifest() {
    let manifest = ("delta.compatibility.symlinkFormatManifest.enabled", "true");
    let table = Table::create(&[ENABLED]).await;
    assert!(table.begin().await.writes_deletion_vectors());
    table.append_rows("a", 10).await;
    table.mark(table.begin().await, "a", &[1]).await.unwrap();
    assert!(class(table.set(&[manifest]).await).contains(".PERSISTENT_DELETION_VECTORS"));
    table.set(&[(ENABLED.0, "false")]).await.unwrap();
    assert!(!table.begin().await.writes_deletion_vectors());
    assert!(class(table.set(&[manifest]).await).contains(".EXISTING_DELETION_VECTORS"));
}
