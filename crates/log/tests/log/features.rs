use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use bayou_log::{Metadata, Transaction};
use bayou_types::schema::METADATA_KEY;
use bayou_types::{ErrorKind, Result};
use serde_json::{Value, json};

use crate::fixture::*;

const NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

fn assert_refused<T: std::fmt::Debug>(result: Result<T>, name: &str) {
    let error = result.unwrap_err();
    assert!(
        error.kind == ErrorKind::Unsupported && error.message.contains(name),
        "{name}: {error}"
    );
}

async fn write_to(protocol: Value, metadata: &Metadata) -> Result<Transaction> {
    let table = Table::by_hand(protocol, metadata);
    Transaction::new(&table.log, Some(table.reopen().await.unwrap()))
}

fn with_field_key(key: &str) -> Metadata {
    let keys = [(METADATA_KEY.to_owned(), json!({ key: "x" }).to_string())];
    let inner = Field::new("inner", DataType::Int64, true).with_metadata(keys.into());
    unpartitioned(&Schema::new(vec![Field::new_struct("outer", vec![inner], true)]))
}

async fn protocol(table: &Table) -> Value {
    json!(table.reopen().await.unwrap().protocol())
}

#[tokio::test]
async fn a_reader_feature_that_we_lack_is_refused_by_name() {
    for name in [
        "variantShredding",
        "variantShredding-preview",
        "catalogManaged",
        "catalogOwned-preview",
        "fromTheFuture",
    ] {
        assert_refused(Table::by_hand(listing(&[name], &[]), &metadata(&[])).reopen().await, name);
    }
    assert_refused(Table::by_hand(legacy(4, 7), &metadata(&[])).reopen().await, "reader version 4");
}

#[tokio::test]
async fn a_writer_feature_that_we_lack_blocks_only_writes() {
    for name in ["collations", "materializePartitionColumns", "fromTheFuture"] {
        assert_refused(write_to(listing(&[], &[name]), &metadata(&[])).await, name);
    }
    assert_refused(write_to(legacy(1, 8), &metadata(&[])).await, "writer version 8");
    let iceberg = || listing(&["columnMapping"], &["icebergCompatV2"]);
    write_to(iceberg(), &metadata(&[])).await.unwrap();
    let enabled = metadata(&[("delta.enableIcebergCompatV2", "true")]);
    assert_refused(write_to(iceberg(), &enabled).await, "icebergCompatV2");
}

#[tokio::test]
async fn metadata_that_turns_on_what_we_lack_is_refused() {
    let cases = [
        ("delta.enableIcebergCompatV1", "true", "icebergCompatV1"),
        ("delta.enableVariantShredding", "true", "variantShredding"),
        ("delta.feature.catalogManaged", "supported", "catalogManaged"),
        ("delta.feature.nonsense", "supported", "nonsense"),
        ("delta.universalFormat.enabledFormats", "iceberg", "enabledFormats"),
    ];
    for (name, value, named) in cases {
        assert_refused(Table::absent().create_with(metadata(&[(name, value)])).await, named);
    }
    assert_refused(Table::absent().create_with(with_field_key("__COLLATIONS")).await, "collations");
}

#[tokio::test]
async fn metadata_brings_its_features_to_new_and_old_tables_alike() {
    let set = |name, value| metadata(&[(name, value)]);
    let cases: [(_, _, &[_]); 9] = [
        (set("delta.constraints.positive", "id > 0"), (1, 3), &["checkConstraints"]),
        (set("delta.enableChangeDataFeed", "true"), (1, 7), &["changeDataFeed"]),
        (set("delta.columnMapping.mode", "name"), (2, 7), &["columnMapping"]),
        (set("delta.enableDeletionVectors", "true"), (3, 7), &["deletionVectors"]),
        (set("delta.checkpointPolicy", "v2"), (3, 7), &["v2Checkpoint"]),
        (set("delta.enableRowTracking", "true"), (1, 7), &["domainMetadata", "rowTracking"]),
        (set("delta.enableTypeWidening", "true"), (3, 7), &["typeWidening"]),
        (with_field_key("delta.generationExpression"), (1, 7), &["generatedColumns"]),
        (with_field_key("delta.identity.start"), (1, 7), &["identityColumns"]),
    ];
    for (metadata, (reader, writer), features) in cases {
        let (new, old) = (Table::absent(), Table::create(&[]).await);
        new.create_with(metadata.clone()).await.unwrap();
        old.alter(|old| Metadata { id: old.id, ..metadata }).await.unwrap();
        let mut expected = [features, &["appendOnly", "invariants"]].concat();
        expected.sort();
        for snapshot in [new.reopen().await.unwrap(), old.reopen().await.unwrap()] {
            let found = snapshot.protocol();
            assert_eq!(snapshot.features(), expected);
            assert_eq!((found.min_reader_version, found.min_writer_version), (reader, writer));
            assert_eq!(
                (found.reader_features.is_some(), found.writer_features.is_some()),
                (reader == 3, writer == 7)
            );
        }
    }
}

#[tokio::test]
async fn column_defaults_must_be_asked_for_and_the_feeds_columns_are_reserved() {
    let defaults = with_field_key("CURRENT_DEFAULT");
    let refusal = class(Table::absent().create_with(defaults.clone()).await);
    assert_eq!(refusal, "WRONG_COLUMN_DEFAULTS_FOR_DELTA_FEATURE_NOT_ENABLED");
    let asked = with_properties(defaults, &[("delta.feature.allowColumnDefaults", "supported")]);
    Table::absent().create_with(asked).await.unwrap();

    let table = Table::absent();
    table.create_with(unpartitioned(&schema(&[("_Change_Type", DataType::Utf8)]))).await.unwrap();
    let refusal = class(table.set(&[("delta.enableChangeDataFeed", "true")]).await);
    assert_eq!(refusal, "DELTA_TABLE_ALREADY_CONTAINS_CDC_COLUMNS");
}

#[tokio::test]
async fn restoring_an_old_definition_never_lowers_the_protocol() {
    let table = Table::create(&[]).await;
    let old = table.reopen().await.unwrap();
    table.set(&[("delta.enableDeletionVectors", "true")]).await.unwrap();
    let raised = protocol(&table).await;
    let mut txn = table.begin().await;
    txn.require_protocol(old.protocol()).unwrap();
    txn.adopt_metadata(old.metadata().clone()).unwrap();
    assert_refused(
        txn.require_protocol(&serde_json::from_value(listing(&[], &["future"])).unwrap()),
        "future",
    );
    txn.commit(operation("RESTORE"), Vec::new()).await.unwrap();
    assert_eq!((protocol(&table).await, &table.metadata().await), (raised, old.metadata()));
}

#[tokio::test]
async fn a_new_table_gets_the_least_protocol_that_it_needs() {
    let writers = |names: &[&str]| json!({ "minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": names });
    let cases: [(&[_], _); 6] = [
        (&[], legacy(1, 2)),
        (&[("delta.minWriterVersion", "1")], legacy(1, 1)),
        (
            &[("delta.minWriterVersion", "1"), ("delta.appendOnly", "true")],
            writers(&["appendOnly"]),
        ),
        (&[("DELTA.minreaderversion", "2"), ("delta.minWriterVersion", "5")], legacy(2, 5)),
        (&[("delta.feature.checkConstraints", "supported")], legacy(1, 3)),
        (
            &[("delta.feature.DOMAINMETADATA", "enabled")],
            writers(&["appendOnly", "domainMetadata", "invariants"]),
        ),
    ];
    for (properties, expected) in cases {
        let table = Table::create(properties).await;
        assert_eq!(protocol(&table).await, expected, "{properties:?}");
        let stored = table.reopen().await.unwrap().metadata().configuration.clone();
        assert!(stored.keys().all(|name| name == "delta.appendOnly"), "{stored:?}");
    }
}

#[tokio::test]
async fn timestamp_ntz_raises_a_new_tables_protocol_and_an_old_ones_on_request() {
    let nested = schema(&[("p", DataType::Utf8), ("times", DataType::new_list(NTZ, true))]);
    let expected = json!({
        "minReaderVersion": 3, "minWriterVersion": 7,
        "readerFeatures": ["timestampNtz"], "writerFeatures": ["appendOnly", "invariants", "timestampNtz"],
    });
    let new = Table::absent();
    new.create_with(unpartitioned(&nested)).await.unwrap();
    assert_eq!(protocol(&new).await, expected);

    let old = Table::create(&[]).await;
    assert_eq!(
        class(old.alter(|m| m.with_schema(&nested)).await),
        "DELTA_FEATURES_REQUIRE_MANUAL_ENABLEMENT"
    );
    let request = metadata(&[("delta.feature.timestampNtz", "supported")]).configuration;
    old.alter(|m| Metadata { configuration: request, ..m }).await.unwrap();
    old.alter(|m| m.with_schema(&nested)).await.unwrap();
    assert_eq!(protocol(&old).await, expected);
}

#[tokio::test]
async fn the_protocol_is_never_lowered() {
    let table = Table::create(&[("delta.minWriterVersion", "4")]).await;
    let lower = metadata(&[("delta.minWriterVersion", "2")]).configuration;
    table.alter(|m| Metadata { configuration: lower, ..m }).await.unwrap();
    assert_eq!(protocol(&table).await, legacy(1, 4));
    assert!(table.read(1).iter().all(|action| action.get("protocol").is_none()));
}
