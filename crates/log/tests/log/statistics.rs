use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use arrow::datatypes::DataType::*;
use arrow::datatypes::TimeUnit::Microsecond;
use arrow::util::display::array_value_to_string;
use bayou_log::Add;
use bayou_log::stats::to_json;
use bayou_types::{ColumnStatistics, LeafStats, Statistics};
use serde_json::json;

use crate::fixture::*;

fn instant() -> DataType {
    Timestamp(Microsecond, Some("UTC".into()))
}

/// What a filter on `s.c = value` is shown of one file, and whether it keeps the file.
async fn shown(data_type: &DataType, stats: &str, value: &'static str) -> (Statistics, bool) {
    let inner = Struct(schema(&[("c", data_type.clone())]).fields);
    let table = Table::by_hand(legacy(1, 2), &unpartitioned(&schema(&[("s", inner)])));
    table.write(1, &[json!({ "add": Add { stats: Some(stats.into()), ..file("a", "") } })]);
    let filter = equals("s.c", value);
    let kept = paths(&table.reopen().await.unwrap(), Some(&filter)).await;
    (filter.seen.into_inner().unwrap().unwrap(), !kept.is_empty())
}

fn logged(min: &str, max: &str) -> String {
    format!(r#"{{"minValues":{{"s":{{"c":{min}}}}},"maxValues":{{"s":{{"c":{max}}}}}}}"#)
}

/// The bounds as text, with "" for unknown.
async fn bounds(data_type: &DataType, stats: &str) -> [String; 2] {
    let ColumnStatistics::Bounds { min, max, .. } = &shown(data_type, stats, "").await.0.columns[0]
    else {
        panic!("not a partition column")
    };
    [min, max].map(|bound| array_value_to_string(bound, 0).unwrap())
}

fn written(data_type: &DataType, text: &str) -> String {
    let value: ArrayRef = cast(&StringArray::from(vec![text]), data_type).unwrap();
    let path = vec!["s".into(), "c".into()];
    to_json(
        1,
        &[LeafStats { path, min: Some(value.clone()), max: Some(value), null_count: Some(0) }],
    )
}

#[tokio::test]
async fn our_numbers_and_dates_come_back_exactly() {
    let cases = [
        (Int8, "-128"),
        (Int64, "9007199254740993"),
        (Int64, "-9223372036854775808"),
        (Decimal128(10, 2), "-0.05"),
        (Decimal128(38, 10), "1234567890123456789012345678.0123456789"),
        (Date32, "0001-01-01"),
    ];
    for (data_type, text) in cases {
        assert_eq!(bounds(&data_type, &written(&data_type, text)).await, [text, text]);
    }
}

#[tokio::test]
async fn our_rounded_bounds_hold_for_any_reader() {
    let plain = |data_type, text: &str| {
        let stats: serde_json::Value = serde_json::from_str(&written(&data_type, text)).unwrap();
        ["minValues", "maxValues"].map(|side| stats[side]["s"]["c"].as_str().map(str::to_owned))
    };
    for tail in ["z", "𝄞end", "\u{D7FF}x", "\u{10FFFF}\u{10FFFF}x", "\"\\\n"] {
        for length in [0, 31, 32, 100] {
            let text = "k".repeat(length) + tail;
            let [min, max] = plain(Utf8, &text).map(Option::unwrap);
            assert!(min <= text && text <= max && max.chars().count() <= 32, "{text}");
        }
    }
    assert_eq!(plain(Utf8, &"\u{10FFFF}".repeat(40))[1], None);
    let around = plain(instant(), "1969-12-31T23:59:59.999500Z").map(Option::unwrap);
    assert_eq!(around, ["1969-12-31T23:59:59.999Z", "1970-01-01T00:00:00.000Z"]);
    assert_eq!(plain(instant(), "9999-12-31T23:59:59.999999Z")[1], None);
}

#[test]
fn what_json_cannot_hold_is_left_out() {
    let value = |value: f64| Some(Arc::new(Float64Array::from(vec![value])) as ArrayRef);
    let leaves = [
        LeafStats {
            path: vec!["a".into()],
            min: value(f64::NEG_INFINITY),
            max: value(f64::NAN),
            null_count: Some(1),
        },
        LeafStats { path: vec!["b\"".into()], min: value(0.5), max: None, null_count: None },
    ];
    assert_eq!(
        to_json(2, &leaves),
        r#"{"numRecords":2,"minValues":{"b\"":0.5},"maxValues":{},"nullCount":{"a":1}}"#
    );
}

#[tokio::test]
async fn odd_values_are_read_or_else_unknown() {
    let cases = [
        (Decimal128(10, 0), "12.0", "1.2E+2", ["12", "120"]),
        (Decimal128(10, 2), "0.30000000000000004", "0.29999999999999993", ["0.30", "0.30"]),
        (Int64, "12.0", "\"many\"", ["12", ""]),
        (Int8, "-1000", "[1,{\"x\":\"}\"}]", ["", ""]),
        (Float64, "-Infinity", "Infinity", ["-inf", ""]),
        (Float64, "\"NaN\"", "1.5", ["", ""]),
        (Float32, "0.0", "1.5", ["-0.0", ""]),
        (Date32, "null", "\"2024-02-30\"", ["", ""]),
        (Boolean, "false", "true", ["false", "true"]),
        (
            instant(),
            "\"2024-01-01 00:00:00\"",
            "\"2024-01-01T09:00:00.123+09:00\"",
            ["", "2024-01-01T00:00:00.123999Z"],
        ),
    ];
    for (data_type, min, max, expected) in cases {
        assert_eq!(bounds(&data_type, &logged(min, max)).await, expected, "{min} {max}");
    }
}

#[tokio::test]
async fn other_writers_cut_or_rounded_bounds_still_cover_the_value() {
    let k32 = |tail: &str| format!("\"{}{tail}\"", "k".repeat(32));
    let cases = [
        (Utf8, k32(""), "kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk\u{10FFFF}z"),
        (Utf8, "\"abc\"".into(), "abcd"),
        (Utf8, k32("\u{FFFD}"), "kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk𝄞"),
        (Utf8, k32("\u{FFFD}"), "kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkké"),
        (Utf8, k32("?\u{FFFD}"), "kkkkkkkkkkkkkkkkkkkkkkkkkkkkkkkk𝄞"),
        (instant(), "\"2024-01-01T00:00:00.123Z\"".into(), "2024-01-01T00:00:00.123999Z"),
        (instant(), "\"1880-01-01T09:18:59.000+09:18\"".into(), "1880-01-01T00:00:00Z"),
        (Decimal128(38, 0), "1.2345678901234568e22".into(), "12345678901234567890123"),
        (Decimal128(38, 0), "1234567890123456768".into(), "1234567890123456789"),
        (Decimal128(38, 0), "9223372036854775807".into(), "12345678901234567890123"),
        (Decimal128(38, 18), "1.0".into(), "1.000000000000000001"),
    ];
    for (data_type, bound, value) in cases {
        assert!(shown(&data_type, &logged(&bound, &bound), value).await.1, "{bound} {value}");
    }
    assert!(!shown(&Utf8, &logged("\"a\"", "\"a\""), "b").await.1);
}

#[tokio::test]
async fn a_file_stays_unless_its_statistics_rule_it_out() {
    let cut = r#"{"minValues":{"s":{"c":5}},"maxValues":{"s":{"c":5"#;
    for stats in ["", "null", "{}", r#"{"numRecords":1}"#, r#"{"minValues":{"s":5,"c":5}}"#, cut] {
        assert!(shown(&Int32, stats, "1").await.1, "{stats}");
    }
    let spaced = r#"{ "tightBounds" : false, "minValues" : { "t": {"c": "\"}"}, "\u0073" : { "c" : 5 } }, "numRecords" : 7 }"#;
    let (statistics, kept) = shown(&Int32, spaced, "1").await;
    assert_eq!((kept, statistics.num_records.value(0)), (false, 7));
}
