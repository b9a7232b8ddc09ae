use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use bayou_log::schema::can_widen;
use bayou_log::{Action, Add, Metadata, Version};
use bayou_types::Result;
use bayou_types::schema::{
    field_metadata, from_json, plain, to_json, type_name, variant, with_field_metadata,
};
use serde_json::{Value, json};

use crate::fixture::*;

const NTZ: DataType = Timestamp(TimeUnit::Microsecond, None);
const ENABLED: (&str, &str) = ("delta.enableTypeWidening", "true");

async fn table_of(data_type: DataType, properties: &[(&str, &str)]) -> Table {
    let table = Table::absent();
    table
        .create_with(metadata(properties).with_schema(&schema(&[("c", data_type), ("p", Utf8)])))
        .await
        .unwrap();
    table
}

async fn retype(table: &Table, to: DataType) -> Result<Version> {
    let old = table.metadata().await.schema().unwrap();
    let fields = vec![old.field(0).clone().with_data_type(to), old.field(1).clone()];
    table.alter(|metadata| metadata.with_schema(&Schema::new(fields))).await
}

async fn recorded(table: &Table) -> Value {
    Value::from(field_metadata(table.metadata().await.schema().unwrap().field(0)))["delta.typeChanges"].clone()
}

#[test]
fn only_the_protocols_changes_are_widenings() {
    let wider = [
        (Int8, Int16),
        (Int16, Int64),
        (Int32, Float64),
        (Float32, Float64),
        (Date32, NTZ),
        (Int8, Decimal128(10, 0)),
        (Int64, Decimal128(22, 2)),
        (Decimal128(5, 1), Decimal128(7, 3)),
    ];
    for (from, to) in wider {
        assert!(can_widen(&from, &to) && !can_widen(&to, &from), "{from} to {to}");
    }
    let other = [
        (Int64, Float64),
        (Int16, Float32),
        (Int8, Decimal128(9, 0)),
        (Int64, Decimal128(20, 1)),
        (Int32, Utf8),
        (Decimal128(5, 1), Decimal128(6, 3)),
        (Date32, Timestamp(TimeUnit::Microsecond, Some("UTC".into()))),
    ];
    for (from, to) in other {
        assert!(!can_widen(&from, &to), "{from} to {to}");
    }
}

#[tokio::test]
async fn each_widening_is_recorded_on_the_nearest_field() {
    let list = |item| DataType::new_list(item, true);
    let table = table_of(list(list(Int16)), &[ENABLED]).await;
    retype(&table, list(list(Int32))).await.unwrap();
    retype(&table, list(list(Decimal128(12, 2)))).await.unwrap();
    let change =
        |from, to| json!({ "fromType": from, "toType": to, "fieldPath": "element.element" });
    assert_eq!(
        recorded(&table).await,
        json!([change("short", "integer"), change("integer", "decimal(12,2)")])
    );

    let nested = |inner| Struct(schema(&[("x", inner)]).fields);
    let table = table_of(nested(Int32), &[ENABLED, ("delta.columnMapping.mode", "name")]).await;
    retype(&table, nested(Int64)).await.unwrap();
    let schema = table.metadata().await.schema().unwrap();
    let Struct(fields) = schema.field(0).data_type() else { panic!("a struct") };
    assert_eq!(
        field_metadata(&fields[0])["delta.typeChanges"],
        json!([{ "fromType": "integer", "toType": "long" }])
    );
    assert_eq!(recorded(&table).await, Value::Null);
}

#[tokio::test]
async fn a_type_changes_only_by_widening_when_enabled_or_from_void() {
    assert_eq!(
        class(retype(&table_of(Int32, &[]).await, Int64).await),
        "DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP"
    );
    let table = table_of(Int32, &[ENABLED]).await;
    for to in [Int16, Utf8, variant(), DataType::new_list(Int32, true)] {
        assert_eq!(class(retype(&table, to).await), "NOT_SUPPORTED_CHANGE_COLUMN");
    }
    let table = table_of(Null, &[]).await;
    retype(&table, Utf8).await.unwrap();
    assert_eq!(recorded(&table).await, Value::Null);
}

#[tokio::test]
async fn old_statistics_never_rule_out_a_widened_value() {
    let cases = [
        (Float32, "0.7", Float64, "0.699999988079071", "0.6"),
        (Float32, "0.1", Float64, "0.10000000149011612", "0.09"),
        (Int32, "12", Decimal128(14, 2), "12.00", "12.01"),
        (Decimal128(5, 1), "12.5", Decimal128(20, 3), "12.5", "1.25"),
        (Date32, "\"2024-01-31\"", NTZ, "2024-01-31T00:00:00", "2024-01-31T00:00:01"),
    ];
    for (from, logged, to, present, absent) in cases {
        let table = table_of(from, &[ENABLED, ("delta.feature.timestampNtz", "supported")]).await;
        let stats = format!(r#"{{"minValues":{{"c":{logged}}},"maxValues":{{"c":{logged}}}}}"#);
        table.commit(vec![Action::Add(Add { stats: Some(stats), ..file("a", "a") })]).await;
        retype(&table, to).await.unwrap();
        let snapshot = table.reopen().await.unwrap();
        assert_eq!(paths(&snapshot, Some(&equals("c", present))).await, ["a"], "{present}");
        assert!(paths(&snapshot, Some(&equals("c", absent))).await.is_empty(), "{absent}");
    }
}

#[tokio::test]
async fn a_recorded_change_that_is_no_widening_blocks_reads() {
    let changes = json!({ "delta.typeChanges": [{ "fromType": "string", "toType": "long" }] });
    let field =
        with_field_metadata(&Field::new("c", Int64, true), changes.as_object().unwrap().clone());
    let table =
        Table::by_hand(listing(&["typeWidening"], &[]), &unpartitioned(&Schema::new(vec![field])));
    assert_eq!(class(table.reopen().await), "DELTA_UNSUPPORTED_TYPE_CHANGE_IN_SCHEMA");
}

#[tokio::test]
async fn a_preview_feature_serves_for_the_final_one() {
    let columns = schema(&[("c", Int32), ("v", variant())]);
    let metadata =
        Metadata { configuration: metadata(&[ENABLED]).configuration, ..unpartitioned(&columns) };
    let table =
        Table::by_hand(listing(&["typeWidening-preview", "variantType-preview"], &[]), &metadata);
    retype(&table, Int64).await.unwrap();
    assert!(
        table.actions(1, "protocol").is_empty()
            && table.reopen().await.unwrap().supports("variantType")
    );
    assert_eq!(recorded(&table).await[0]["tableVersion"], 1);
}

#[tokio::test]
async fn a_variant_is_a_leaf_that_brings_its_feature() {
    let columns = schema(&[("c", DataType::new_list(variant(), true)), ("v", variant())]);
    assert!(to_json(&columns).contains(r#""type":"variant""#));
    assert_eq!(from_json(&to_json(&columns)).unwrap(), columns);
    assert_eq!(
        (plain(&variant()), type_name(columns.field(0).data_type())),
        (variant(), "array<variant>".into())
    );
    assert_eq!(unpartitioned(&columns).indexed_columns().unwrap(), [["c"], ["v"]]);

    let table = table_of(Null, &[("delta.minWriterVersion", "1")]).await;
    retype(&table, variant()).await.unwrap();
    assert_eq!(table.reopen().await.unwrap().features(), ["variantType"]);
    let partitioned = Metadata { partition_columns: names(&["v"]), ..unpartitioned(&columns) };
    assert_eq!(
        class(Table::absent().create_with(partitioned).await),
        "INVALID_PARTITION_COLUMN_DATA_TYPE"
    );
}
