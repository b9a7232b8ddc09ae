use std::collections::HashSet;

use arrow::array::AsArray;
use arrow::datatypes::DataType::*;
use arrow::datatypes::{DataType, Field, Schema};
use bayou_log::{Action, Add, Mapping, Metadata, Version};
use bayou_types::Result;
use bayou_types::schema::{field_metadata, variant};
use serde_json::json;

use crate::fixture::*;

const MODE: &str = "delta.columnMapping.mode";
const HIGHEST: &str = "delta.columnMapping.maxColumnId";

fn structure(columns: &[(&str, DataType)]) -> DataType {
    Struct(schema(columns).fields)
}

/// Each top-level column's id and physical name.
async fn identities(table: &Table) -> Vec<(i64, String)> {
    let schema = table.metadata().await.physical_schema().unwrap();
    let id = |field: &Field| field.metadata()["PARQUET:field_id"].parse().unwrap();
    schema.fields().iter().map(|field| (id(field), field.name().clone())).collect()
}

async fn change_fields(table: &Table, change: impl FnOnce(&mut Vec<Field>)) -> Result<Version> {
    let schema = table.metadata().await.schema().unwrap();
    let mut fields = schema.fields().iter().map(|field| field.as_ref().clone()).collect();
    change(&mut fields);
    table.alter(|metadata| metadata.with_schema(&Schema::new(fields))).await
}

#[tokio::test]
async fn every_struct_field_at_any_depth_gets_an_id_and_may_have_any_name() {
    let inner = |name| structure(&[(name, Int32)]);
    let map = Field::new_map(
        "",
        "entries",
        Field::new("key", inner("k"), false),
        Field::new("value", inner("v"), true),
        false,
        true,
    );
    let columns = schema(&[
        ("a b,=", DataType::new_list(inner("x;y"), true)),
        ("m", map.data_type().clone()),
        ("v", variant()),
        ("(p)", Utf8),
    ]);
    let table = Table::absent();
    table
        .create_with(Metadata::new(
            &columns,
            vec!["(P)".into()],
            metadata(&[(MODE, "id")]).configuration,
            0,
        ))
        .await
        .unwrap();
    let stored = table.metadata().await;
    assert_eq!((stored.mapping(), &*stored.configuration[HIGHEST]), (Mapping::Id, "7"));
    let (ids, names): (Vec<_>, HashSet<_>) = identities(&table).await.into_iter().unzip();
    assert_eq!(ids, [1, 3, 6, 7]);
    assert!(names.len() == 4 && names.iter().all(|name| name.starts_with("col-")));

    let physical = stored.physical_schema().unwrap();
    let List(item) = physical.field(0).data_type() else { panic!("a list") };
    let Struct(inside) = item.data_type() else { panic!("a struct") };
    assert!(
        inside[0].name().starts_with("col-") && inside[0].metadata()["PARQUET:field_id"] == "2"
    );
    assert_eq!(*physical.field(2).data_type(), variant());
}

#[tokio::test]
async fn only_none_may_change_and_only_to_name_which_keeps_the_names_in_files() {
    for (from, to) in [("none", "id"), ("name", "id"), ("id", "name"), ("name", "none")] {
        let refusal = class(Table::create(&[(MODE, from)]).await.set(&[(MODE, to)]).await);
        assert_eq!(refusal, "DELTA_UNSUPPORTED_COLUMN_MAPPING_MODE_CHANGE");
    }
    let table = Table::create(&[]).await;
    table.set(&[(MODE, "NAME")]).await.unwrap();
    assert_eq!(identities(&table).await, [(1, "id".into()), (2, "p".into())]);
    assert_eq!(class(table.set(&[(HIGHEST, "9")]).await), "DELTA_CANNOT_MODIFY_TABLE_PROPERTY");
}

#[tokio::test]
async fn a_renamed_column_keeps_its_identity_and_a_dropped_ones_is_never_reused() {
    let table = Table::create(&[(MODE, "name")]).await;
    let first = identities(&table).await;
    let rename_and_reuse = |fields: &mut Vec<Field>| {
        fields[0].set_name("renamed");
        fields.push(Field::new("id", Int64, true));
    };
    change_fields(&table, rename_and_reuse).await.unwrap();
    let second = identities(&table).await;
    assert!(second[..2] == first && second[2].0 == 3 && second[2].1 != first[0].1);

    change_fields(&table, |fields| drop(fields.pop())).await.unwrap();
    change_fields(&table, |fields| fields.push(Field::new("id", Int64, true))).await.unwrap();
    let third = identities(&table).await;
    assert!(third[2].0 == 4 && third[2].1 != second[2].1);

    change_fields(&table, |fields| fields[0].set_metadata(Default::default())).await.unwrap();
    assert_eq!(identities(&table).await, third);
}

#[tokio::test]
async fn a_replaced_table_continues_only_the_columns_of_the_same_name_and_type() {
    let table = Table::create(&[(MODE, "name")]).await;
    let before = identities(&table).await;
    let retyped =
        |mode| metadata(&[(MODE, mode)]).with_schema(&schema(&[("id", Utf8), ("p", Utf8)]));
    table.replace(retyped("name")).await.unwrap();
    let after = identities(&table).await;
    assert!(after[0].0 == 3 && after[0].1 != before[0].1 && after[1] == before[1]);

    table.replace(retyped("id")).await.unwrap();
    assert_eq!(identities(&table).await.iter().map(|(id, _)| *id).collect::<Vec<_>>(), [4, 5]);
    let mapped = table.metadata().await.schema().unwrap();
    table.replace(metadata(&[]).with_schema(&mapped)).await.unwrap();
    assert!(field_metadata(table.metadata().await.schema().unwrap().field(0)).is_empty());
}

#[tokio::test]
async fn restored_metadata_keeps_its_ids_but_frees_none() {
    let table = Table::create(&[(MODE, "name")]).await;
    let (old, before) = (table.metadata().await, identities(&table).await);
    change_fields(&table, |fields| fields.push(Field::new("later", Int64, true))).await.unwrap();
    let mut txn = table.begin().await;
    txn.adopt_metadata(old).unwrap();
    txn.commit(operation("RESTORE"), Vec::new()).await.unwrap();
    assert_eq!(identities(&table).await, before);
    assert_eq!(table.metadata().await.configuration[HIGHEST], "3");
}

#[tokio::test]
async fn the_statistics_columns_follow_renames_and_drops() {
    const NAMED: &str = "delta.dataSkippingStatsColumns";
    let columns =
        schema(&[("a", Int32), ("s", structure(&[("x", Int32), ("y", Int32)])), ("z", Int32)]);
    let table = Table::absent();
    let configuration = metadata(&[(MODE, "name"), (NAMED, "a, S.y")]).configuration;
    table.create_with(Metadata::new(&columns, Vec::new(), configuration, 0)).await.unwrap();
    let stored = table.metadata().await;
    let physical = |path: &[&str]| stored.physical_path(&names(path)).unwrap().unwrap();
    assert_eq!(stored.indexed_columns().unwrap(), [physical(&["a"]), physical(&["s", "y"])]);

    let change = |fields: &mut Vec<Field>| {
        fields[1].set_name("s t");
        fields.remove(0);
    };
    change_fields(&table, change).await.unwrap();
    let changed = table.metadata().await;
    assert_eq!(changed.configuration[NAMED], "`s t`.y");
    assert_eq!(changed.indexed_columns().unwrap(), [physical(&["s", "y"])]);
}

#[tokio::test]
async fn partition_values_and_statistics_go_by_physical_names_in_checkpoints_too() {
    let as_struct = ("delta.checkpoint.writeStatsAsJson", "false");
    let table =
        Table::create(&[(MODE, "name"), as_struct, ("delta.checkpointInterval", "1")]).await;
    let [(_, id), (_, p)] = &identities(&table).await[..] else { panic!("two columns") };
    let add = |path: &str, value: i64| {
        let stats =
            json!({ "numRecords": 1, "minValues": { id: value }, "maxValues": { id: value } });
        let partition_values = [(p.clone(), Some(path.to_owned()))].into();
        Action::Add(Add { partition_values, stats: Some(stats.to_string()), ..file(path, "") })
    };
    table.commit(vec![add("a", 1), add("b", 2)]).await;
    let rows = table.read_checkpoint(1);
    let adds = rows["add"].as_struct();
    assert_eq!(adds["partitionValues_parsed"].as_struct().column_names(), [p]);
    assert_eq!(adds["stats_parsed"].as_struct()["minValues"].as_struct().column_names(), [id]);

    table.delete_commits(0..=1);
    let snapshot = table.reopen().await.unwrap();
    assert_eq!(paths(&snapshot, Some(&equals(p, "a"))).await, ["a"]);
    assert_eq!(paths(&snapshot, Some(&equals(id, "2"))).await, ["b"]);
}
