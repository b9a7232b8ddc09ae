use std::time::Duration;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use bayou_log::Metadata;
use bayou_log::schema::check_storable;
use bayou_types::schema::{
    MAX_DEPTH, METADATA_KEY, from_json, plain_schema, to_json, tree_string, type_name,
};
use serde_json::{Value, json};

use crate::fixture::*;

fn field(name: &str, data_type: Value) -> Value {
    json!({ "name": name, "type": data_type, "nullable": true, "metadata": {} })
}

fn structure(fields: &[Value]) -> Value {
    json!({ "type": "struct", "fields": fields })
}

fn struct_of(name: &str, data_type: DataType, nullable: bool) -> DataType {
    DataType::Struct(vec![Field::new(name, data_type, nullable)].into())
}

fn nested_schema() -> Value {
    let key = json!({ "name": "k", "type": "long", "nullable": false, "metadata": { "comment": "key", "n": 1 } });
    let list = json!({ "type": "array", "elementType": structure(&[key]), "containsNull": false });
    let map = json!({ "type": "map", "keyType": "string", "valueType": list, "valueContainsNull": false });
    structure(&[field("m", map), field("d", json!("decimal(10,2)"))])
}

#[test]
fn schemas_round_trip_through_json() {
    let names = [
        "void",
        "boolean",
        "byte",
        "short",
        "integer",
        "long",
        "float",
        "double",
        "string",
        "binary",
        "date",
        "timestamp",
        "timestamp_ntz",
    ];
    for json in [structure(&names.map(|name| field(name, json!(name)))), nested_schema()] {
        assert_eq!(to_json(&from_json(&json.to_string()).unwrap()), json.to_string());
    }
    for unknown in ["geometry", "decimal(39,0)", "decimal(2,3)"] {
        let text = structure(&[field("x", json!(unknown))]).to_string();
        assert!(from_json(&text).unwrap_err().message.contains(unknown));
    }
}

#[test]
fn schemas_print_as_in_spark() {
    let schema = from_json(&nested_schema().to_string()).unwrap();
    assert_eq!(type_name(schema.field(0).data_type()), "map<string,array<struct<k:bigint>>>");
    let lines = [
        "root",
        " |-- m: map (nullable = true)",
        " |    |-- key: string",
        " |    |-- value: array (valueContainsNull = false)",
        " |    |    |-- element: struct (containsNull = false)",
        " |    |    |    |-- k: long (nullable = false)",
        " |-- d: decimal(10,2) (nullable = true)\n",
    ];
    assert_eq!(tree_string(&schema), lines.join("\n"));
    let plain = plain_schema(&schema);
    assert!(!tree_string(&plain).contains("false") && !format!("{plain:?}").contains(METADATA_KEY));
}

#[tokio::test]
async fn a_new_schema_must_keep_deltas_rules() {
    let int = || DataType::Int32;
    let list = |item| DataType::new_list(item, true);
    let twins = DataType::Struct(schema(&[("x", int()), ("X", int())]).fields);
    let cases: [(Schema, &[&str], &str); 10] = [
        (schema(&[("é", int()), ("É", int())]), &[], "COLUMN_ALREADY_EXISTS"),
        (schema(&[("a", list(twins))]), &[], "COLUMN_ALREADY_EXISTS"),
        (
            schema(&[("a", struct_of("b c", int(), true))]),
            &[],
            "DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES",
        ),
        (
            schema(&[("a", list(struct_of("b", int(), false)))]),
            &[],
            "DELTA_NESTED_NOT_NULL_CONSTRAINT",
        ),
        (
            schema(&[("a", list(DataType::Duration(TimeUnit::Microsecond)))]),
            &[],
            "DELTA_UNSUPPORTED_DATA_TYPES",
        ),
        (schema(&[("a", int())]), &["a"], "ALL_PARTITION_COLUMNS_NOT_ALLOWED"),
        (schema(&[("a", int())]), &["b"], "DELTA_PARTITION_COLUMN_NOT_FOUND"),
        (schema(&[("a", int()), ("b", list(int()))]), &["b"], "INVALID_PARTITION_COLUMN_DATA_TYPE"),
        (schema(&[("a", int()), ("b=c", int())]), &["b=c"], "DELTA_INVALID_PARTITION_COLUMN_NAME"),
        (schema(&[("a", int()), ("b", int()), ("c", int())]), &["b", "B"], "COLUMN_ALREADY_EXISTS"),
    ];
    for (schema, partitions, expected) in cases {
        let partition_columns = partitions.iter().map(|name| name.to_string()).collect();
        let created = Table::absent()
            .create_with(Metadata { partition_columns, ..unpartitioned(&schema) })
            .await;
        assert_eq!(class(created), expected);
    }
}

#[tokio::test]
async fn a_schema_may_nest_up_to_the_limit() {
    let nested =
        |depth| schema(&[("s", (1..depth).fold(DataType::Int32, |t, _| struct_of("s", t, true)))]);
    let table = Table::absent();
    for depth in [MAX_DEPTH + 1, 5 * MAX_DEPTH] {
        assert_eq!(
            class(table.create_with(unpartitioned(&nested(depth))).await),
            "DELTA_UNSUPPORTED_DATA_TYPES"
        );
    }
    table.create_with(unpartitioned(&nested(MAX_DEPTH))).await.unwrap();
    assert_eq!(**table.reopen().await.unwrap().schema(), nested(MAX_DEPTH));
}

#[test]
fn void_is_storable_only_beside_another_type() {
    let with = |data_type| check_storable(&schema(&[("id", DataType::Int32), ("v", data_type)]));
    with(DataType::Null).unwrap();
    for hollow in [DataType::new_list(DataType::Null, true), struct_of("a", DataType::Null, true)] {
        assert_eq!(class(with(hollow)), "DELTA_COMPLEX_TYPE_COLUMN_CONTAINS_NULL_TYPE");
    }
    assert_eq!(class(check_storable(&schema(&[("v", DataType::Null)]))), "DELTA_EMPTY_DATA");
}

#[tokio::test]
async fn deltas_names_are_normalised_and_others_kept() {
    let table = Table::absent();
    let given = metadata(&[("DELTA.APPENDONLY", "true"), ("Owner", "me")]);
    table.create_with(Metadata { partition_columns: vec!["P".into()], ..given }).await.unwrap();
    let change = |mut metadata: Metadata| {
        metadata.configuration.insert("Delta.AppendOnly".into(), "false".into());
        metadata
    };
    table.alter(change).await.unwrap();
    let stored = table.reopen().await.unwrap().metadata().clone();
    assert_eq!(json!(stored.configuration), json!({ "Owner": "me", "delta.appendOnly": "false" }));
    assert_eq!(stored.partition_columns, ["p"]);
}

#[tokio::test]
async fn a_bad_property_is_refused() {
    let cases = [
        ("delta.appendOnl", "true", "DELTA_UNKNOWN_CONFIGURATION"),
        ("delta.appendOnly", "yes", "INVALID_TABLE_PROPERTY"),
        ("delta.checkpointInterval", "0", "INVALID_TABLE_PROPERTY"),
        ("delta.minWriterVersion", "8", "INVALID_TABLE_PROPERTY"),
        ("delta.isolationLevel", "WriteSerializable", "INVALID_TABLE_PROPERTY"),
        ("delta.logRetentionDuration", "1 month", "DELTA_INVALID_INTERVAL"),
        ("delta.deletedFileRetentionDuration", "-1 day", "DELTA_INVALID_INTERVAL"),
        ("delta.deletedFileRetentionDuration", "31 days", "INVALID_TABLE_PROPERTY"),
        ("delta.columnMapping.maxColumnId", "1", "DELTA_CANNOT_MODIFY_TABLE_PROPERTY"),
        ("delta.feature.appendOnly", "off", "DELTA_UNSUPPORTED_FEATURE_STATUS"),
        ("delta.dataSkippingStatsColumns", "id,", "INVALID_TABLE_PROPERTY"),
        ("delta.dataSkippingStatsColumns", "nothing", "DELTA_COLUMN_NOT_FOUND_IN_SCHEMA"),
    ];
    for (name, value, expected) in cases {
        assert_eq!(
            class(Table::absent().create_with(metadata(&[(name, value)])).await),
            expected,
            "{name}"
        );
    }
}

#[tokio::test]
async fn another_writers_unknown_property_does_not_block_a_change() {
    let table = Table::by_hand(legacy(1, 2), &metadata(&[("delta.fromTheFuture", "1")]));
    table.alter(|metadata| Metadata { description: Some("new".into()), ..metadata }).await.unwrap();
    assert_eq!(table.reopen().await.unwrap().metadata().configuration["delta.fromTheFuture"], "1");
}

#[test]
fn intervals_and_sizes_take_sparks_spellings() {
    let given = [
        ("delta.deletedFileRetentionDuration", "INTERVAL 1 day -1 Hours 0.5 seconds"),
        ("delta.targetFileSize", "2MB"),
    ];
    let properties = metadata(&given).properties().unwrap();
    assert_eq!(properties.deleted_file_retention, Duration::from_millis(23 * 3_600_000 + 500));
    assert_eq!(properties.target_file_size, Some(2 << 20));
}

#[test]
fn statistics_cover_the_first_leaves_or_the_named_ones() {
    let pair = DataType::Struct(schema(&[("x", DataType::Int32), ("y.z", DataType::Int32)]).fields);
    let schema = schema(&[("p", DataType::Utf8), ("s", pair), ("id", DataType::Int64)]);
    let indexed = |name, value| {
        let paths = metadata(&[(name, value)]).with_schema(&schema).indexed_columns().unwrap();
        paths.iter().map(|path| path.join("/")).collect::<Vec<_>>()
    };
    assert_eq!(indexed("delta.dataSkippingNumIndexedCols", "-1"), ["s/x", "s/y.z", "id"]);
    assert_eq!(indexed("delta.dataSkippingNumIndexedCols", "1"), ["s/x"]);
    assert_eq!(indexed("delta.dataSkippingStatsColumns", "ID, s.`y.z`"), ["id", "s/y.z"]);
    assert_eq!(indexed("delta.dataSkippingStatsColumns", "s"), ["s/x", "s/y.z"]);
}

#[tokio::test]
async fn the_properties_that_steer_writes_are_read_in_any_spelling() {
    let set = [
        ("delta.parquet.compression.codec", "ZSTD"),
        ("delta.autoOptimize", "true"),
        ("delta.autoOptimize.optimizeWrite", "false"),
        ("delta.enableChangeDataCapture", "TRUE"),
        ("Delta.Constraints.positive", "id > 0"),
    ];
    let stored = Table::create(&set).await.metadata().await;
    let found = stored.properties().unwrap();
    assert_eq!((found.optimize_write, found.auto_compact), (Some(false), Some(true)));
    assert_eq!((found.codec.as_deref(), found.change_data_feed), (Some("zstd"), true));
    assert_eq!(stored.constraints(), [("positive".into(), "id > 0".into())]);
    let unknown = Table::absent().create_with(metadata(&[(set[0].0, "zip")])).await;
    assert_eq!(class(unknown), "INVALID_TABLE_PROPERTY");
}
