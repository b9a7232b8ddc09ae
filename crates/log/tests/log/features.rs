use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use bayou_log::schema::METADATA_KEY;
use bayou_log::{ErrorKind, Metadata, Result, Transaction};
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
        "deletionVectors",
        "v2Checkpoint",
        "typeWidening",
        "variantType",
        "catalogManaged",
        "fromTheFuture",
    ] {
        assert_refused(Table::by_hand(listing(&[name], &[]), &metadata(&[])).reopen().await, name);
    }
    for protocol in [legacy(1, 2), legacy(2, 5), listing(&["columnMapping"], &[])] {
        let mapped = metadata(&[("delta.columnMapping.mode", "name")]);
        assert_refused(Table::by_hand(protocol, &mapped).reopen().await, "columnMapping");
    }
    assert_refused(Table::by_hand(legacy(4, 7), &metadata(&[])).reopen().await, "reader version 4");
}

#[tokio::test]
async fn a_v2_checkpoint_is_refused_by_name_when_nothing_else_will_do() {
    let table = Table::with_versions(1).await;
    std::fs::write(table.file(1, "checkpoint.80a083e8-7026-4e79-81be-64bd76c43a11.json"), "")
        .unwrap();
    assert_eq!(table.live().await, ["f1"]);
    table.delete_commits([0]);
    assert_refused(table.reopen().await, "v2Checkpoint");
}

#[tokio::test]
async fn a_feature_that_is_only_supported_blocks_nothing() {
    let idle = [
        "invariants",
        "checkConstraints",
        "changeDataFeed",
        "generatedColumns",
        "identityColumns",
        "domainMetadata",
    ];
    let listed = listing(&["timestampNtz", "vacuumProtocolCheck", "columnMapping"], &idle);
    let off =
        metadata(&[("delta.enableChangeDataFeed", "false"), ("delta.columnMapping.mode", "none")]);
    for protocol in (1..=6).map(|writer| legacy(2, writer)).chain([listed]) {
        write_to(protocol, &off).await.unwrap();
    }
}

#[tokio::test]
async fn an_active_writer_feature_that_we_lack_blocks_only_writes() {
    let active = [
        ("invariants", with_field_key("delta.invariants")),
        ("checkConstraints", metadata(&[("delta.constraints.positive", "id > 0")])),
        ("changeDataFeed", metadata(&[("delta.enableChangeDataFeed", "true")])),
        ("generatedColumns", with_field_key("delta.generationExpression")),
        ("identityColumns", with_field_key("delta.identity.start")),
    ];
    for (name, metadata) in active {
        assert_refused(write_to(legacy(1, 6), &metadata).await, name);
        assert_refused(write_to(listing(&[], &[name]), &metadata).await, name);
        assert_refused(Table::absent().create_with(metadata).await, name);
    }
    for name in ["rowTracking", "clustering", "fromTheFuture"] {
        assert_refused(write_to(listing(&[], &[name]), &metadata(&[])).await, name);
    }
    assert_refused(write_to(legacy(1, 8), &metadata(&[])).await, "writer version 8");
}

#[tokio::test]
async fn a_property_that_turns_on_what_we_lack_is_refused() {
    let cases = [
        ("delta.enableDeletionVectors", "true", "deletionVectors"),
        ("delta.columnMapping.mode", "id", "columnMapping"),
        ("delta.checkpointPolicy", "v2", "v2Checkpoint"),
        ("delta.enableInCommitTimestamps", "true", "inCommitTimestamp"),
        ("delta.feature.rowTracking", "supported", "rowTracking"),
        ("delta.feature.nonsense", "supported", "nonsense"),
        ("delta.universalFormat.enabledFormats", "iceberg", "enabledFormats"),
    ];
    for (name, value, named) in cases {
        assert_refused(Table::absent().create_with(metadata(&[(name, value)])).await, named);
    }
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
